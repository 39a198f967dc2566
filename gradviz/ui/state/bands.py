"""Crowded, noisy curves as one picture. Stroking their upright lines would take a third of a frame."""

from __future__ import annotations

import numpy as np

from gradviz.core.statistics import Array


def column_ranges(x: Array, heights: Array, width: int) -> tuple[Array, Array]:
    """The lowest and highest point of each curve in each column of pixels, or NaN where it has none.

    `x` ascends and is in pixels. `heights` is (curves, points), and both results are (curves, width).
    """
    edges = np.arange(width + 1)
    starts = np.searchsorted(x, edges)
    after = np.clip(starts, 1, len(x) - 1)
    gaps = x[after] - x[after - 1]
    share = np.where((starts == after) & (gaps > 0), edges - x[after - 1], np.nan) / np.where(
        gaps > 0, gaps, 1
    )
    points = np.ascontiguousarray(heights.T)
    crossings = points[after - 1] + (points[after] - points[after - 1]) * share[:, None].astype(points.dtype)
    low, high = np.fmin(crossings[:-1], crossings[1:]), np.fmax(crossings[:-1], crossings[1:])
    filled = np.flatnonzero(np.diff(starts) > 0)
    for ends, extreme in ((low, np.fmin), (high, np.fmax)):
        ends[filled] = extreme(ends[filled], extreme.reduceat(points[: starts[-1]], starts[filled]))
    return low.T, high.T


def topmost(low: Array, high: Array, height: int) -> Array:
    """Return (height, width), from the bottom: the number of the last curve at each pixel, from 1, or 0."""
    known = ~np.isnan(low)
    bottoms = np.ascontiguousarray(np.where(known, low, height), np.int16)
    tops = np.ascontiguousarray(np.where(known, high, -1), np.int16)
    picture, levels = np.zeros((height, low.shape[1]), np.uint8), np.arange(height, dtype=np.int16)[:, None]
    for number, rows in enumerate(map(slice, bottoms.min(axis=1), tops.max(axis=1) + 1)):
        inside = (levels[rows] >= bottoms[number]) & (levels[rows] <= tops[number])
        np.maximum(picture[rows], inside.view(np.uint8) * np.uint8(number + 1), out=picture[rows])
    return picture
