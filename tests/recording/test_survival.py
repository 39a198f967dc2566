"""Recordings under copying, damage, rival writers and a full disk. Signals are in `tests/cli`."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gradviz.cli.main import main
from gradviz.core.errors import InputError
from gradviz.core.variables import Variable
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from tests.recording.test_recording import SAMPLES, put_norms
from tests.report.samples import troubled

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and permissions")
PAGE = 4096


def test_a_copy_that_straddles_commits_has_the_true_numbers_or_asks_to_be_copied_again(tmp_path):
    rng, states = np.random.default_rng(0), []
    norms = rng.lognormal(size=(1200, 20)).astype("float32")
    writer, copy = Writer(tmp_path / "run.gradviz"), tmp_path / "copy.gradviz"
    stream = writer.add_stream("main")
    for first in range(0, len(norms), 6):
        put_norms(writer, stream, first, norms[first : first + 6])
        writer.commit()
        states.append(writer.path.read_bytes())
    writer.abandon()
    refused = 0
    for early in rng.integers(0, len(states) - 50, 300):
        late, cut = early + rng.choice([0, 1, 5, 50]), rng.integers(1, len(states[early]) // PAGE) * PAGE
        copy.write_bytes(states[early][:cut] + states[late][cut:])
        try:
            with Recording(copy) as recording:
                found, status = (
                    recording.values(recording.streams[0], one) for one in ("grad_norm", "status")
                )
        except InputError as error:
            assert late > early and "copy it again" in str(error)
            refused += 1
        else:
            assert len(found) >= 6 * (early + 1) and status.all()
            np.testing.assert_array_equal(found, norms[: len(found)])
    assert 0 < refused < 300


@posix_only
def test_a_finished_recording_is_one_file_and_opens_from_a_read_only_folder():
    code = """
import os, sys, gradviz.api, gradviz.diagnosis.rules, encodings.utf_8
gradviz.open(sys.argv[1]).series("critic/w")  # Imports all that it needs while it may.
if os.geteuid() == 0:
    os.setuid(65534)  # Root may write anywhere.
print(os.access(os.path.dirname(sys.argv[1]), os.W_OK), gradviz.open(sys.argv[1]).series("dense/kernel")[0])
"""
    with tempfile.TemporaryDirectory(prefix="läufe 名 ") as name:
        folder = Path(name)
        path = troubled(folder / "run #1?.gradviz")
        path.chmod(0o444)
        folder.chmod(0o555)
        assert subprocess.check_output([sys.executable, "-c", code, path], text=True).split() == [
            "False",
            "3.0",
        ]
        assert list(folder.iterdir()) == [path]


def test_two_writers_never_share_a_file(tmp_path):
    first = Writer(path := tmp_path / "run.gradviz")
    stream = first.add_stream("first")
    with pytest.raises(InputError, match="exists"):
        Writer(path)
    if os.name != "posix":
        first.abandon()
        return
    second = Writer(path, overwrite=True)
    put_norms(first, stream, 0, np.ones((9, 1)))
    with pytest.raises(InputError, match="replaced by another run"):
        first.close()
    put_norms(second, second.add_stream("second"), 0, np.ones((2, 1)))
    second.close()
    with Recording(path) as recording:
        assert [(one.name, one.steps) for one in recording.streams] == [("second", 2)]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE streams SET steps = 1000000000000",
        "UPDATE streams SET dropped_steps = 'x'",
        "UPDATE streams SET json = '[1]'",
        "UPDATE series SET kind = 'number'",
        "UPDATE findings SET json = 'null'",
        "UPDATE findings SET json = json_set(json, '$.first_step', 'x')",
        "UPDATE variables SET json = json_set(json, '$.name', 7)",
        "UPDATE graphs SET json = json_set(json, '$.nodes[0].label', 3)",
        "UPDATE events SET text = x'ff'",
        "UPDATE meta SET json = '1e99' WHERE key = 'started'",
        "UPDATE blocks SET dtype = 'O'",
        "DROP TABLE meta; CREATE VIEW meta AS "
        "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) SELECT i, '1' FROM n",
    ],
)
def test_an_altered_file_gets_one_message(tmp_path, capsys, edit):
    path = shutil.copyfile(SAMPLES / "version-1.gradviz", tmp_path / "run.gradviz")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(edit)
    assert main(["report", str(path), "--out", str(tmp_path / "report.html")]) == 2
    message = capsys.readouterr().err
    assert message.count("\n") == 1 and ("is damaged" in message or "was altered" in message)


def test_no_flipped_bit_or_cut_gives_a_traceback(tmp_path, capsys):
    whole, rng = troubled(tmp_path / "run.gradviz").read_bytes(), np.random.default_rng(0)
    spoiled = tmp_path / "spoiled.gradviz"
    for place in rng.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)), 150).tolist():
        spoiled.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        assert main(["report", str(spoiled)]) in (0, 2)
    for length in range(50, len(whole) - PAGE, PAGE // 2):
        spoiled.write_bytes(whole[:length])
        assert main(["report", str(spoiled)]) == 2


LOSES_ITS_FILE = """
import gradviz, resource, sys, tensorflow as tf
def fill(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
weights, steps, updates = [tf.Variable(1.0) for _ in range(20)], 0, tf.Variable(0.0)
def step(factor=1.0):
    global steps
    with tf.GradientTape() as tape:
        loss = tf.add_n(weights) * tf.sqrt(factor)
    updates.assign_add(tape.gradient(loss, weights)[1] * 0 + 1)
    steps += 1
if sys.argv[1] == "at once":
    fill(0)
else:
    step()
    while not gradviz.open("run.gradviz").steps:
        step()
    fill(4096)
for _ in range(20):
    step()
print(steps, int(updates), flush=True)
while sys.argv[2] == "--stop-on":
    step(-1.0)
"""


@posix_only
@pytest.mark.parametrize(("when", "flag", "status"), [("later", "--fail-on", 0), ("at once", "--stop-on", 3)])
def test_a_full_disk_stops_the_recording_and_neither_training_nor_judging(tmp_path, when, flag, status):
    (tmp_path / "script.py").write_text(LOSES_ITS_FILE)
    arguments = ["run", "--headless", "--out", "run.gradviz", flag, "error", "script.py", when, flag]
    done = subprocess.run(
        [sys.executable, "-m", "gradviz", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    steps, updates = map(int, done.stdout.split())
    assert (done.returncode, updates) == (status, steps)
    assert done.stderr.count("Recording stopped: ") == 1 and "disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    if status:
        assert "There is no recording" in done.stderr and "non_finite" in done.stderr
        assert not (tmp_path / "run.gradviz").exists()
        return
    assert f"Judged {steps:,} steps. The recording is incomplete" in done.stderr
    with Recording(tmp_path / "run.gradviz") as recording:
        assert 0 < recording.steps <= steps - 20 and not recording.complete
        assert recording.values(recording.streams[0], "status").all()


def test_what_the_engine_may_leave_unknown_is_not_taken_for_damage(tmp_path):
    writer = Writer(tmp_path / "run.gradviz")
    variables = [Variable("rank", None, "float32"), Variable("size", (None, 2), "float32")]
    writer.add_variables(variables)
    writer.add_event("epoch", step=np.int64(3))
    writer.close()
    with Recording(writer.path) as recording:
        assert (recording.variables, recording.events[0].step) == (variables, 3)
