"""The series that follow from stored ones: a gradient's RMS, and the update over the weight."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradviz.core.statistics import GRAD_NORM, GRAD_RMS, UPDATE_NORM, UPDATE_RATIO, WEIGHT_NORM, Array
from gradviz.recording.reader import Envelope, Recording, Stream


def variable_values(
    recording: Recording,
    stream: Stream,
    name: str,
    start: int,
    stop: int | None,
    columns: Sequence[int] | Array,
) -> Array:
    """As `Recording.values`, for derived series too."""

    def stored(series: str) -> Array:
        return recording.values(stream, series, start, stop, columns)

    if name == GRAD_RMS:
        return _over(stored(GRAD_NORM), _root_sizes(stream, columns))
    return _over(stored(UPDATE_NORM), stored(WEIGHT_NORM)) if name == UPDATE_RATIO else stored(name)


def variable_envelope(
    recording: Recording, stream: Stream, name: str, steps: tuple[int, int | None], columns: Array, bins: int
) -> Envelope:
    """As `Recording.envelope`. Where a bin has several samples, those of a ratio are bounds."""

    def stored(series: str) -> Envelope:
        return recording.envelope(stream, series, *steps, columns, bins)

    if name == GRAD_RMS:
        top = stored(GRAD_NORM)
        least = most = _root_sizes(stream, columns)
    elif name == UPDATE_RATIO:
        top, weights = stored(UPDATE_NORM), stored(WEIGHT_NORM)
        least, most = weights.low, weights.high
    else:
        return stored(name)
    return Envelope(top.first_step, top.bin_steps, _over(top.low, most), _over(top.high, least))


def _root_sizes(stream: Stream, columns: Sequence[int] | Array) -> Array:
    """NaN for a tensor whose shape is open."""
    roots: Array = np.sqrt([float(stream.variables[column].size or math.nan) for column in columns])
    return roots


def _over(top: Array, bottom: Array) -> Array:
    """Nothing is a share of zero, such as a bias as it starts."""
    with np.errstate(invalid="ignore", over="ignore"):
        ratios: Array = top / np.where(bottom == 0, np.nan, bottom)
    return ratios
