"""What share of the steps so far another clipping would have changed."""

from __future__ import annotations

import time

import numpy as np

from gradviz.core.formatting import format_count, format_number
from gradviz.core.norms import total_norm
from gradviz.core.statistics import GRAD_NORM, MAX_ABS, Array, ClipKind
from gradviz.recording.reader import Recording, Stream

_MOST_CELLS = 2_000_000  # Of a longer run, only the latest steps are read.
_FRESH_SECONDS = 1


class ClipPreview:
    def __init__(self) -> None:
        self._key: object = None
        self._steps, self._read_at = 0, 0.0
        self._peaks: Array = np.empty(0)
        self._is_whole = True

    def describe(self, recording: Recording, stream: Stream, kind: ClipKind, bound: float) -> str:
        is_stale = stream.steps != self._steps and time.monotonic() > self._read_at + _FRESH_SECONDS
        if is_stale or self._key != (recording, stream.id, kind):
            self._read(recording, stream, kind)
            self._key = recording, stream.id, kind
        what = f"Clipping by {kind.replace('_', ' ')} at {format_number(bound)}"
        if not len(self._peaks):
            return f"{what}: there is no step to try it on."
        steps = format_count(len(self._peaks), "sampled step" if kind == "value" else "step")
        share = 100 * np.count_nonzero(self._peaks > bound) / len(self._peaks)
        return f"{what} would have clipped {share:.3g}% of {'' if self._is_whole else 'the last '}{steps}."

    def _read(self, recording: Recording, stream: Stream, kind: ClipKind) -> None:
        """Keep what each step compares with the bound, from all of its variables."""
        start = max(0, stream.steps - _MOST_CELLS // max(1, len(stream.variables)))
        values = recording.values(stream, MAX_ABS if kind == "value" else GRAD_NORM, start)
        values = values[~np.isnan(values).all(axis=1)]
        values[np.isnan(values)] = 0
        self._peaks = total_norm(values) if kind == "global_norm" else values.max(axis=1, initial=0)
        self._steps, self._read_at, self._is_whole = stream.steps, time.monotonic(), start == 0
