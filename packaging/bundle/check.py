"""Tries a built bundle in its window: xvfb-run python packaging/bundle/check.py FOLDER/gradviz/gradviz

It trains a demo and watches a script with the bundle's own TensorFlow, then with this interpreter's. Last it
trains on a table in each format.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl
import pyarrow.parquet

_PATIENCE_SECONDS = 180
_SCRIPT = """
import sys, tensorflow as tf
assert getattr(sys, "frozen", False) == ("bundled" in sys.argv)
w = tf.Variable(1.0, name="w")
with tf.GradientTape() as tape:
    loss = tf.round(w)
tape.gradient(loss, w)
"""
_MODEL = """
import keras
def build():
    return keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
"""


def check(program: Path, folder: Path, name: str, line: int | None, command: str, *arguments: str) -> None:
    recording, summary = folder / f"{name}.gradviz", folder / f"{name}.json"
    environment = os.environ | {"XDG_CONFIG_HOME": str(folder)}
    start = [str(program), command, "--out", str(recording), *arguments]
    with subprocess.Popen(start, cwd=folder, env=environment) as window:
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (summary.exists() and json.loads(summary.read_bytes())["complete"]):
                time.sleep(2)
                if window.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{name}: did not finish in a window.")
                subprocess.run(
                    [program, "report", recording, "--out", summary], capture_output=True, check=False
                )
            if window.poll() is not None:
                sys.exit("No window stayed open. Is there a display?")
        finally:
            window.terminate()
    report = json.loads(summary.read_bytes())
    found = [(finding["kind"], finding["line"]) for finding in report["findings"]]
    if report["reason"] != "done" or found != [("no_gradient", line)]:
        sys.exit(f"{name}: ended as {report['reason']}, with {report['findings']}")
    for suffix in (".html", ".pdf", ".svg", ".png"):
        subprocess.run([program, "report", recording, "--out", recording.with_suffix(suffix)], check=True)
    print(f"{name}: ran with Python {report['versions']['Python']}.")


def check_tables(program: Path, folder: Path) -> None:
    """Their readers are native libraries with data files, which a bundle can lack."""
    columns = {"Größe": [1.5, 2.5], "price": [3, 4]}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    (folder / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), encoding="cp1252")
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "t.parquet")
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "t.xlsx")
    (folder / "line.py").write_text(_MODEL)
    for name in ("t.csv", "t.parquet", "t.xlsx"):
        flags = ["--headless", "--steps", "1", "--data", name, "--out", f"{name}.gradviz"]
        subprocess.run([program, "train", "line.py:build", *flags], cwd=folder, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    bundle = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory(prefix="gradviz-check-") as scratch:
        Path(scratch, "script.py").write_text(_SCRIPT)
        check(bundle, Path(scratch), "demo", None, "demo", "disconnected", "--steps", "50")
        check(bundle, Path(scratch), "script", 6, "run", "script.py", "bundled")
        check(bundle, Path(scratch), "other-python", 6, "run", "--python", sys.executable, "script.py")
        check_tables(bundle, Path(scratch))
