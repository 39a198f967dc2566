"""Turns on global switches, one after the other, and trains under each. `test_switches.py` runs this."""

import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import gradviz

FOLDER, HAS_TWO_DEVICES = Path(sys.argv[1]), sys.argv[2] == "two"
if HAS_TWO_DEVICES:
    (CPU,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration()] * 2)
SWITCHES = {
    "numpy errors": lambda: np.seterr(all="raise"),
    "warnings as errors": lambda: warnings.simplefilter("error", RuntimeWarning),
    "determinism": lambda: (tf.random.set_seed(0), tf.config.experimental.enable_op_determinism()),
    "check numerics": tf.debugging.enable_check_numerics,
    "debug dump": lambda: tf.debugging.experimental.enable_dump_debug_info(str(FOLDER), "FULL_HEALTH"),
    "strict placement": lambda: tf.config.set_soft_device_placement(False),
    "explicit copies": lambda: tf.config.experimental.set_device_policy("explicit"),
    "asynchronous": lambda: tf.config.experimental.set_synchronous_execution(False),
    "auto clustering": lambda: tf.config.optimizer.set_jit("autoclustering"),
    "no grappler": lambda: tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True}),
    "numpy behaviour": lambda: tf.experimental.numpy.experimental_enable_numpy_behavior(prefer_float32=True),
    "weak types": lambda: tf.experimental.numpy.experimental_enable_numpy_behavior(False, "all"),
    "safe types": lambda: tf.experimental.numpy.experimental_enable_numpy_behavior(False, "safe"),
    "float64": lambda: keras.config.set_floatx("float64"),
    "old shapes": tf.compat.v1.disable_v2_tensorshape,
    "old equality": tf.compat.v1.disable_tensor_equality,
    "old control flow": tf.compat.v1.disable_control_flow_v2,
    "old variables": tf.compat.v1.disable_resource_variables,
    "all intermediates": lambda: tf.compat.v1.experimental.output_all_intermediates(True),
    "eager functions": lambda: tf.config.run_functions_eagerly(True),
    "plain tracebacks": tf.debugging.disable_traceback_filtering,
}
STYLES = {"eager": lambda step: step, "function": tf.function, "xla": tf.function(jit_compile=True)}


def build(wrap):
    dense, table = tf.Variable([3.0, 4.0], name="dense"), tf.Variable(tf.ones((4, 2)), name="table")
    idle, optimizer = tf.Variable([0.0], name="idle"), keras.optimizers.SGD(0.0625)
    variables = [dense, table, idle]
    optimizer.build(variables)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(dense) + tf.reduce_sum(tf.gather(table, [1, 1])) + tf.nn.l2_loss(idle)
        optimizer.apply(tf.clip_by_global_norm(tape.gradient(loss, variables), 64.0)[0], variables)

    return wrap(step)


def check(label, step, switch=lambda: None):
    with gradviz.watch(FOLDER / "run.gradviz", overwrite=True) as run:
        step()
        switch()
        for _ in range(3):
            step()
    assert (run.notes, run.findings) == ([], []), (label, run.notes, run.findings)
    norms = run.series("dense")
    np.testing.assert_allclose(norms / norms[0], 0.9375 ** np.arange(4), rtol=1e-5, err_msg=label)
    np.testing.assert_allclose(run.series("table"), [8**0.5] * 4, rtol=1e-5, err_msg=label)
    np.testing.assert_allclose(
        run.series("dense", "update_norm")[:3], norms[:3] / 16, rtol=1e-4, err_msg=label
    )


for name in sys.argv[3:]:
    check(f"{name}, set after the trace", build(tf.function), SWITCHES[name])
    for style, wrap in STYLES.items():
        # TensorFlow itself cannot compile its debug ops.
        if not (style == "xla" and {"check numerics", "debug dump"} & set(sys.argv)):
            check(f"{name}, {style}", build(wrap))
        if HAS_TWO_DEVICES:
            with tf.device("CPU:1"):
                check(f"{name}, {style}, off the default device", build(wrap))
print("done")
