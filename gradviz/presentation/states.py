"""The colours of None, exact zero and NaN/Inf, and their patterns: colour is never the only sign."""

from __future__ import annotations

import numpy as np

from gradviz.core.statistics import Array, Status

# Roles in the palette. Where states share a pixel, the later one shows.
STATE_COLOURS = {Status.ZERO: "zero", Status.NONE: "none", Status.NON_FINITE: "error"}
_Y, _X = np.indices((8, 8))
# Where the background shows through: dots, stripes and a lattice.
STATE_TILES = {
    Status.ZERO: (_X % 4 == 1) & (_Y % 4 == 1),
    Status.NONE: (_X + _Y) % 8 < 3,
    Status.NON_FINITE: ((_X + _Y) % 8 == 0) | ((_X - _Y) % 8 == 0),
}


def pattern_holes(status: Status, cells: Array) -> Array:
    """Of the pixels in a state, those that its pattern leaves out. A lone pixel never vanishes."""
    height, width = cells.shape
    tiled = np.tile(STATE_TILES[status], (height // 8 + 1, width // 8 + 1))[:height, :width]
    holes: Array = cells & np.roll(cells, 1, axis=1) & tiled
    return holes
