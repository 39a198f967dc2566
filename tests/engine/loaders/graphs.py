"""Stored graphs for the tests, each a linear model unless it says otherwise."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from tests.engine.training.kit import KERNEL

v1 = tf.compat.v1


@contextlib.contextmanager
def checkpoint(folder, name="model.ckpt-7"):
    """Save the graph that is built inside, with its initial values."""
    with tf.Graph().as_default():
        yield str(folder / f"{name}.meta")
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, str(folder / name))


@contextlib.contextmanager
def frozen(folder):
    with tf.Graph().as_default() as graph:
        yield str(folder / "frozen.pb")
    (folder / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())


def exported(folder, function, spec=None, **attributes):
    """Save a module whose signature is `function(module, x)`."""
    module = tf.Module()
    for name, value in ({"w": tf.Variable(KERNEL)} | attributes).items():
        setattr(module, name, value)
    spec = spec or tf.TensorSpec((None, 3))
    module.serve = tf.function(lambda x: function(module, x), input_signature=[spec], autograph=False)
    tf.saved_model.save(module, str(folder / "export"), signatures=module.serve)
    return str(folder / "export")


def norm(run, name):
    return run.series(name, "grad_norm")[0]


def close_to(expected):
    return pytest.approx(np.linalg.norm(expected), rel=1e-4)
