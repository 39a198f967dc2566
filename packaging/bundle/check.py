"""Tries a built bundle in its window: xvfb-run python packaging/bundle/check.py FOLDER/gradviz/gradviz

It trains a demo with the bundle's own TensorFlow, then watches a script with this interpreter's.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PATIENCE_SECONDS = 180
_SCRIPT = """
import sys, tensorflow as tf
assert not getattr(sys, "frozen", False)
w = tf.Variable(1.0, name="w")
with tf.GradientTape() as tape:
    loss = tf.round(w)
tape.gradient(loss, w)
"""


def check(program: Path, folder: Path, name: str, command: str, *arguments: str) -> None:
    recording, summary = folder / f"{name}.gradviz", folder / f"{name}.json"
    environment = os.environ | {"XDG_CONFIG_HOME": str(folder)}
    start = [str(program), command, "--out", str(recording), *arguments]
    with subprocess.Popen(start, cwd=folder, env=environment) as window:
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (summary.exists() and json.loads(summary.read_bytes())["complete"]):
                time.sleep(2)
                if window.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The {name} did not finish in a window.")
                subprocess.run(
                    [program, "report", recording, "--out", summary], capture_output=True, check=False
                )
            if window.poll() is not None:
                sys.exit("No window stayed open. Is there a display?")
        finally:
            window.terminate()
    report = json.loads(summary.read_bytes())
    if report["reason"] != "done" or [one["kind"] for one in report["findings"]] != ["no_gradient"]:
        sys.exit(f"The {name} ended as {report['reason']}, with {report['findings']}")
    for suffix in (".html", ".pdf", ".svg", ".png"):
        subprocess.run([program, "report", recording, "--out", recording.with_suffix(suffix)], check=True)
    print(f"The {name} ran, with Python {report['versions']['Python']}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    bundle = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory(prefix="gradviz-check-") as scratch:
        Path(scratch, "script.py").write_text(_SCRIPT)
        check(bundle, Path(scratch), "demo", "demo", "disconnected", "--steps", "50")
        check(bundle, Path(scratch), "script", "run", "--python", sys.executable, "script.py")
