"""The sampled histograms of some variables together, for the steps in view."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradviz.core.histograms import APPLIED, RAW, Histogram
from gradviz.core.statistics import APPLIED as WAS_APPLIED
from gradviz.recording.reader import Recording
from gradviz.ui.state.catalog import StreamRows

_MOST_SAMPLES = 128
_MOST_NEW_COLUMNS = 60_000  # Read for one picture, so that thousands of variables stall nothing.


@dataclass(frozen=True)
class Sample:
    step: int
    raw: Histogram | None
    applied: Histogram | None


class Distributions:
    """Keeps the samples that it has read, as long as the recording and the variables stay the same."""

    def __init__(self) -> None:
        self._subject: object = None
        self._known: dict[int, Sample] = {}

    def between(self, recording: Recording, part: StreamRows, start: int, stop: int) -> list[Sample]:
        stream = part.stream
        if self._subject != (subject := (recording, stream.id, part.columns.tobytes())):
            self._subject, self._known = subject, {}
        steps = recording.histograms.steps(stream.id, RAW, start, stop)
        most = max(16, min(_MOST_SAMPLES, _MOST_NEW_COLUMNS // len(stream.variables)))
        if len(steps) > most:  # The same ones as the run grows, so that few are new.
            span = 1 << math.ceil(math.log2((steps[-1] - steps[0]) / most))
            steps = steps[np.unique(steps // span, return_index=True)[1]]
        shapes = (stream.variables[column].shape or () for column in part.columns)
        sizes = np.array([math.prod(size or 1 for size in shape) for shape in shapes], float)

        def read(name: str, step: int) -> Histogram | None:
            cells = recording.histograms.cells(stream.id, name, step, len(stream.variables))
            return None if cells is None else Histogram.of(cells[part.columns], sizes)

        def sample(step: int) -> Sample:
            raw, applied = read(RAW, step), read(APPLIED, step)
            # None is stored where the optimizer took the gradient as it was.
            if applied is None and stream.info.get("clip_kind"):
                applied = (
                    raw if recording.values(stream, WAS_APPLIED, step, step + 1, part.columns).any() else None
                )
            return Sample(step, raw, applied)

        samples = [self._known.get(step) or sample(step) for step in steps.tolist()]
        self._known = {sample.step: sample for sample in samples[:-1]}  # The last may still get its update.
        return [sample for sample in samples if sample.raw]
