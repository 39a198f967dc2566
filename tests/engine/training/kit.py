"""Small models and shortcuts that the loader, trainer and command tests share."""

from dataclasses import replace
from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tf_keras

import gradviz
from gradviz.control.outputs import check_outputs
from gradviz.core.options import TrainOptions
from gradviz.engine.process.trainer import Trainer
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training import planning
from gradviz.messages.encoding import decode, encode
from gradviz.messages.replies import (
    Failed,
    Noted,
)
from gradviz.tables.opening import read_table

SAMPLES = Path(__file__).parents[1] / "loaders" / "samples"
both_keras = pytest.mark.parametrize("keras", [keras3, tf_keras], ids=["keras3", "tf_keras"])

KERNEL = np.array([[0.5], [-1.0], [2.0]], np.float32)
X = np.random.default_rng(1).normal(size=(8, 3)).astype(np.float32)
Y = np.random.default_rng(2).normal(size=(8, 1)).astype(np.float32)


def piped(message):
    """The message as it comes out of the pipe."""
    return decode(encode(message))


def options_for(**fields):
    """With the table that the app would hand over."""
    options = TrainOptions(**fields)
    return piped(replace(options, table=read_table(options))) if options.has_table else options


def saved(model, folder, name="model.keras"):
    model.save(str(folder / name))
    return str(folder / name)


def stack(keras, *layers, shape=(3,), dtype=None):
    return keras.Sequential([keras.Input(shape, dtype=dtype, name="in"), *layers])


def linear_files(keras, folder, name="model.keras", optimizer=None, loss="mse", **layer):
    """Save a linear model and its data, and return the options that train it on all of the data at once."""
    model = stack(keras, keras.layers.Dense(1, name="line", **layer))
    model.set_weights([KERNEL, np.zeros(1)])
    model.compile(optimizer=optimizer or keras.optimizers.SGD(0.1), loss=loss)
    return {"model": saved(model, folder, name), "data": npz(folder, x=X, y=Y), "batch_size": len(X)}


def linear_gradients(kernel=KERNEL, bias=0.0):
    error = X.astype(np.float64) @ kernel + bias - Y
    return 2 * X.T @ error / len(X), 2 * error.mean(axis=0)


def npz(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return str(folder / "data.npz")


def make_plan(folder, **fields):
    options = options_for(**{"out": str(folder / "run.gradviz")} | fields)
    check_outputs(options)
    return planning.make_plan(options)


def train(folder, **fields):
    """Train in this process. Return the recording, and the notes as one text."""
    out, messages = folder / "run.gradviz", []
    options = options_for(**{"out": str(out), "overwrite": True, "steps": 1, "shuffle": False} | fields)
    Trainer(options, messages.append, RunControl()).run()
    assert not [one for one in messages if isinstance(one, Failed)]
    return gradviz.open(out), " ".join(one.text for one in messages if isinstance(one, Noted))


def weights_after(plan, steps=1):
    with plan.placement.scope():
        for step in range(steps):
            plan.backend.step(plan.task.source.batch(step))
    return {variable.name: weight.numpy() for variable, weight in plan.variables}
