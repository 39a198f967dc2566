"""The axis that all plots share. Streams are laid along it by step, by time or by optimizer updates."""

from __future__ import annotations

from typing import Literal

import numpy as np

from gradviz.core.statistics import UPDATES, WALL_TIME, Array
from gradviz.recording.reader import Recording, Stream

Alignment = Literal["step", "time", "updates"]
ALIGNMENTS: dict[Alignment, str] = {"step": "Step", "time": "Time", "updates": "Updates"}
_KNOTS = 4096


class Axis:
    """Holds for one state of a recording. A long run's positions are interpolated between knots."""

    def __init__(self, recording: Recording | None, alignment: Alignment) -> None:
        self.alignment = alignment
        self._streams = [stream for stream in recording.streams if stream.steps] if recording else []
        self._knots: dict[int, tuple[Array, Array]] = {}
        if recording and alignment != "step":
            found = {stream.id: _knots(recording, stream, alignment) for stream in self._streams}
            self._knots = {number: knots for number, knots in found.items() if len(knots[0])}
        if alignment == "time" and self._knots:
            origin = min(positions[0] for _, positions in self._knots.values())
            self._knots = {number: (steps, at - origin) for number, (steps, at) in self._knots.items()}

    @property
    def end(self) -> float:
        return max((self.position(stream, stream.steps - 1) for stream in self._streams), default=0.0)

    def positions(self, stream: Stream, steps: Array) -> Array:
        """A stream without the series, such as one with no optimizer, is placed by step."""
        if stream.id not in self._knots:
            return steps.astype(float)
        return np.interp(steps, *self._knots[stream.id])

    def position(self, stream: Stream, step: int) -> float:
        return float(self.positions(stream, np.array([step]))[0])

    def step(self, stream: Stream, position: float) -> int:
        """Return the stream's step nearest to a position."""
        if stream.id in self._knots:
            steps, positions = self._knots[stream.id]
            position = float(np.interp(position, positions, steps))
        return max(0, min(round(position), stream.steps - 1))

    def steps(self, stream: Stream, span: tuple[float, float]) -> tuple[int, int]:
        """Return a range of steps that covers the span."""
        first, last = span
        if stream.id in self._knots:
            steps, positions = self._knots[stream.id]
            first = steps[max(0, int(np.searchsorted(positions, first, "left")) - 1)]
            last = steps[min(len(steps) - 1, int(np.searchsorted(positions, last, "right")))]
        return max(0, int(first)), min(stream.steps, int(last) + 2)


def _knots(recording: Recording, stream: Stream, alignment: Alignment) -> tuple[Array, Array]:
    envelope = recording.envelope(stream, WALL_TIME if alignment == "time" else UPDATES, max_bins=_KNOTS)
    steps, positions = envelope.steps, envelope.low[:, 0]
    if steps[-1] < stream.steps - 1:
        steps, positions = np.append(steps, stream.steps - 1), np.append(positions, envelope.high[-1, 0])
    known = np.isfinite(positions)
    return steps[known], np.maximum.accumulate(positions[known])  # A clock can be set back.
