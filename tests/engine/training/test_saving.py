"""`--save` loses neither the file that is there nor the training."""

from functools import partial
from pathlib import Path

import h5py
import keras as keras3
import numpy as np
import pytest
import tensorflow as tf

from gradviz.engine.training.saving import save_trained
from gradviz.messages.replies import (
    Failed,
)
from gradviz.messages.requests import (
    Train,
)
from tests.engine.debugging.test_training import linear_graph
from tests.engine.training.kit import KERNEL, X, Y, both_keras, linear_files, make_plan, npz, train
from tests.engine.training.test_server import ask


@both_keras
def test_nan_weights_go_beside_the_file_that_is_there(tmp_path, keras):
    fields = linear_files(keras, tmp_path) | {"data": npz(tmp_path, x=X * np.nan, y=Y)}
    (best := tmp_path / "best.h5").write_text("earlier")
    _, notes = train(tmp_path, **fields, save=str(best))
    assert best.read_text() == "earlier"
    assert f"hold NaN or Inf, so {best} is kept" in notes and "Saved the trained" not in notes
    spoiled = keras.models.load_model(tmp_path / "best-non-finite.h5", compile=False)
    assert np.isnan(spoiled.get_weights()[0]).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_inf_counts_too_in_any_type(tmp_path, dtype):
    plan = make_plan(tmp_path, **linear_files(keras3, tmp_path, dtype=dtype))
    plan.loaded.model.weights[1].assign(tf.constant([np.inf], dtype))
    (best := tmp_path / "best.keras").write_text("earlier")
    assert not save_trained(plan, best, overwrite=True).is_as_asked
    assert best.read_text() == "earlier"


def test_arrays_and_what_appeared_during_the_run_are_kept(tmp_path):
    plan = make_plan(tmp_path, **linear_files(keras3, tmp_path))
    with h5py.File(tmp_path / "arrays.h5", "w") as file:
        file["x"] = X
    (tmp_path / "other.keras").write_text("another run's")
    for name, overwrite, beside in (
        ("arrays.h5", True, "arrays_2.h5"),
        ("other.keras", False, "other_2.keras"),
    ):
        before = (tmp_path / name).read_bytes()
        assert beside in save_trained(plan, tmp_path / name, overwrite).message
        assert (tmp_path / name).read_bytes() == before and (tmp_path / beside).is_file()
    assert save_trained(plan, tmp_path / "arrays_2.h5", overwrite=True).is_as_asked


def test_a_graph_with_nan_weights_goes_beside_an_earlier_one(tmp_path):
    fields = linear_graph(tmp_path) | {"data": npz(tmp_path, x=X * np.nan, y=Y)}
    plan = make_plan(tmp_path, **fields)
    plan.backend.prepare()
    assert save_trained(plan, tmp_path / "after", overwrite=True).is_as_asked
    plan.backend.step(plan.task.source.batch(0))
    assert "after-non-finite" in save_trained(plan, tmp_path / "after", overwrite=True).message
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "after"), "line/kernel"), KERNEL)


def test_the_steps_before_a_failure_are_saved_and_replace_nothing(tmp_path):
    (code := tmp_path / "feed.py").write_text(
        "import numpy as np\n"
        "def load():\n"
        "    yield np.ones((2048, 3), 'f'), np.ones((2048, 1), 'f')\n"
        "    raise OSError('the share is gone')\n"
    )
    fields = linear_files(keras3, tmp_path) | {"data": f"{code}:load", "batch_size": 1024}
    (best := tmp_path / "best.keras").write_text("earlier")
    answers = ask(Train, out=str(tmp_path / "run.gradviz"), save=str(best), overwrite=True, **fields)
    assert "the share is gone" in answers[Failed].message and best.read_text() == "earlier"
    assert (keras3.models.load_model(Path(tmp_path, "best_2.keras")).get_weights()[0] != KERNEL).all()


def test_a_model_opens_on_a_full_disk(tmp_path, monkeypatch):
    fields = linear_files(keras3, tmp_path)
    monkeypatch.setattr("tempfile.TemporaryFile", partial(open, "/dev/full", "w+b"))
    np.testing.assert_array_equal(make_plan(tmp_path, **fields).weights()[0], KERNEL)
