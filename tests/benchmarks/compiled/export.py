"""Exports bare and watched XLA steps as StableHLO, into a folder that `run.py` needs nothing else for.

Usage: python tests/benchmarks/compiled/export.py FOLDER [MODEL ...]
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import gradviz
from gradviz.engine.measure.step import Storage
from gradviz.engine.recorder.ring import Ring
from gradviz.engine.watch.graph_steps import steps_of

CHECKED_STEPS = 4  # The first three are sampled, and the fourth is a usual one.


def mlp(rng):
    stack = [layers.Dense(256, "tanh") for _ in range(8)]
    return keras.Sequential([keras.Input((256,)), *stack, layers.Dense(10)]), rng.integers(
        -2, 3, (128, 256)
    ) / 2


def resnet(rng):
    inputs = keras.Input((16, 16, 3))
    x = layers.Conv2D(16, 3, padding="same")(inputs)
    for filters in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = 1 if filters == x.shape[-1] else 2
        y = layers.Conv2D(filters, 3, stride, padding="same", use_bias=False)(x)
        y = layers.Activation("tanh")(layers.BatchNormalization()(y))
        y = layers.BatchNormalization()(layers.Conv2D(filters, 3, padding="same", use_bias=False)(y))
        x = layers.Activation("tanh")(y + (x if stride == 1 else layers.Conv2D(filters, 1, stride)(x)))
    model = keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))
    return model, rng.integers(-2, 3, (16, 16, 16, 3)) / 2


def text(rng):
    parts = [layers.Embedding(20000, 32), layers.GlobalAveragePooling1D(), layers.Dense(10)]
    return keras.Sequential([keras.Input((500,), dtype="int32"), *parts]), rng.integers(0, 8000, (64, 500))


def training(build):
    """A model, its step and its batch, the same every time."""
    keras.utils.set_random_seed(0)
    model, x = build(np.random.default_rng(0))
    model.set_weights([np.round(weight * 64) / 64 for weight in model.get_weights()])  # These compress well.
    optimizer, loss_of = keras.optimizers.Adam(1e-5), keras.losses.SparseCategoricalCrossentropy(True)
    optimizer.build(model.trainable_weights)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = loss_of(y, model(x, training=True))
        gradients = tape.gradient(loss, model.trainable_weights)
        optimizer.apply(gradients)
        return loss, gradients

    return step, (tf.constant(x.astype(model.inputs[0].dtype)), tf.constant(np.arange(len(x)) % 10))


def true_norms(build):
    step, batch = training(build)
    steps = (step(*batch)[1] for _ in range(CHECKED_STEPS))
    return [[np.linalg.norm(np.float64(tf.convert_to_tensor(one))) for one in of_step] for of_step in steps]


def export(build, stem):
    step, batch = training(build)
    compiled = tf.function(lambda x, y: step(x, y)[0], jit_compile=True, autograph=False)
    function, code = compiled.get_concrete_function(*batch), compiled.experimental_get_compiler_ir(*batch)
    stem.with_suffix(".mlir").write_text(code("stablehlo"))
    handles = function.captured_inputs
    dtypes = (tf.as_dtype(handle._handle_data.shape_and_type[0].dtype) for handle in handles)
    state = [
        tf.raw_ops.ReadVariableOp(resource=one, dtype=dtype)
        for one, dtype in zip(handles, dtypes, strict=True)
    ]
    np.savez_compressed(stem, *batch, *state)
    aliases = re.findall(r"\{(\d+)\}: \((\d+),", code("hlo").partition("\n")[0])
    description = {"fed_back": [[int(result), int(argument)] for result, argument in aliases]}
    for watched in steps_of(function.graph).steps if steps_of(function.graph) else ():
        (ring,) = (one for one in watched.attached(Storage).rings if type(one) is Ring)
        description["ring"] = len(batch) + [*map(id, handles)].index(id(ring.handle))
        description["first_norm"] = next(one.start for one in ring.layout.fields if one.series == "grad_norm")
    return description


def main(folder, *names):
    folder, models = Path(folder), {}
    folder.mkdir(parents=True, exist_ok=True)
    for build in (one for one in (mlp, resnet, text) if one.__name__ in names or not names):
        name = build.__name__
        models[name] = {"norms": true_norms(build), "bare": export(build, folder / f"{name}-bare")}
        with tempfile.TemporaryDirectory() as scratch, gradviz.watch(Path(scratch) / "run.gradviz"):
            models[name]["watched"] = export(build, folder / f"{name}-watched")
    (folder / "models.json").write_text(json.dumps(models))
    shutil.copy(Path(__file__).with_name("run.py"), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
