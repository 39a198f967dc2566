"""Runs a few lines as a user's script, watched, in this process."""

import itertools
import runpy
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import gradviz

_OFFSETS = itertools.count(step=40)
PRELUDE = """\
import keras, numpy as np, tensorflow as tf
v1 = tf.compat.v1
keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
x = rng.normal(size=(16, 4)).astype("float32")
y = rng.normal(size=(16, 1)).astype("float32")
"""


@dataclass
class Outcome:
    run: gradviz.Run
    path: Path
    names: dict
    error: Exception | None

    @property
    def alarms(self):
        return [finding for finding in self.run.findings if finding.reaches("warning")]

    @property
    def marked_line(self):
        lines = self.path.read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if line.endswith("# here"))


def write(folder, *parts):
    path = folder / "program.py"
    # AutoGraph takes equal code at equal lines for the same function, even in another file.
    path.write_text(
        "\n" * next(_OFFSETS)
        + PRELUDE
        + "".join(textwrap.dedent(part).lstrip("\n").rstrip(" ") for part in parts)
    )
    return path


def watched(folder, *parts, may_fail=False, **options):
    path, names, error = write(folder, *parts), {}, None
    try:
        with gradviz.watch(folder / "run.gradviz", **options):
            names = runpy.run_path(str(path))
    except Exception as raised:
        if not may_fail:
            raise
        error = raised
    return Outcome(gradviz.open(folder / "run.gradviz"), path, names, error)


def run_alone(script, *arguments):
    """For what changes a whole process. It must exit 0; this returns what it printed."""
    command = [sys.executable, "-m", f"tests.engine.{script}", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr[-6000:]
    return done.stdout
