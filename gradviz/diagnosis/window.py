"""A bounded run of a stream's steps, and summaries that ignore empty cells."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.norms import total_norm_of_known
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Recording, Stream


def quantile(values: Array, share: float) -> Array:
    """Of the finite values along the first axis, or NaN. NumPy's own would warn in the user's program."""
    finite = np.isfinite(values)
    if len(values) == 0:
        return np.full(values.shape[1:], np.nan)
    ordered = np.sort(np.where(finite, values, np.nan), axis=0)
    rows = np.rint(np.maximum(finite.sum(axis=0) - 1, 0) * share).astype(np.int64)
    chosen: Array = np.take_along_axis(ordered, np.expand_dims(rows, 0), axis=0)[0]
    return chosen


def median(values: Array) -> float:
    return float(quantile(values, 0.5))


def fall(before: float, after: float) -> float:
    """The share by which a loss fell; 0 if it is not known."""
    share = (before - after) / abs(before) if before else 0.0
    return share if math.isfinite(share) else 0.0


class Window:
    """Series are read when first asked for, as (steps, variables)."""

    def __init__(self, recording: Recording, stream: Stream, start: int, stop: int) -> None:
        self.start, self.stop = start, stop
        self._recording, self._stream = recording, stream
        self._read: dict[str, Array] = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def __str__(self) -> str:
        return f"steps {self.start:,} to {self.stop - 1:,}" if len(self) > 1 else f"step {self.start:,}"

    def some(self, count: int) -> str:
        return f"{count:,} of the {len(self):,} steps from {self.start:,} to {self.stop - 1:,}"

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            values = self._recording.values(self._stream, name, self.start, self.stop)
            self._read[name] = values[:, 0] if name in series.STEP_SERIES else values
        return self._read[name]

    @cached_property
    def loss(self) -> float:
        return median(self[series.LOSS])

    @cached_property
    def norms(self) -> Array:
        """Each variable's median gradient norm."""
        return quantile(self[series.GRAD_NORM], 0.5)

    @cached_property
    def total_norms(self) -> Array:
        return total_norm_of_known(self[series.GRAD_NORM])

    @cached_property
    def weights(self) -> Array:
        return quantile(self.samples(series.WEIGHT_NORM), 0.5)

    @cached_property
    def movement(self) -> Array:
        """The largest sampled update of each variable, as a share of its weights' norm."""
        rows = ~np.isnan(self[series.UPDATE_NORM]).all(axis=1)
        weights = self[series.WEIGHT_NORM][rows]  # An update that comes between two samples has none.
        return quantile(
            self[series.UPDATE_NORM][rows] / np.where(np.isnan(weights), self.weights, weights), 1
        )

    @cached_property
    def is_zero(self) -> Array:
        """Which variables had a gradient of exactly zero on most steps, and never any other."""
        status = self[series.STATUS]
        zero: Array = ((status == Status.ZERO).mean(axis=0) > 0.5) & ~(status == Status.OK).any(axis=0)
        return zero

    def samples(self, name: str) -> Array:
        """A sampled series without its empty steps."""
        values: Array = self[name][~np.isnan(self[name]).all(axis=1)]
        return values
