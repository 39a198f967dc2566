"""Trains a small model bare and watched on the default device, and checks the recording against NumPy."""

from __future__ import annotations

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import statistics as series
from gradviz.core.options import RecordOptions
from gradviz.core.statistics import Array
from gradviz.engine.ops.devices import place
from gradviz.engine.process.listeners import for_users_code
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.watch.watcher import Watcher
from gradviz.messages.replies import SelfTested, StyleTested
from gradviz.recording.reader import Recording

Wrap = Callable[[Callable[..., None]], Callable[..., None]]
STYLES: dict[str, Wrap] = {
    "eager": lambda step: step,
    "tf.function": lambda step: tf.function(step, autograph=False),
    "XLA": lambda step: tf.function(step, autograph=False, jit_compile=True),
}
_SHAPES = {"table": (2000, 64), "first": (64, 512), "bias": (512,), "second": (512, 512), "last": (512, 10)}
_BATCH, _RATE = (128, 32), 0.25
_CHECKED_STEPS = 4  # Three that are sampled, and a usual one.
_EARLY_STEPS = 100  # These are sampled more often than a long run's.
_TURNS, _STEPS_IN_A_TURN = 3, 64
_TOLERANCE = 2e-3  # A gradient is read off float32 weights, as their change.


class _Training:
    """Plain gradient descent, so that the change of the weights tells the true gradient."""

    def __init__(self, wrap: Wrap) -> None:
        random = np.random.default_rng(0)
        self.variables = [
            tf.Variable(
                random.normal(0, 1 if name == "table" else shape[0] ** -0.5, shape),
                name=name,
                dtype=tf.float32,
            )
            for name, shape in _SHAPES.items()
        ]
        self._words = tf.constant(random.integers(0, 500, _BATCH))  # They repeat.
        self._labels = tf.constant(random.integers(0, 10, _BATCH[0]))
        self._optimizer = tf.compat.v1.train.GradientDescentOptimizer(_RATE)
        self._step, self._one = wrap(self._descend), tf.constant(1.0)

    def first_weights(self) -> list[list[Array]]:
        """Before the first step, and after each of those that are checked."""
        history = [self._weights()]
        for _ in range(_CHECKED_STEPS):
            self._run(1)
            history.append(self._weights())
        return history

    def seconds_a_step(self) -> float:
        self._run(_EARLY_STEPS)
        return statistics.median(self._run(_STEPS_IN_A_TURN) for _ in range(_TURNS)) / _STEPS_IN_A_TURN

    def spoil(self) -> None:
        self._step(self._words, self._labels, -self._one)

    def _run(self, steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            self._step(self._words, self._labels, self._one)
        self.variables[-1].numpy()  # This waits for the device.
        return time.perf_counter() - started

    def _weights(self) -> list[Array]:
        return [variable.numpy().astype(np.float64) for variable in self.variables]

    def _descend(self, words: Any, labels: Any, sign: Any) -> None:
        table, first, bias, second, last = self.variables
        with tf.GradientTape() as tape:
            hidden = tf.tanh(tf.reduce_mean(tf.gather(table, words), 1) @ first + bias)
            logits = tf.tanh(hidden @ second) @ last
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
            loss *= tf.sqrt(sign)
        gradients = tape.gradient(loss, self.variables)
        self._optimizer.apply_gradients(zip(gradients, self.variables, strict=True))


def self_test() -> SelfTested:
    place("auto")  # A GPU's memory then grows on demand, so the test fits beside other work.
    return SelfTested(tuple(try_style(style) for style in STYLES))


def try_style(style: str) -> StyleTested:
    try:
        bare = _Training(STYLES[style])
        bare_weights, bare_seconds = bare.first_weights(), bare.seconds_a_step()
        with tempfile.TemporaryDirectory() as folder:
            options = RecordOptions(out=str(Path(folder) / "self-test.gradviz"), trials="off")
            recorder = Recorder(options, lambda reply: None, RunControl(), title="self-test", mode="watch")
            try:
                with Watcher(recorder, for_users_code, users_code=True):
                    watched = _Training(STYLES[style])
                    weights, seconds = watched.first_weights(), watched.seconds_a_step()
                    watched.spoil()
            finally:
                recorder.close("done")
            with Recording(Path(options.out)) as recording:
                faults = list(_faults(recording, weights))
    except tf.errors.OpError as error:
        return StyleTested(style, (f"TensorFlow failed with {' '.join(error.message.split())[:300]}",))
    if not all(
        np.allclose(*pair, rtol=0, atol=1e-3) for pair in zip(weights[-1], bare_weights[-1], strict=True)
    ):
        faults.append("watching changed the weights")
    return StyleTested(style, tuple(faults), bare_seconds, seconds)


def _faults(recording: Recording, history: list[list[Array]]) -> Iterator[str]:
    steps = _CHECKED_STEPS + _EARLY_STEPS + _TURNS * _STEPS_IN_A_TURN + 1
    if (recording.steps, recording.dropped_steps) != (steps, 0):
        yield f"{recording.steps - recording.dropped_steps} of {steps} steps were recorded"
        yield from recording.notes
        return
    (stream,) = recording.streams
    changes = [
        [new - old for new, old in zip(*pair, strict=True)]
        for pair in zip(history[1:], history, strict=False)
    ]
    sizes = np.array([[np.linalg.norm(change) for change in of_step] for of_step in changes])
    expected = {
        series.GRAD_NORM: sizes / _RATE,
        series.APPLIED_NORM: sizes / _RATE,
        series.UPDATE_NORM: sizes[:1],
        series.MAX_ABS: np.array([[np.abs(change).max() / _RATE for change in changes[0]]]),
        series.WEIGHT_NORM: np.array([[np.linalg.norm(weight) for weight in history[0]]]),
    }
    for name, values in expected.items():
        recorded = recording.values(stream, name, 0, len(values))
        if recorded.shape != values.shape or not np.allclose(recorded, values, rtol=_TOLERANCE, atol=0):
            yield f"{name} differs from NumPy's"
    if not any(finding.kind == "non_finite" and finding.op == "Sqrt" for finding in recording.findings):
        yield "the op behind a NaN was not named"
