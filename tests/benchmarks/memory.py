"""The engine's peak memory after ten times the steps, over that after the first tenth, in one run.

Usage: python tests/benchmarks/memory.py [STEPS]
"""

import resource
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import gradviz
from gradviz.recording.reader import Recording

steps = int(sys.argv[1]) if sys.argv[1:] else 200_000
variables = [tf.Variable(tf.random.normal([8])) for _ in range(20)]


@tf.function
def hundred_steps():
    for _ in tf.range(100):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.sin(tf.add_n(variables)) * tf.random.normal([8]))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(1e-4 * gradient)


def peak_after(count):
    for _ in range(count // 100):
        hundred_steps()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


with tempfile.TemporaryDirectory() as folder:
    with gradviz.watch(Path(folder) / "run.gradviz") as run:
        short, long = peak_after(steps // 10), peak_after(steps - steps // 10)
    with Recording(run.path) as recording:
        print(f"{recording.steps:,} steps, {recording.dropped_steps} dropped: {long / short:.3f}x the memory")
