"""Reads blocks, and keeps the latest ones decoded."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np

from gradviz.core.statistics import Array
from gradviz.recording.database import Database
from gradviz.recording.schema import BLOCK_ROWS
from gradviz.recording.series import Series, decode

CACHE_BYTES = 96 * 2**20
_PLACE = "stream = ? AND series = ? AND level = ?"


class Blocks:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        # (stream, series, level, block, zoom factor) -> (id of the newest piece in it, cells)
        self._cache: OrderedDict[tuple[int, str, int, int, int], tuple[int, Array]] = OrderedDict()
        self._cached_bytes = 0

    def read(
        self, stream: int, series: Series, level: int, blocks: range, factor: int = 0
    ) -> Iterator[tuple[int, Array]]:
        """Yield each stored block's index and cells, zoomed by `factor` unless that is 0."""
        with self._database.reading() as connection:
            stored = connection.execute(
                f"SELECT block, max(id) FROM blocks WHERE {_PLACE} AND block >= ? AND block < ? "
                "GROUP BY block",
                (stream, series.name, level, blocks.start, blocks.stop),
            ).fetchall()
        for block, newest in stored:
            with self._lock, self._database.blaming_the_file():
                key = stream, series.name, level, block, factor
                have, cells = self._cache.get(key, (0, None))
                if cells is None or have < newest:
                    have, cells = self._assemble(stream, series, level, block, newest)
                    cells = series.zoom(cells, factor) if factor else cells
                self._remember(key, have, cells)
            yield block, cells

    def _assemble(
        self, stream: int, series: Series, level: int, block: int, newest: int
    ) -> tuple[int, Array]:
        """Lay the pieces that are new since the last read over those before."""
        key = stream, series.name, level, block, 0
        have, cells = self._cache.get(key, (0, series.empty(level > 0, BLOCK_ROWS, 0, "f4")))
        if have >= newest:
            return have, cells
        with self._database.reading() as connection:
            pieces = connection.execute(
                f"SELECT id, first_row, rows, columns, dtype, data FROM blocks "
                f"WHERE {_PLACE} AND block = ? AND id > ? ORDER BY id",
                (stream, series.name, level, block, have),
            ).fetchall()
        for have, first_row, rows, columns, dtype, data in pieces:  # noqa: B007
            piece = decode(data, dtype, (series.planes(level > 0), rows, columns))
            if rows == BLOCK_ROWS:
                cells = piece
                continue
            if (missing := columns - cells.shape[2]) > 0:
                cells = np.concatenate([cells, series.empty(level > 0, BLOCK_ROWS, missing, "f4")], axis=2)
            cells = cells.astype(np.result_type(cells, piece), copy=False)
            cells[:, first_row : first_row + rows, :columns] = piece
        self._remember(key, have, cells)
        return have, cells

    def _remember(self, key: tuple[int, str, int, int, int], newest: int, cells: Array) -> None:
        if key in self._cache:
            self._cached_bytes -= self._cache.pop(key)[1].nbytes
        self._cache[key] = newest, cells
        self._cached_bytes += cells.nbytes
        while self._cached_bytes > CACHE_BYTES:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1].nbytes
