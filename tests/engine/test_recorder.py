"""The recorder when things go wrong around it: a lost file, a failure of its own, no thread to be had."""

import os
import sqlite3
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gradviz
from gradviz.core import failure_log
from gradviz.core import statistics as series
from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.options import ScriptOptions
from gradviz.core.variables import Variable
from gradviz.diagnosis.outcome import Outcome
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import (
    Noted,
)
from gradviz.recording import reserve
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from tests.engine import programs

SECRET = "correct" + "-horse"


class Run:
    """A recorder that is fed by hand."""

    def __init__(self, folder, **options):
        self.path, self.control, self.sent = folder / "run.gradviz", RunControl(), []
        options = ScriptOptions(out=str(self.path), arguments=["--password", SECRET], **options)
        self.recorder = Recorder(options, self.sent.append, self.control)
        self.writer, self.steps = self.recorder.writer, 0
        self.stream = self.writer.add_stream("model", {"optimizer": "SGD"})
        self.columns = self.writer.columns(self.stream, [Variable("dense/kernel", (2, 2), "float32")])

    def train(self, norms):
        norms, steps = np.asarray(norms, float), self.steps + np.arange(len(norms))
        self.steps += len(norms)
        cells = {series.GRAD_NORM: norms, series.STATUS: series.status_of(norms), series.APPLIED: steps >= 0}
        for name, values in cells.items():
            self.writer.put(self.stream, name, steps, values, self.columns)
        self.writer.put(self.stream, series.LOSS, steps, norms)
        self.writer.put(self.stream, series.LOSS_STATUS, steps, series.status_of(norms))
        self.recorder._rules.look_at_every_step()  # So that it looks each time.
        self.recorder.catch_up(commit=True)

    def close(self):
        self.recorder.close("done")
        return self.recorder.outcome

    @property
    def notes(self):
        return [reply.text for reply in self.sent if isinstance(reply, Noted)]


LOSSES = {
    "deleted": Path.unlink,
    "replaced": lambda path: Writer(path, overwrite=True).close(),
    "written over": lambda path: path.write_bytes(b"no database" * 1000),
}


@pytest.mark.skipif(os.name != "posix", reason="Windows removes no open file")
@pytest.mark.parametrize("lose", LOSSES)
@pytest.mark.parametrize(
    ("later", "kinds"),
    [(np.ones(100), set()), (np.logspace(0, 12, 100), {"exploding"}), ([np.nan] * 20, {"non_finite"})],
)
def test_a_run_that_lost_its_file_is_still_judged(tmp_path, lose, later, kinds):
    run = Run(tmp_path, stop_on="warning")
    run.train(np.linspace(2, 1, 300))
    LOSSES[lose](run.path)
    left = run.path.exists() and run.path.read_bytes()
    run.train(later)
    assert run.control.stopped == bool(kinds)
    outcome = run.close()
    assert (outcome.steps, {one.kind for one in outcome.findings}) == (run.steps, kinds)
    assert [note.split(":")[0] for note in run.notes] == ["Recording stopped"]
    assert left == (run.path.exists() and run.path.read_bytes())


@pytest.mark.skipif(os.name != "posix", reason="Windows removes no open file")
def test_without_its_file_a_run_keeps_few_steps_and_all_its_findings(tmp_path, monkeypatch):
    monkeypatch.setattr(reserve, "_SPARE_BYTES", 0)
    run, held = Run(tmp_path), []
    run.path.unlink()
    for round in range(30):
        norms = np.full(4096, 1 / (round + 1))
        norms[1001] = np.nan if round == 10 else norms[0]
        run.train(norms)
        query = "SELECT count(*) FROM blocks WHERE level = 0"
        held.append(run.writer._reserve.connection.execute(query).fetchone()[0])
    assert max(held[5:]) <= max(held[:5])
    assert [(one.kind, one.first_step) for one in run.close().findings] == [("non_finite", 41961)]


def test_a_lock_delays_a_commit_and_loses_nothing(tmp_path):
    run = Run(tmp_path)
    run.writer._database.execute("PRAGMA busy_timeout = 1")
    other = sqlite3.connect(run.path)
    other.execute("BEGIN IMMEDIATE")
    run.train([2, 1])
    other.close()
    assert (run.close().steps, run.notes, gradviz.open(run.path).steps) == (2, [], 2)


def test_the_mark_of_unwatched_gradients_outlives_the_limit_on_notes(tmp_path):
    run = Run(tmp_path)
    run.train([2, 1])
    for number in range(300):
        run.recorder.note(f"Note {number}")
    with run.recorder.attempt("A gradient was missed", unwatched=True):
        raise KnownLimit("a known limit")
    assert run.close().gaps == ("some gradients went unwatched",)
    with Recording(run.path) as recording:
        assert recording.unwatched_notes == ["A gradient was missed: a known limit."]
    assert not list(Path(os.environ["XDG_DATA_HOME"]).rglob("*.log"))


def test_a_failure_leaves_its_traceback_once_in_a_private_log(tmp_path, monkeypatch):
    monkeypatch.delenv("GRADVIZ_STRICT")
    run = Run(tmp_path)
    for error in [InputError("bad"), *[KeyError(f"{SECRET} token=" + "abcdef")] * 3]:
        with run.recorder.attempt("It went wrong"):
            raise error
    run.close()
    limit, failure = run.notes
    log = Path(failure.partition("The traceback is in ")[2])
    text = log.read_text()
    assert limit == "It went wrong: bad." and text.count("Traceback") == 1 and "raise error" in text
    for written in (text, failure, run.path.read_bytes().decode("latin-1")):
        assert SECRET not in written and "abcdef" not in written
    assert os.name != "posix" or stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_failure_on_the_recorders_thread_is_logged_and_spoils_the_verdict(tmp_path, monkeypatch):
    monkeypatch.delenv("GRADVIZ_STRICT")
    run = Run(tmp_path)
    run.recorder.add_drain(lambda final: 1 / 0)
    run.train([2, 1])
    assert run.close() is None
    with Recording(run.path) as recording:
        (note,) = recording.unwatched_notes
    assert "ZeroDivisionError" in Path(note.partition(" is in ")[2]).read_text()


def test_the_log_is_bounded_and_finds_a_place(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for number in range(20):
        line = failure_log.report_failure("It failed", ValueError("x" * 70_000 + f" number {number}"))
    text = Path(line.partition(" is in ")[2]).read_text()
    assert len(text) <= 2**20 and "number 19" in text and "number 0" not in text


def test_watch_needs_no_thread(tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    step = """
        w = tf.Variable(0.0)
        with tf.GradientTape() as tape:
            loss = tf.sqrt(w)
        tape.gradient(loss, w)
        """
    outcome = programs.watched(tmp_path, step)
    assert (outcome.run.steps, outcome.run.notes, [one.op for one in outcome.alarms]) == (1, [], ["Sqrt"])


NO_MORE_THREADS = """
import atexit, threading
def refuse(_):
    raise RuntimeError("can't create new thread at interpreter shutdown")
def train():
    w = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = w * w
    tape.gradient(loss, w)
threading.Thread.start = refuse
{}
raise ValueError("early")
"""


@pytest.mark.parametrize(
    ("handler", "steps"), [("", 0), ("import tensorflow as tf; atexit.register(train)", 1)]
)
def test_a_script_is_recorded_when_python_starts_no_more_threads(tmp_path, handler, steps):
    (tmp_path / "script.py").write_text(NO_MORE_THREADS.format(handler))
    command = [sys.executable, "-m", "gradviz", "run", "--headless", "--out", "run.gradviz", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 1 and "new thread" not in done.stderr and "join" not in done.stderr
    with Recording(tmp_path / "run.gradviz") as recording:
        assert (recording.complete, recording.meta["reason"], recording.steps) == (True, "failed", steps)


def test_only_a_findings_few_lines_are_kept_and_they_are_masked(tmp_path):
    outcome = programs.watched(
        tmp_path,
        f'''
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])  # far from the fault
        w = tf.Variable(0.0)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x))
        tape.gradient(loss, model.weights)
        PASSWORD = """
        {SECRET}
        {SECRET}
        {SECRET}"""
        with tf.GradientTape() as tape:
            loss = tf.sqrt(w)  # here
        tape.gradient(loss, w)
        ''',
    )
    (finding,), stored = outcome.alarms, outcome.run.path.read_bytes()
    assert dict(finding.source)[finding.line].endswith("# here") and len(finding.source) == 5
    assert SECRET.encode() not in stored and b"far from the fault" not in stored


def test_the_last_line_counts_the_stream_that_trains_and_tells_of_gaps(tmp_path, capsys):
    outcome = programs.watched(
        tmp_path,
        """
        w, inputs = tf.Variable(1.0), tf.constant(2.0)
        for _ in range(3):
            for _ in range(4):
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    loss = w * inputs
                inputs += tape.gradient(loss, inputs)
            with tf.GradientTape() as tape:
                loss = w * w
            w.assign_sub(0.1 * tape.gradient(loss, w))
        """,
    )
    assert outcome.run.steps == 12
    assert capsys.readouterr().err.splitlines()[-1] == f"gradviz: Recorded 3 steps in {outcome.run.path}"
    line = gradviz.api._last_line(Outcome(3, gaps=("1 step was dropped",)), Path("a"))
    assert line == "Recorded 3 steps in a, but 1 step was dropped."
