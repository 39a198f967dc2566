"""Gradients on two logical devices. `test_switches.py` runs this."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import gradviz
from gradviz.core.model import Device
from gradviz.core.options import TrainOptions
from gradviz.engine.capture.bad_steps import Guard
from gradviz.engine.loaders.load import load_model
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.training.graph_plan import GraphPlan
from gradviz.engine.watch.graph_steps import steps_of
from tests.engine.capture.test_repeating import repeat
from tests.engine.loaders.graphs import checkpoint

(CPU,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(CPU, [tf.config.LogicalDeviceConfiguration()] * 2)
MIRRORED = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
TWO_CPUS = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
PATH = Path(sys.argv[1]) / "run.gradviz"


def slope(function, at):
    with tf.GradientTape() as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at)


def curves(run):
    assert (run.notes, run.findings) == ([], [])
    return [run.series(None, "loss", stream).tolist() for stream in run.streams]


def compiled_by_a_tensor(with_a_variable):
    with gradviz.watch(PATH) as run:
        with tf.device("CPU:1"):
            weight = tf.Variable(3.0) if with_a_variable else 3.0
        compiled = tf.function(lambda at: slope(lambda point: weight * point, at), jit_compile=True)

        def on(device, at):
            with tf.device(device):
                compiled(tf.constant(at))

        tf.function(on)("CPU:1", 1.0)
        on("CPU:1" if with_a_variable else "CPU:0", 2.0)
        tf.function(on)("CPU:1", 4.0)
    assert sorted(loss for curve in curves(run) for loss in curve) == [3, 6, 12]


def variables_of_two_devices(compiled):
    with gradviz.watch(PATH) as run:
        step = tf.function(lambda weight: slope(tf.square, weight), jit_compile=compiled)
        for device, start in (("CPU:0", 2.0), ("CPU:1", 3.0)):
            with tf.device(device):
                weight = tf.Variable(start)
                step(weight), step(weight)
    assert curves(run) == [[4, 4], [9, 9]]


def towers():
    weight = tf.Variable(1.0)

    @tf.function
    def step():
        for device, factor in (("CPU:0", 2.0), ("CPU:1", 5.0)):
            with tf.device(device):
                slope(lambda weight: factor * weight, weight)  # noqa: B023

    with gradviz.watch(PATH) as run:
        step(), step()
    assert curves(run) == [[2, 2], [5, 5]]


def an_inf_in_the_second_replicas_targets(loss):
    with MIRRORED.scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", loss)
    with gradviz.watch(PATH) as run:
        model.fit(
            np.ones((4, 1)), np.array([[1], [1], [1], [np.inf]]), batch_size=4, shuffle=False, verbose=0
        )
    assert [finding.cause for finding in run.findings] == ["input_data"], run.findings


def a_mirrored_step_repeats():
    with MIRRORED.scope():
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, name="line")])
        model.compile(keras.optimizers.Adam(0.1), "mse")
    rows = np.random.default_rng(0).normal(size=(32, 3))
    with gradviz.watch(PATH, capture=PATH.parent, capture_step=2) as run:
        model.fit(rows[:, :2], rows[:, 2:], batch_size=4, verbose=0)
    again = repeat(PATH.parent / "step-2.gradstep")
    np.testing.assert_allclose(again.series("line/kernel"), run.series("line/kernel")[2:7], rtol=1e-4)


def replicas_are_summed_once(package):
    with MIRRORED.scope():
        model = package.Sequential(
            [package.Input((3,)), package.layers.Dense(5, use_bias=False, name="line")]
        )
        model.compile(package.optimizers.SGD(1.0), "mse")
    x, before = np.random.default_rng(0).normal(size=(4, 3)).astype("float32"), model.get_weights()[0]
    with gradviz.watch(PATH) as run:
        step = tf.function(lambda: MIRRORED.run(model.train_step, ((tf.constant(x), tf.zeros((4, 5))),)))
        step()
    graph = step.get_concrete_function().graph
    sums = [op for op in graph.get_operations() if op.type == "CollectiveReduceV2"]
    assert [op.inputs[0].shape.num_elements() for op in sums].count(15) == 2  # One on each device.
    assert run.layers()  # It was examined.
    (kept,) = (one.attached(Guard).kept for one in steps_of(graph).steps if one.attached(Guard))
    assert sum(shape == (3, 5) for shape in kept._shapes) == 1
    np.testing.assert_allclose(
        run.series("line/kernel"), np.linalg.norm(before - model.get_weights()[0]), rtol=1e-5
    )


def a_sum_over_features(rate, severity):
    """Its step is split into terms. The factor of 10 is a warning only where a trial shows its harm."""
    with MIRRORED.scope():
        weight, optimizer = tf.Variable(tf.zeros(10)), keras.optimizers.SGD(rate)
    noise = np.random.default_rng(0).normal(size=(480, 2, 10)).astype("float32")
    x, errors = noise[:, 0].mean(1, keepdims=True) * 10**0.5, noise[:, 1]
    rows = tf.data.Dataset.from_tensor_slices((x, errors))

    def replica_step(x, error):
        with tf.GradientTape() as tape:
            loss = tf.nn.compute_average_loss(tf.abs(x * weight - (x + error / 100)), global_batch_size=4)
        optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])

    step = tf.function(lambda batch: MIRRORED.run(replica_step, batch))
    with gradviz.watch(PATH) as run:
        for batch in MIRRORED.experimental_distribute_dataset(rows.batch(4)):
            step(batch)
    (finding,) = run.findings
    assert (finding.cause, finding.severity) == ("replica_reduction", severity), finding
    assert ("10 times the mean" in finding.message, finding.first_step) == (True, 0)
    if severity == "warning":
        tested = finding.tested.loss_without, finding.tested.loss_with
        np.testing.assert_allclose(
            tested, [naive_trial(x, errors, one) for one in (rate, rate / 10)], rtol=1e-3
        )


def naive_trial(x, errors, rate):
    """A trial holds out a row of one replica together with the same row of the other."""
    pairs = np.arange(480).reshape(120, 2, 2).transpose(0, 2, 1).reshape(240, 2)
    held = np.random.default_rng(0).choice(np.arange(240)[::-1], 32, replace=False)
    batches, weight = np.delete(pairs, held, 0).reshape(-1, 4), np.zeros(10)

    def residuals(rows):
        return x[rows] * (weight - 1) - errors[rows] / 100

    for step in range(120):
        rows = batches[step % len(batches)]
        weight -= rate * (np.sign(residuals(rows)) * x[rows]).mean(0)
    return np.abs(residuals(pairs[held].ravel())).sum(1).mean()


def the_first_device_beside_another():
    """As for `--device cpu` beside a GPU: it gets the same whole branches as when it is alone."""
    weight = tf.Variable(3.0)
    with gradviz.watch(PATH):
        graph = tf.function(lambda: slope(tf.square, weight)).get_concrete_function().graph
    assert {op.get_attr("_lower_using_switch_merge") for op in graph.get_operations() if op.type == "If"} == {
        False
    }


def a_stored_graph_on_the_second_device():
    folder = PATH.parent / "stored"
    folder.mkdir()
    devices = ChosenDevices(Device("CPU", ""), "/device:CPU:1")
    with checkpoint(folder) as path:
        x = tf.compat.v1.placeholder(tf.float32, (None, 2), "x")
        loss = tf.reduce_mean(tf.square(x * tf.compat.v1.get_variable("w", (2,))), name="loss")
        tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(loss)
    options = TrainOptions(model=path)
    backend = GraphPlan(load_model(options, devices), options, devices, training=True).backend
    backend.open_session = lambda: tf.compat.v1.Session(graph=backend.objective.graph, config=TWO_CPUS)
    backend.prepare()
    assert {op.device for op in backend.objective.graph.get_operations() if "_grad/" in op.name} == {
        devices.device_name
    }


for choice in (False, True):
    compiled_by_a_tensor(choice)
    variables_of_two_devices(choice)
    an_inf_in_the_second_replicas_targets("mae" if choice else "mse")
towers()
replicas_are_summed_once(keras)
replicas_are_summed_once(tf_keras)
a_sum_over_features(0.012, "info")
a_sum_over_features(0.5, "warning")
the_first_device_beside_another()
a_stored_graph_on_the_second_device()
a_mirrored_step_repeats()
print("done")
