"""Defaults that fit the model, and refusals before anything is written."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from gradviz.core.errors import InputError
from gradviz.core.model import LOSSES, OPTIMIZERS
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.model.ports import Output
from gradviz.engine.training.losses import make_term, setting
from gradviz.engine.training.optimizers import plan_optimizer
from tests.engine.training.kit import (
    KERNEL,
    SAMPLES,
    X,
    Y,
    both_keras,
    linear_files,
    linear_gradients,
    make_plan,
    npz,
    saved,
    stack,
    train,
    weights_after,
)

SUBCLASSED = """
import keras

class Net(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.line = keras.layers.Dense(1, name="line")

    def call(self, x):
        return self.line(x)

    def train_step(self, data):
        return {}

def pull_down(y_true, y_pred):
    return y_pred
"""


@pytest.mark.parametrize(
    ("activation", "targets", "loss", "from_logits"),
    [
        ("softmax", None, "sparse_categorical_crossentropy", False),
        ("softmax", np.eye(2)[[0, 1] * 4], "categorical_crossentropy", False),
        ("sigmoid", None, "binary_crossentropy", False),
        (None, None, "mean_squared_error", None),
        (None, np.arange(8) % 2, "sparse_categorical_crossentropy", True),
    ],
)
def test_a_loss_is_chosen_that_fits_and_is_announced(tmp_path, activation, targets, loss, from_logits):
    path = saved(stack(keras3, keras3.layers.Dense(2, activation)), tmp_path)
    plan = make_plan(tmp_path, model=path, data=None if targets is None else npz(tmp_path, x=X, y=targets))
    assert any(f"using {loss}," in note for note in plan.notes)
    assert setting(plan.task.terms[0], "from_logits") is from_logits
    assert plan.task.is_synthetic == (targets is None)


@both_keras
def test_every_loss_and_optimizer_on_offer_can_be_built(keras):
    loaded = LoadedModel("", "", "", keras, None, Compiled())
    for name in LOSSES:
        term = make_term(loaded, [Output("out", (2,))], 0, name, True, None)
        assert term.name.startswith(name) and term.target != "unknown"
    for name in OPTIMIZERS:
        assert type(plan_optimizer(loaded, TrainOptions(optimizer=name)).build()).__name__.lower() == name


@pytest.mark.parametrize(
    ("name", "limits"), [("k2_lstm.h5", [20]), ("k3_multi_io.keras", [10]), ("k2_tfop_depthwise.h5", [])]
)
def test_synthetic_data_fits_stored_models(tmp_path, name, limits):
    plan = make_plan(tmp_path, model=str(SAMPLES / name), batch_size=256, clip_kind="norm", clip_bound=1)
    inputs = plan.task.source.batch(0).inputs
    assert [array.max() + 1 for array in inputs if array.dtype.kind == "i"] == limits
    assert all(np.isfinite(weight).all() for weight in weights_after(plan).values())


@both_keras
def test_open_sizes_grow_until_the_model_takes_them(tmp_path, keras):
    model = stack(keras, keras.layers.Conv1D(1, 50), shape=(None, 2))
    plan = make_plan(tmp_path, model=saved(model, tmp_path))
    assert plan.task.source.batch(0).inputs[0].shape == (32, 96, 2)


@both_keras
def test_a_stateful_model_keeps_its_batch_size(tmp_path, keras):
    x = keras.Input((3, 1), batch_size=10)
    path = saved(keras.Model(x, keras.layers.SimpleRNN(1, stateful=True)(x)), tmp_path)
    plan = make_plan(tmp_path, model=path)
    weights_after(plan)
    assert len(plan.task.source.batch(0).inputs[0]) == 10 and "batch size at 10" in " ".join(plan.notes)
    with pytest.raises(InputError, match="batches of 10"):
        make_plan(tmp_path, model=path, data=npz(tmp_path, x=X, y=Y))


@both_keras
def test_the_batch_that_built_a_model_does_not_bind_it(tmp_path, keras):
    model = keras.Sequential([keras.layers.Dense(1)])
    model(X)
    plan = make_plan(tmp_path, model=saved(model, tmp_path), batch_size=5)
    weights_after(plan)
    assert plan.task.batch_size == 5


@both_keras
def test_text_inputs_train(tmp_path, keras):
    words = keras.layers.TextVectorization(vocabulary=["good", "bad"], output_mode="multi_hot")
    model = stack(keras, words, keras.layers.Dense(1, name="line"), shape=(1,), dtype="string")
    data = npz(tmp_path, x=np.array(["good día", "bad"]), y=np.array([1.0, 1.0]))
    for fields in ({}, {"data": data}):
        assert weights_after(make_plan(tmp_path, model=saved(model, tmp_path), **fields))["line/bias"] != 0


def test_a_subclassed_model_trains_with_its_custom_loss_and_saves(tmp_path):
    namespace = {"__name__": "__main__"}
    exec(SUBCLASSED, namespace)
    model = namespace["Net"]()
    model(X)
    model.set_weights([KERNEL, np.zeros(1)])
    model.compile(keras3.optimizers.SGD(0.1), namespace["pull_down"])
    (tmp_path / "net.py").write_text(SUBCLASSED)
    plan = make_plan(tmp_path, model=saved(model, tmp_path), code=str(tmp_path / "net.py"))
    np.testing.assert_allclose(weights_after(plan)["line/bias"], -0.1, rtol=1e-5)
    assert any("own train_step is not used" in note for note in plan.notes)
    plan.save(tmp_path / "again.keras")
    again = make_plan(tmp_path, model=str(tmp_path / "again.keras"), code=str(tmp_path / "net.py"))
    assert again.settings()["Loss"] == "pull_down"


def test_a_model_that_adds_its_own_loss_needs_no_targets(tmp_path):
    x = tf_keras.Input((3,))
    y = tf_keras.layers.Dense(1, name="line")(x)
    model = tf_keras.Model(x, y)
    model.add_loss(tf.reduce_mean(y))
    model.compile(tf_keras.optimizers.SGD(0.1))
    plan = make_plan(tmp_path, model=saved(model, tmp_path, "model.h5"), data=npz(tmp_path, x=X))
    np.testing.assert_allclose(weights_after(plan)["line/bias"], -0.1, rtol=1e-5)


def test_checking_changes_no_weight(tmp_path):
    model = stack(keras3, keras3.layers.BatchNormalization())
    before = model.get_weights()
    plan = make_plan(tmp_path, model=saved(model, tmp_path), xla=True)
    np.testing.assert_array_equal(plan.loaded.model.get_weights(), before)


@pytest.mark.parametrize(
    ("fields", "mentions"),
    [
        ({"select": "LINE"}, "letter case"),
        ({"variables": []}, "No variable is selected"),
        ({"variables": ["gone"]}, "no variable gone"),
        ({"loss": "mean_squared_eror"}, "Did you mean mean_squared_error"),
        ({"loss": "other=mse"}, "the outputs are"),
        ({"loss": "sparse_categorical_crossentropy"}, "whole numbers"),
        ({"optimizer": "adamm"}, "one of: .*adam"),
        ({"device": "gpu:99"}, "no gpu:99"),
        ({"device": "mirrored", "xla": True}, "cannot be combined"),
        ({"save": "model.keras", "overwrite": True}, "would replace the model file"),
        ({"out": "model.keras", "overwrite": True}, "would replace the model file"),
        ({"out": "data.npz", "overwrite": True}, "would replace the data"),
        ({"save": "new.keras", "out": "new.keras"}, "would replace the recording"),
        ({"save": "nowhere/new.keras"}, "does not exist"),
        ({"save": "new.txt"}, "must end in"),
    ],
)
def test_bad_options_are_refused_and_touch_no_file(tmp_path, monkeypatch, fields, mentions):
    monkeypatch.chdir(tmp_path)
    files = linear_files(keras3, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=mentions):
        make_plan(tmp_path, **files, **fields)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_frozen_model_or_selection_is_refused(tmp_path):
    model = stack(keras3, keras3.layers.BatchNormalization())
    with pytest.raises(InputError, match="not trainable"):
        make_plan(tmp_path, model=saved(model, tmp_path), select="moving")
    model.trainable = False
    with pytest.raises(InputError, match="frozen"):
        make_plan(tmp_path, model=saved(model, tmp_path))


@both_keras
def test_a_failure_inside_the_model_is_one_short_message(tmp_path, keras):
    path = saved(stack(keras, keras.layers.Conv1D(1, 50), shape=(None, 1)), tmp_path)
    with pytest.raises(InputError, match=r"shape 8×3×1: .*(Negative dimension|negative)") as caught:
        make_plan(tmp_path, model=path, data=npz(tmp_path, x=X, y=Y))
    assert "\n" not in str(caught.value) and "File " not in str(caught.value)


@both_keras
def test_a_custom_loss_gets_a_column_of_targets_as_in_fit(tmp_path, keras):
    code = tmp_path / "code.py"
    code.write_text("def squares(y, out):\n    return (y - out) ** 2\n")
    fields = linear_files(keras, tmp_path) | {"data": npz(tmp_path, x=X, y=Y[:, 0])}
    run, _ = train(tmp_path, **fields, code=str(code), loss="squares")
    assert run.series("line/kernel")[0] == pytest.approx(np.linalg.norm(linear_gradients()[0]), rel=1e-5)


def test_logits_under_a_loss_for_probabilities_and_a_spoiled_save_are_told(tmp_path):
    fields = linear_files(keras3, tmp_path, loss="binary_crossentropy")
    fields["data"] = npz(tmp_path, x=X * np.nan, y=Y > 0)
    _, notes = train(tmp_path, **fields, save=str(tmp_path / "out.keras"))
    assert "from_logits=True" in notes
    assert "its weights hold NaN or Inf" in notes
