"""Requests as the app sends them, through to the recording."""

import subprocess
import sys
from pathlib import Path

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf

from gradviz.core import statistics
from gradviz.core.options import TrainOptions
from gradviz.engine.ops import devices
from gradviz.engine.process.server import Server
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import EnvironmentDescribed, Failed, Finished, Loaded, Started
from gradviz.messages.requests import DescribeEnvironment, LoadModel, Train
from gradviz.recording.reader import Recording
from tests.engine.training.kit import KERNEL, both_keras, linear_files, linear_gradients, piped, saved, stack


def answers_to(request, control=None):
    """The last reply of each type."""
    replies = []
    Server(replies.append, control or RunControl()).answer(piped(request))
    return {type(reply): piped(reply) for reply in replies}


def ask(request_type, control=None, **fields):
    return answers_to(request_type(TrainOptions(**fields)), control)


def train(folder, *series, **fields):
    """Return the variables' names, and each of the series as (steps, variables)."""
    answers = ask(Train, out=str(folder / "run.gradviz"), overwrite=True, **fields)
    assert Failed not in answers and answers[Finished].reason == "done", answers
    with Recording(answers[Started].path) as recording:
        (stream,) = recording.streams
        assert recording.complete and stream.steps == fields.get("steps", TrainOptions.steps)
        return list(stream.columns), *(recording.values(stream, name) for name in series)


def fall(loss):
    return loss[:20].mean() / loss[-20:].mean()


def test_load_describes_the_model():
    summary = ask(LoadModel, example="exploding")[Loaded].summary
    layers = {node.id: node.parent for node in summary.graph.nodes}
    assert summary.variables[0].name == "hidden1/kernel"
    assert ("hidden1", "hidden2") in [(layers[start], layers[end]) for start, end in summary.graph.edges]
    assert (summary.defaults.loss, summary.defaults.clip_kind) == ("mean_squared_error", "global_norm")


@both_keras
def test_each_training_starts_afresh_and_records_the_true_norms(tmp_path, keras):
    files = linear_files(keras, tmp_path)
    norms = np.array([np.linalg.norm(gradient) for gradient in linear_gradients()])
    for xla in (False, True):
        fields = {"steps": 3, "clip_kind": "norm", "clip_bound": 1.0, "xla": xla, **files}
        names, raw, applied = train(tmp_path, statistics.GRAD_NORM, statistics.APPLIED_NORM, **fields)
        assert names == ["line/kernel", "line/bias"]
        np.testing.assert_allclose([raw[0], applied[0]], [norms, np.minimum(norms, 1)], rtol=1e-4)


def test_the_trained_model_is_saved_and_the_opened_file_stays(tmp_path):
    files = linear_files(keras3, tmp_path)
    before = Path(files["model"]).read_bytes()
    train(tmp_path, steps=1, save=str(tmp_path / "new.keras"), **files)
    kernel = keras3.models.load_model(tmp_path / "new.keras").get_weights()[0]
    np.testing.assert_allclose(kernel, KERNEL - 0.1 * linear_gradients()[0], rtol=1e-5)
    assert Path(files["model"]).read_bytes() == before


def test_bad_input_leaves_an_older_recording_alone(tmp_path):
    out = tmp_path / "run.gradviz"
    out.write_text("older")
    answers = ask(Train, example="vanishing", select="nothing", out=str(out), overwrite=True)
    assert list(answers) == [Failed] and out.read_text() == "older"


def test_a_refusal_says_by_its_code_what_would_help(tmp_path):
    class Own(keras3.layers.Layer):
        def call(self, inputs):
            return inputs

    def refusal(layer, module="__main__", **fields):
        Own.__module__ = module
        return ask(LoadModel, model=saved(stack(keras3, layer), tmp_path), **fields)[Failed]

    untrusted = refusal(keras3.layers.Lambda(lambda x: x, name="same"))
    assert (untrusted.code, untrusted.hazards) == ("needs_trust", ("Lambda bytecode in 'same'",))
    assert refusal(Own()).code == "needs_code"
    assert refusal(Own(), "no_such_module").code == "needs_code_or_trust"
    assert refusal(Own(), "no_such_module", trust=True).code == "needs_code"
    assert ask(LoadModel, model=str(tmp_path / "missing.keras"))[Failed].code == "bad_input"


def test_a_stop_ends_training(tmp_path):
    control = RunControl(lambda state: control.stop())
    control.reset(paused=True)
    control.step()
    control.step()
    answers = ask(Train, control, out=str(tmp_path / "run.gradviz"), **linear_files(keras3, tmp_path))
    with Recording(tmp_path / "run.gradviz") as recording:
        assert (answers[Finished].reason, recording.steps, recording.complete) == ("stopped", 2, True)


def test_a_failure_while_training_is_a_message_and_a_complete_recording(tmp_path):
    refuse = keras3.layers.StringLookup(vocabulary=["known"], num_oov_indices=0, output_mode="multi_hot")
    model = stack(keras3, refuse, keras3.layers.Dense(1), shape=(1,), dtype="string")
    answers = ask(Train, model=saved(model, tmp_path), out=str(tmp_path / "run.gradviz"))
    assert answers[Finished].reason == "failed"
    assert "OOV" in answers[Failed].message and "File " not in answers[Failed].message
    with Recording(tmp_path / "run.gradviz") as recording:
        assert recording.complete and recording.meta["synthetic_data"]


def test_mirrored_replicas_take_the_step_of_one_device(tmp_path):
    """In a process of its own, because devices can be split only before TensorFlow starts."""
    command = [sys.executable, "-m", "tests.engine.training.mirrored", str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.split()[-2:]) == (0, ["keras", "tf_keras"]), done.stderr[-3000:]


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("system", "visible", "driver", "mentions"),
    [
        ("linux", "-1", "nvidia-smi", "CUDA_VISIBLE_DEVICES='-1'"),
        ("linux", "0", None, "no NVIDIA driver"),
        ("linux", "0", "nvidia-smi", "tensorflow[and-cuda]"),
        ("win32", "0", None, "WSL2"),
        ("darwin", "0", None, "tensorflow-metal"),
    ],
)
def test_doctor_says_why_no_gpu_is_used(monkeypatch, system, visible, driver, mentions):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(devices.shutil, "which", lambda name: driver)
    device = answers_to(DescribeEnvironment())[EnvironmentDescribed].device
    assert device.name == "CPU" and mentions in device.detail


def test_the_healthy_example_learns(tmp_path):
    _, loss, status = train(tmp_path, statistics.LOSS, statistics.STATUS, example="healthy", steps=400)
    assert fall(loss) > 3 and (status == statistics.Status.OK).all()


def test_the_vanishing_example_starves_its_first_layer(tmp_path):
    names, loss, norms = train(tmp_path, statistics.LOSS, statistics.GRAD_NORM, example="vanishing")
    typical = dict(zip(names, np.median(norms, axis=0), strict=True))
    assert fall(loss) > 1.2 and typical["hidden1/kernel"] < 1e-5 * typical["cluster/kernel"]


def test_the_exploding_example_grows_until_clipping_holds_it(tmp_path):
    series = statistics.LOSS, statistics.GRAD_NORM, statistics.APPLIED_NORM
    _, loss, raw, applied = train(tmp_path, *series, example="exploding")
    raw, applied = np.linalg.norm(raw, axis=1), np.linalg.norm(applied, axis=1)
    assert fall(loss) > 100 and raw[:20].max() < 20 and raw.max() > 1000 * raw[:20].mean()
    np.testing.assert_allclose(applied, np.minimum(raw, 20), rtol=1e-3)


def test_the_disconnected_example_has_none_gradients_in_one_branch(tmp_path):
    names, loss, status = train(tmp_path, statistics.LOSS, statistics.STATUS, example="disconnected")
    assert fall(loss) > 10
    assert list((status == statistics.Status.NONE).all(axis=0)) == [
        name.startswith("decoder/") for name in names
    ]


@pytest.mark.parametrize("broken", ["Trainer._follow_branches", "Watcher.declare_tensors"])
def test_a_fault_of_ours_leaves_its_traceback_in_the_log(tmp_path, monkeypatch, broken):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(f"gradviz.engine.process.trainer.{broken}", None)
    answers = ask(Train, out=str(tmp_path / "run.gradviz"), steps=1, **linear_files(keras3, tmp_path))
    log = tmp_path / "gradviz" / "failures.log"
    assert str(log) in answers[Failed].message and "trainer.py" in log.read_text()
