"""The blocks of one series that are still being filled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gradviz.core.statistics import Array
from gradviz.recording.schema import BLOCK_ROWS, TOP_LEVEL, ZOOM_FACTOR
from gradviz.recording.series import Series


@dataclass(frozen=True)
class Piece:
    """Rows to store. A whole piece replaces the pieces that its block had so far."""

    level: int
    block: int
    first_row: int
    cells: Array
    whole: bool


@dataclass
class _OpenBlock:
    cells: Array
    changed_start: int = BLOCK_ROWS
    changed_stop: int = 0
    is_stored_whole: bool = False  # As it is now, in one piece.


class Track:
    def __init__(self, series: Series) -> None:
        self.series = series
        self._levels: list[dict[int, _OpenBlock]] = [{} for _ in range(TOP_LEVEL + 1)]

    def put(self, steps: Array, columns: Array, values: Array) -> None:
        """Set `values[i, j]` at `steps[i]`, which ascend, and `columns[j]`."""
        width = int(columns.max()) + 1
        blocks = steps // BLOCK_ROWS
        starts = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(steps)]
        for start, stop in pairwise(starts):
            rows = steps[start:stop] % BLOCK_ROWS
            cells = self._change(0, int(blocks[start]), int(rows[0]), int(rows[-1]) + 1, width)
            cells[0, rows[:, None], columns] = values[start:stop]

    def mark_all_changed(self) -> None:
        for blocks in self._levels:
            for block in blocks.values():
                block.changed_start, block.changed_stop, block.is_stored_whole = 0, BLOCK_ROWS, False

    def take_pieces(self, sealed_steps: int, closing: bool) -> Iterator[Piece]:
        """Yield what changed. Blocks that end by `sealed_steps` are zoomed and forgotten."""
        for level, blocks in enumerate(self._levels):
            for index, block in sorted(blocks.items()):
                sealed = (index + 1) * BLOCK_ROWS * ZOOM_FACTOR**level <= sealed_steps
                if sealed or closing:
                    del blocks[index]
                is_full = block.changed_start < block.changed_stop == BLOCK_ROWS
                if (sealed or closing or is_full) and not block.is_stored_whole:
                    yield Piece(level, index, 0, block.cells, whole=True)
                    block.is_stored_whole = True
                elif block.changed_start < block.changed_stop:
                    changed = block.cells[:, block.changed_start : block.changed_stop]
                    yield Piece(level, index, block.changed_start, changed, whole=False)
                block.changed_start, block.changed_stop = BLOCK_ROWS, 0
                if sealed and level < TOP_LEVEL:
                    self._put_zoomed(level + 1, index, self.series.zoom(block.cells, ZOOM_FACTOR))

    def _put_zoomed(self, level: int, source_block: int, zoomed: Array) -> None:
        _, rows, width = zoomed.shape
        index, start = divmod(source_block * rows, BLOCK_ROWS)
        self._change(level, index, start, start + rows, width)[:, start : start + rows, :width] = zoomed

    def _change(self, level: int, index: int, start: int, stop: int, width: int) -> Array:
        block = self._levels[level].get(index)
        if block is None:
            block = self._levels[level][index] = _OpenBlock(self.series.empty(level > 0, BLOCK_ROWS, width))
        elif (missing := width - block.cells.shape[2]) > 0:
            block.cells = np.concatenate([block.cells, self.series.empty(level > 0, BLOCK_ROWS, missing)], 2)
        block.is_stored_whole = False
        block.changed_start = min(block.changed_start, start)
        block.changed_stop = max(block.changed_stop, stop)
        return block.cells
