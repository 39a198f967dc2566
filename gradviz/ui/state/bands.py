"""Crowded, noisy curves as one picture. Stroking their upright lines would take a third of a frame."""

from __future__ import annotations

import numpy as np

from gradviz.core.statistics import Array

_USUAL_POINTS = 4  # In one column. There are more only where the axis is uneven, as time can be.


def column_ranges(x: Array, heights: Array, width: int) -> tuple[Array, Array]:
    """The lowest and highest point of each curve in each column of pixels, or NaN where it has none.

    `x` ascends and is in pixels. `heights` is (curves, points), and both results are (curves, width).
    """
    points = np.full((len(x) + 1, len(heights)), np.nan, np.float32)  # The last stands for "no point".
    points[:-1] = heights.T
    edges = np.arange(width + 1)
    starts = np.searchsorted(x, edges)
    before, after = points.take(starts - 1, axis=0), points.take(starts, axis=0)
    places = np.append(x, np.nan)
    share = (edges - places[starts - 1]) / (places[starts] - places[starts - 1])
    crossings = before + (after - before) * share[:, None].astype(np.float32)
    low, high = np.fmin(crossings[:-1], crossings[1:]), np.fmax(crossings[:-1], crossings[1:])
    counts = np.diff(starts)
    for place in range(min(counts.max(), _USUAL_POINTS)):
        inside = points.take(np.where(counts > place, starts[:-1] + place, -1), axis=0)
        low, high = np.fmin(low, inside), np.fmax(high, inside)
    for column in np.flatnonzero(counts > _USUAL_POINTS):
        inside = points[starts[column] : starts[column + 1]]
        low[column] = np.fmin(low[column], np.fmin.reduce(inside))
        high[column] = np.fmax(high[column], np.fmax.reduce(inside))
    return low.T, high.T


def topmost(low: Array, high: Array, height: int) -> Array:
    """Return (height, width), from the bottom: the number of the last curve at each pixel, from 1, or 0."""
    bottoms = np.fmin(low, height).astype(np.int16, order="C")
    tops = np.fmax(high, -1).astype(np.int16, order="C")
    lengths = np.maximum(tops + 1 - bottoms, 0).view(np.uint16)
    picture, levels = np.zeros((height, low.shape[1]), np.uint8), np.arange(height, dtype=np.int16)[:, None]
    for number, rows in enumerate(map(slice, bottoms.min(axis=1).tolist(), (tops.max(axis=1) + 1).tolist())):
        # Unsigned, a level below the range is far above it, so one comparison tests both ends.
        inside = (levels[rows] - bottoms[number]).view(np.uint16) < lengths[number]
        np.maximum(picture[rows], inside.view(np.uint8) * np.uint8(number + 1), out=picture[rows])
    return picture
