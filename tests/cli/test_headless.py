"""Commands with a real engine process."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from gradviz.cli.main import main
from gradviz.core.errors import InputError
from gradviz.recording.reader import Recording
from tests.engine.training.kit import SAMPLES

MODEL = str(SAMPLES / "k3_multi_io.keras")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and process groups")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def steps_so_far(path):
    try:
        with Recording(path) as recording:
            return recording.steps
    except InputError:
        return 0


def test_a_finding_trips_fail_on_and_only_our_own_words_are_shown(capfd):
    assert main(["demo", "disconnected", "--headless", "--steps", "30", "--fail-on", "warning"]) == 3
    out, err = capfd.readouterr()
    assert out == "" and "30/30" in err and "no_gradient" in err and "oneDNN" not in err
    assert steps_so_far(err.partition("Recorded 30 steps in ")[2].splitlines()[0]) == 30


def test_inspect_prints_the_selection_as_json(capfd):
    assert main(["inspect", MODEL, "--select", "EMB", "--match", "text", "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert printed["format"] == "Keras 3 .keras"
    (variable,) = printed["variables"]
    assert (variable["name"], variable["shape"], variable["trainable"]) == ("emb/embeddings", [10, 3], True)


def test_doctor_names_versions_and_the_device(capfd):
    assert main(["doctor"]) == 0
    labels = [line.split("  ")[1] for line in capfd.readouterr().out.splitlines() if line.startswith("  ")]
    assert {"TensorFlow", "Keras", "Trains on", "Qt libraries"} <= set(labels)


@posix
def test_a_native_crash_is_retried_without_onednn(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    (tmp_path / "crash.py").write_text("import os\nif os.environ['TF_ENABLE_ONEDNN_OPTS'] != '0': os.abort()")
    assert (
        main(["train", MODEL, "--code", "crash.py", "--headless", "--steps", "2", "--out", "r.gradviz"]) == 0
    )
    assert "TF_ENABLE_ONEDNN_OPTS=0" in capfd.readouterr().err and steps_so_far("r.gradviz") == 2


@posix
def test_an_engine_that_dies_gives_status_4_and_its_last_words(tmp_path, capfd):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho last words\nexit 7\n")
    python.chmod(0o755)
    assert main(["demo", "--headless", "--python", str(python)]) == 4
    assert "status 7. Its last output:\nlast words" in capfd.readouterr().err


@posix
@pytest.mark.parametrize(("name", "send"), [("SIGINT", "killpg"), ("SIGTERM", "kill"), ("SIGHUP", "killpg")])
def test_a_signal_ends_training_cleanly_even_with_stderr_closed(name, send):
    arguments = ["demo", "exploding", "--headless", "--steps", "100000000", "--out", "r.gradviz"]
    number = getattr(signal, name)
    with subprocess.Popen(
        [sys.executable, "-m", "gradviz", *arguments],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # A CI runner may ignore it.
    ) as process:
        try:
            process.stderr.close()
            while process.poll() is None and not steps_so_far("r.gradviz"):
                time.sleep(0.1)
            getattr(os, send)(process.pid, number)
            assert process.wait(60) == 128 + number
        finally:
            process.kill()
    with Recording("r.gradviz") as recording:
        assert recording.complete and recording.meta["reason"] == "stopped"
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
