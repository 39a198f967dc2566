"""The `.gradstep` file: every format opens, a damaged one is refused plainly, and a killed job leaves one."""

import json
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.capture.step_file import add_to_step, parse_array, read_step, write_step
from gradviz.engine.process.trainer import Trainer
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training.planning import make_plan
from gradviz.messages.replies import Failed
from tests.engine.capture.test_repeating import repeat
from tests.engine.programs import watched, write

SAMPLE = Path(__file__).with_name("samples") / "format-1.gradstep"


def copy_with(folder, member, change):
    with zipfile.ZipFile(SAMPLE) as old, zipfile.ZipFile(path := folder / "changed.gradstep", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return path


def refusal(path, **settings):
    with pytest.raises(InputError) as raised:
        make_plan(TrainOptions(model=str(path), **settings))
    return str(raised.value)


def test_format_1_trains_round_its_batches(tmp_path):
    """The loss is the square of each weight in turn. They start at 1 and 2, and shrink by a quarter."""
    run = repeat(write_step(read_step(SAMPLE), tmp_path / "copy.gradstep"))
    assert run.series("line/kernel").tolist() == [2, 4, 1.5, 3, 1.125]


@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["float16", "float64", "int8", "bool", "complex64"]),
            arrays.array_shapes(min_dims=0, min_side=0),
        ),
        min_size=2,
        max_size=2,
    )
)
def test_any_batch_comes_back_as_it_was(tmp_path_factory, batch):
    path = write_step(read_step(SAMPLE), tmp_path_factory.mktemp("step") / "copy.gradstep")
    add_to_step(path, [batch])
    for found, expected in zip(read_step(path).batches[-1], batch, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@given(st.data())
def test_a_damaged_file_is_refused_or_means_the_same(tmp_path_factory, data):
    content = bytearray(SAMPLE.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (path := tmp_path_factory.mktemp("step") / "damaged.gradstep").write_bytes(content)
    try:
        outcome = [array.tolist() for array in read_step(path).state]
    except InputError as error:
        outcome = "is a damaged captured step" in str(error)
    assert outcome in (True, [array.tolist() for array in read_step(SAMPLE).state])


def test_threads_that_write_one_file_leave_it_whole(tmp_path):
    step, path = read_step(SAMPLE), tmp_path / "step.gradstep"
    size = write_step(step, path).stat().st_size
    with ThreadPoolExecutor(4) as pool:
        assert {one.stat().st_size for one in pool.map(write_step, [step] * 40, [path] * 40)} == {size}
    assert len(read_step(path).batches) == len(step.batches)


def test_a_label_that_gave_nan_under_xla_is_refused_with_its_line(tmp_path):
    program = """
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(True), jit_compile=True)  # here
        model.fit(x, np.full(16, 3), verbose=0)
    """
    line = watched(tmp_path, program, capture=tmp_path).marked_line
    options = TrainOptions(model=str(tmp_path / "step-0.gradstep"), out=str(tmp_path / "again.gradviz"))
    Trainer(options, (replies := []).append, RunControl()).run()
    (message,) = (reply.message for reply in replies if isinstance(reply, Failed))
    assert f"program.py:{line} refuses the step's values: Received a label value of 3" in message


def test_what_cannot_be_opened_says_why(tmp_path):
    (cut := tmp_path / "cut.gradstep").write_bytes(SAMPLE.read_bytes()[:2000])
    assert "damaged or truncated" in refusal(cut)
    newer = copy_with(tmp_path, "gradstep.json", lambda text: json.dumps(json.loads(text) | {"format": 2}))
    assert "newer gradviz" in refusal(newer)
    assert "--data does not go with a captured step" in refusal(SAMPLE, data="table.csv")


def test_an_array_cannot_stand_for_more_values_than_it_holds():
    with pytest.raises(ValueError, match="fewer values"):
        parse_array(tf.make_tensor_proto(0.0, shape=[2**40]).SerializeToString())


def test_a_step_that_would_touch_files_needs_trust(tmp_path):
    def with_a_write(content):
        definition = tf.compat.v1.GraphDef.FromString(content)
        definition.node.add(name="note", op="WriteFile")
        return definition.SerializeToString()

    assert "the op WriteFile in 'note'" in refusal(copy_with(tmp_path, "graph.pb", with_a_write))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_job_leaves_the_step_and_the_batches_so_far(tmp_path):
    program = f"""
    import gradviz, os, signal
    w = tf.Variable(1.0)
    @tf.function
    def step(factor):
        with tf.GradientTape() as tape:
            loss = factor * w
        w.assign_sub(tape.gradient(loss, w))
    with gradviz.watch({str(tmp_path / "run.gradviz")!r}, capture={str(tmp_path)!r}, capture_step=1):
        for factor in range(4):
            step(tf.constant(float(factor)))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert (
        subprocess.run([sys.executable, write(tmp_path, program)], check=False).returncode == -signal.SIGKILL
    )
    assert [float(batch[0]) for batch in read_step(tmp_path / "step-1.gradstep").batches] == [1, 2]
