"""The heatmap's picture: a code for each pixel. Where cells share a pixel, the worst or largest wins."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core.statistics import Array, Status
from gradviz.presentation.ranges import ColourScale
from gradviz.presentation.states import pattern_holes
from gradviz.ui.state.curves import positions
from gradviz.ui.state.workspace import Workspace

EMPTY, PATTERN = 0, 255  # A pattern is drawn in the background's colour.
FIRST_LEVEL, LAST_LEVEL = 2, 240  # The codes of norms.
CANCELLED = 1  # Below every norm, so that it hides none where rows share a pixel.
STATE_CODES = {Status.ZERO: 250, Status.NONE: 251, Status.NON_FINITE: 252}
_MOST_CELLS = 300_000


@dataclass(frozen=True)
class Heat:
    codes: Array  # (height, width), the first variable at the top.
    scale: ColourScale
    states: tuple[Status, ...]  # Those with marks in it.
    has_cancelled: bool


def heat(workspace: Workspace, width: int, height: int) -> Heat:
    rows = workspace.plottable_rows
    bins = min(width, max(128, _MOST_CELLS // max(1, len(rows))))
    parts = list(workspace.catalog.split(rows, workspace.streams))
    scale = workspace.colour_scale(rows, workspace.zoom)
    is_apart = workspace.cancels[rows] & (not workspace.cancels[rows].all())
    codes = np.zeros((width, max(1, len(rows))), np.uint8)
    edges = np.linspace(*workspace.span, width + 1)
    for part in parts:
        assert workspace.reader is not None
        held = workspace.reader.held(part, workspace.axis.steps(part.stream, workspace.span), bins)
        binned, states = held.values, held.states
        levels = FIRST_LEVEL + scale.shares(binned.high) * (LAST_LEVEL - FIRST_LEVEL)
        cells = np.fmax(levels, EMPTY).astype(np.uint8)
        for status, code in STATE_CODES.items():
            cells[states & status > 0] = code
        if (apart := is_apart[part.places]).any():
            cells[apart & (states > 0) & (states & (Status.NONE | Status.NON_FINITE) == 0)] = CANCELLED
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
    return Heat(picture, scale, marked, bool(is_apart.any()))


def _largest(cells: Array, borders: Array, merge: bool = True) -> Array:
    """For each pair of borders, the largest of the rows from one to the other, both included."""
    picked: Array = cells[borders[:-1]]
    for offset in range(1, int(np.diff(borders).max()) + 1 if merge else 0):
        np.maximum(picked, cells[np.minimum(borders[:-1] + offset, borders[1:])], out=picked)
    return picked


def add_patterns(picture: Array) -> None:
    if picture.max() > LAST_LEVEL:
        for status, code in STATE_CODES.items():
            if (cells := picture == code).any():
                picture[pattern_holes(status, cells)] = PATTERN
