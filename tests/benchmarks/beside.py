"""A ResNet-20's step on one core with the window open on another, over its headless step. Linux only.

Usage: python tests/benchmarks/beside.py [ROUNDS]

The two take turns, because the machine's speed drifts. Step times come from the recording's own clock.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gradviz
from gradviz.recording.reader import Recording

STEPS, WARM_UP = 200, 20


def resnet20():
    import keras
    from keras import layers

    def convolve(values, filters, stride=1):
        values = layers.Conv2D(filters, 3, stride, "same", use_bias=False)(values)
        return layers.BatchNormalization()(values)

    picture = keras.Input((32, 32, 3))
    values = layers.ReLU()(convolve(picture, 16))
    for filters in np.repeat([16, 32, 64], 3).tolist():
        stride = filters // values.shape[-1]
        change = convolve(layers.ReLU()(convolve(values, filters, stride)), filters)
        values = layers.ReLU()(change + (values if stride == 1 else layers.Conv2D(filters, 1, 2)(values)))
    return keras.Model(picture, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(values)))


def is_complete(path):
    try:
        with Recording(path) as recording:
            return recording.complete
    except gradviz.InputError:  # Not made yet.
        return False


def step_seconds(folder, *options):
    out = folder / "run.gradviz"
    out.unlink(missing_ok=True)
    command = ["train", f"{__file__}:resnet20", "--steps", str(STEPS), "--out", out, *options]
    command += ["--python", folder / "pinned"]
    with subprocess.Popen([sys.executable, "-m", "gradviz", *command], stderr=subprocess.DEVNULL) as app:
        while app.poll() is None and not is_complete(out):
            time.sleep(2)
        app.terminate()
    return np.diff(gradviz.open(out).series(None, "wall_time")[WARM_UP:]).mean()


def main(folder, rounds):
    engine_core, *_, window_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {window_core})
    os.environ["XDG_CONFIG_HOME"] = str(folder)
    pinned = folder / "pinned"
    pinned.write_text(f'#!/bin/sh\nexec taskset -c {engine_core} {shlex.quote(sys.executable)} "$@"\n')
    pinned.chmod(0o755)
    times = np.array([(step_seconds(folder, "--headless"), step_seconds(folder)) for _ in range(rounds)])
    headless, window = 1000 * times.mean(axis=0)
    each = ", ".join(f"{ratio:.2f}" for ratio in times[:, 1] / times[:, 0])
    print(f"headless {headless:.0f} ms, window {window:.0f} ms: {window / headless:.2f}x (bar 1.15; {each})")


if __name__ == "__main__":
    if not os.environ.get("DISPLAY"):
        sys.exit("This needs a display: put xvfb-run before it.")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 3)
