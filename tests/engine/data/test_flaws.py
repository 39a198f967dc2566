"""A NaN is placed in the user's data, not in the shuffled batch."""

import keras
import numpy as np
import pytest

import gradviz
from gradviz.messages.replies import Finished
from tests.engine.debugging.driving import Debugged
from tests.engine.debugging.test_training import STEP, linear_graph
from tests.engine.training.kit import linear_files, make_plan, npz, saved, stack, train


def spoiled(value=np.nan):
    x = np.random.default_rng(0).normal(size=(60, 3)).astype("f")
    x[37, 2] = value
    return {"x": x, "y": np.ones((60, 1), "f")}


def message(run):
    (finding,) = (one for one in run.findings if one.kind == "non_finite")
    return finding.message


@pytest.mark.parametrize(("kind", "value"), [("keras", np.nan), ("keras", -np.inf), ("session", np.inf)])
def test_the_row_is_the_files(tmp_path, kind, value):
    fields = linear_files(keras, tmp_path) if kind == "keras" else linear_graph(tmp_path)
    run, _ = train(tmp_path, **fields | {"data": npz(tmp_path, **spoiled(value))}, shuffle=True, steps=8)
    assert "in row 37 of column 2 of 'x' in data.npz (counting from 0)" in message(run)


@pytest.mark.parametrize(("line", "column"), [("1,1e39,3,4", "'depth'"), ("1,2,3,1e39", "'price'")])
def test_a_table_gives_its_line_and_the_name_of_the_column(tmp_path, line, column):
    lines = ["width,depth,height,price", "", *(f"0.{row},0.5,0.25,1" for row in range(30))]
    lines[20] = line
    (table := tmp_path / "sales.csv").write_text("\n".join(lines))
    run, _ = train(tmp_path, **linear_files(keras, tmp_path) | {"data": str(table)}, shuffle=True, steps=4)
    assert f"in row 21 of column {column} in sales.csv" in message(run)


@pytest.mark.parametrize("is_stream", [False, True])
def test_in_every_epoch_and_window(tmp_path, is_stream):
    y = np.ones((5000, 1), "f")
    y[4321] = np.nan
    fields = linear_files(keras, tmp_path) | {"batch_size": 700}
    fields["data"] = npz(tmp_path, x=np.ones((5000, 3), "f"), y=y)
    if is_stream:
        (code := tmp_path / "feed.py").write_text(
            f"import numpy as np\ndef load():\n    data = np.load({fields['data']!r})\n"
            "    yield from zip(np.split(data['x'], 50), np.split(data['y'], 50))\n"
        )
        fields["data"] = f"{code}:load"
    task, found = make_plan(tmp_path, **fields).task, []
    for step in range(22):
        is_bad = np.isnan(task.source.batch(step).targets[0]).any()
        assert bool(task.feed.flaws.at(step)) == is_bad
        found += ["NaN in row 4321 of column 0 of 'y'" in task.feed.flaws.at(step)] if is_bad else []
    assert found == [True] * 3


def test_after_a_rewind(tmp_path):
    fields = linear_files(keras, tmp_path) | {"data": npz(tmp_path, **spoiled()), "batch_size": 4}
    with Debugged(tmp_path, STEP(5), steps=12, **fields) as run:
        run.pause()
        run.rewind(5)
        run.go_on()
        run.until(Finished)
    text = message(gradviz.open(run.paths[1]))
    assert "row 37 of column 2" in text and "on step 4" in text


def test_a_constant_of_the_model_is_not_taken_for_the_data(tmp_path):
    scaled = keras.layers.Normalization(mean=[0, float("nan"), 0], variance=[1, 1, 1])
    run, _ = train(tmp_path, model=saved(stack(keras, scaled, keras.layers.Dense(1)), tmp_path))
    assert "a constant of the model holds 1 NaN" in message(run)
