"""Watching changes nothing, and leaves nothing behind."""

import gc
import runpy
import traceback
import weakref
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import gradviz
from gradviz.engine.measure import step
from tests.engine.programs import watched, write


def has_probe(function):
    return any("gradviz" in str(one.graph.as_graph_def()) for one in function._list_all_concrete_functions())


@pytest.fixture
def descend():
    weight = tf.Variable(1.0, name="weight")

    @tf.function
    def descend():
        with tf.GradientTape() as tape:
            loss = weight * weight
        weight.assign_sub(0.25 * tape.gradient(loss, weight))
        return {"loss": loss}

    descend.weight = weight
    return descend


@pytest.mark.parametrize("eagerly", [True, False])
def test_the_same_weights_and_random_numbers(tmp_path, eagerly):
    program = f"""
    layers = [keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dropout(0.5), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.1, clipnorm=0.3), "mse", run_eagerly={eagerly})
    model.fit(x, y, batch_size=5, epochs=2, verbose=0)
    result = [*model.get_weights(), tf.random.normal([3]).numpy(), np.random.rand(3)]
    """
    bare = runpy.run_path(str(write(tmp_path, program)))["result"]
    for ours, theirs in zip(watched(tmp_path, program).names["result"], bare, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=0 if eagerly else 1e-6)


def test_a_function_traced_beforehand_is_watched_and_left_without_a_probe(tmp_path, descend):
    descend()
    before = descend.get_concrete_function()
    for name, norms in [("first", [1, 0.5]), ("second", [0.125, 0.0625])]:
        with gradviz.watch(tmp_path / f"{name}.gradviz") as run:
            descend()
            descend()
        descend()
        assert run.series("weight").tolist() == norms
    assert descend.get_concrete_function() is before
    assert not has_probe(descend)


def test_a_function_first_traced_while_watched_is_never_traced_again(tmp_path, descend):
    for name, norms in [("first", [2]), ("second", [0.5])]:
        with gradviz.watch(tmp_path / f"{name}.gradviz") as run:
            descend()
        descend()
        assert (run.series("weight").tolist(), run.notes) == (norms, [])
    assert (float(descend.weight), descend.experimental_get_tracing_count()) == (0.0625, 1)


def test_a_model_fitted_beforehand_is_watched(tmp_path):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=2)
    data = np.ones((4, 1)), np.ones((4, 1))
    model.fit(*data, batch_size=1, verbose=0)
    with gradviz.watch(tmp_path / "run.gradviz") as run:
        model.fit(*data, batch_size=1, verbose=0)
    model.fit(*data, batch_size=1, verbose=0)
    assert (run.steps, run.notes) == (4, [])


def test_a_concrete_function_from_before_is_said_to_be_unwatched(tmp_path, descend):
    concrete = descend.get_concrete_function()
    with gradviz.watch(tmp_path / "run.gradviz") as run:
        concrete()
    assert "gradients in descend are not watched" in run.notes[0]


@pytest.mark.parametrize("way", ["function", "signature", "attribute"])
def test_saved_models_and_checkpoints_hold_nothing_of_ours(tmp_path, descend, way):
    module = tf.Module()
    module.weight = descend.weight
    with gradviz.watch(tmp_path / "run.gradviz") as run:
        descend()
        module.train = descend.get_concrete_function() if way == "attribute" else descend
        signatures = {"train": descend.get_concrete_function()} if way == "signature" else None
        tf.saved_model.save(module, str(tmp_path / "saved"), signatures)
        checkpoint = tf.train.Checkpoint(module).save(str(tmp_path / "checkpoint"))
        module.train()
    assert b"gradviz_probe" not in (tmp_path / "saved" / "saved_model.pb").read_bytes()
    assert len(tf.train.list_variables(checkpoint)) == 3
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    assert float(loaded.train()["loss"]) == 0.25
    assert run.series("weight").tolist() == [2, 1]


FORCE = """
@tf.function(input_signature=[tf.TensorSpec([2])])
def force(point):
    with tf.GradientTape() as tape:
        tape.watch(point)
        energy = tf.nn.l2_loss(3 * point)
    return tape.gradient(energy, point)
force(tf.ones(2))
"""
USES = {
    "compiled": "result = tf.function(lambda point: force(point), jit_compile=True)(tf.ones(2))",
    "vectorised": "result = tf.vectorized_map(force, tf.ones((3, 2)))[0]",
    "in a saved iterator": """
        batches = iter(tf.data.Dataset.from_tensors(tf.ones(2)).map(force))
        tf.train.Checkpoint(batches=batches).write(__file__ + ".iterator")
        result = next(batches)
    """,
    "frozen": """
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
        (result,) = convert_variables_to_constants_v2(force.get_concrete_function())(tf.ones(2))
    """,
    "exported": """
        definition = force.get_concrete_function().graph.as_graph_def()
        assert not [node for node in definition.node if "gradviz" in node.name]
        imported = v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
        result = imported.prune("point:0", "Identity:0")(tf.ones(2))
    """,
}


@pytest.mark.parametrize("use", USES)
def test_a_function_with_a_probe_can_be_used_where_no_probe_fits(tmp_path, use):
    assert watched(tmp_path, FORCE, USES[use]).names["result"].numpy().tolist() == [9, 9]


def test_tracebacks_have_none_of_our_frames(tmp_path):
    with gradviz.watch(tmp_path / "run.gradviz"), pytest.raises(TypeError) as raised:
        with tf.GradientTape() as tape:
            pass
        tape.gradient(None, [])
    assert not [frame for frame in traceback.extract_tb(raised.tb) if "gradviz/engine" in frame.filename]


def test_a_failing_hook_leaves_a_note_and_the_program_goes_on(tmp_path, descend, monkeypatch):
    monkeypatch.delenv("GRADVIZ_STRICT")
    monkeypatch.setattr(step.StepProbe, "measure_gradients", lambda *_: 1 / 0)
    with gradviz.watch(tmp_path / "run.gradviz") as run:
        descend()
    assert float(descend.weight) == 0.5
    (note,) = run.notes
    text, _, log = note.partition(" The traceback is in ")
    assert text == "A gradient is not watched: division by zero."
    assert "ZeroDivisionError" in Path(log).read_text()


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function(autograph=False)])
def test_a_discarded_models_memory_is_freed(tmp_path, wrap):
    def train():
        weight, optimizer = tf.Variable([1.0]), tf.compat.v1.train.GradientDescentOptimizer(0.1)
        wrap(lambda: optimizer.minimize(lambda: weight * weight, var_list=[weight]) and None)()
        return weakref.ref(weight.handle)

    with gradviz.watch(tmp_path / "run.gradviz"):
        handle = train()
        train()
        gc.collect()
        assert handle() is None


def test_the_hooks_are_taken_out(tmp_path):
    before = tf.GradientTape.gradient, tf.clip_by_norm, keras.optimizers.SGD.apply
    with gradviz.watch(tmp_path / "run.gradviz"):
        assert tf.clip_by_norm is not before[1]
    assert (tf.GradientTape.gradient, tf.clip_by_norm, keras.optimizers.SGD.apply) == before
