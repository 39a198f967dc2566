"""The heatmap's picture: a code for each pixel. Where cells share a pixel, the worst or largest wins."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core.statistics import GRAD_NORM, STATUS, Array, Status
from gradviz.ui.state.curves import envelope, positions
from gradviz.ui.state.workspace import Workspace

EMPTY, PATTERN = 0, 255  # A pattern is drawn in the background's colour.
LEVELS = 240  # Codes 1 to LEVELS are norms.
STATE_CODES = {Status.ZERO: 250, Status.NONE: 251, Status.NON_FINITE: 252}
_MOST_CELLS = 300_000
_MOST_DECADES = 12


@dataclass(frozen=True)
class Heat:
    codes: Array  # (height, width), the first variable at the top.
    low: float  # The norms at the two ends of the colours; NaN if there is none.
    high: float
    states: tuple[Status, ...]  # Those with marks in it.


def colour_range(norms: Array) -> tuple[float, float]:
    """Return the decades that the colours span. Far outliers do not flatten the rest."""
    logs = np.log10(norms[np.isfinite(norms) & (norms > 0)])
    if not len(logs):
        return np.nan, np.nan
    middle = float(np.median(logs[:: max(1, len(logs) // 2000)]))
    low, high = max(float(logs.min()), middle - _MOST_DECADES), min(float(logs.max()), middle + _MOST_DECADES)
    widening = max(0.0, 1 - (high - low)) / 2
    return low - widening, high + widening


def heat(workspace: Workspace, width: int, height: int) -> Heat:
    rows = workspace.matching_rows
    bins = min(width, max(128, _MOST_CELLS // max(1, len(rows))))
    parts = list(workspace.catalog.split(rows, workspace.streams))
    norms = [envelope(workspace, part.stream, GRAD_NORM, bins, part.columns) for part in parts]
    low, high = colour_range(np.concatenate([np.empty(0), *(one.high.ravel() for one in norms)]))
    codes = np.zeros((width, max(1, len(rows))), np.uint8)
    edges = np.linspace(*workspace.span, width + 1)
    for part, binned in zip(parts, norms, strict=True):
        levels = (np.log10(binned.high) - low) / (high - low) * (LEVELS - 1) + 1
        cells = np.nan_to_num(np.clip(levels, 1, LEVELS), nan=EMPTY).astype(np.uint8)
        states = envelope(workspace, part.stream, STATUS, bins, part.columns).low
        for status, code in STATE_CODES.items():
            cells[states & status > 0] = code
        x = positions(workspace, part.stream, binned)
        borders = np.searchsorted((x[1:] + x[:-1]) / 2, edges)
        pixels = _largest(cells, borders)
        first, last = (workspace.axis.position(part.stream, step) for step in (0, part.stream.steps - 1))
        margin = 0.5 if workspace.alignment != "time" else 0
        pixels[(edges[1:] < first - margin) | (edges[:-1] > last + margin)] = EMPTY
        codes[:, part.places] = pixels
    borders = np.arange(height + 1) * len(rows) // height
    picture = np.ascontiguousarray(
        _largest(codes.T, np.minimum(borders, codes.shape[1] - 1), len(rows) > height)
    )
    marked = tuple(status for status, code in STATE_CODES.items() if (codes == code).any())
    add_patterns(picture)
    return Heat(picture, 10**low, 10**high, marked)


def _largest(cells: Array, borders: Array, merge: bool = True) -> Array:
    """For each pair of borders, the largest of the rows from one to the other, both included."""
    picked: Array = cells[borders[:-1]]
    for offset in range(1, int(np.diff(borders).max()) + 1 if merge else 0):
        np.maximum(picked, cells[np.minimum(borders[:-1] + offset, borders[1:])], out=picked)
    return picked


def add_patterns(picture: Array) -> None:
    """Dots for zero, stripes for None and a lattice for NaN/Inf, so that colour is not the only sign."""
    if picture.max() <= LEVELS:
        return
    y, x = np.ogrid[:8, :8]
    tiles = {
        Status.ZERO: (x % 4 == 1) & (y % 4 == 1),
        Status.NONE: (x + y) % 8 < 3,
        Status.NON_FINITE: ((x + y) % 8 == 0) | ((x - y) % 8 == 0),
    }
    height, width = picture.shape
    for status, tile in tiles.items():
        if (cells := picture == STATE_CODES[status]).any():
            # Only inside a patch: a lone pixel must not vanish into its pattern.
            inside = cells & np.roll(cells, 1, axis=1)
            picture[inside & np.tile(tile, (height // 8 + 1, width // 8 + 1))[:height, :width]] = PATTERN
