"""Stores and reads the sampled histograms: one row for a stream's step, before or after clipping."""

from __future__ import annotations

import zlib

import numpy as np

from gradviz.core.histograms import WIDTH
from gradviz.core.statistics import Array
from gradviz.recording.database import Database

_DTYPE = np.dtype("<i2")


def encode(columns: Array, cells: Array) -> bytes:
    """A column that was not measured has no counts."""
    table = np.zeros((int(columns.max()) + 1, WIDTH), _DTYPE)
    table[columns] = cells
    return zlib.compress(table.tobytes(), 1)


class Histograms:
    def __init__(self, database: Database) -> None:
        self._database = database

    def steps(self, stream: int, name: str, start: int, stop: int) -> Array:
        """Return the sampled steps from `start` to `stop`, after the last one before them."""
        place = "FROM histograms WHERE stream = :stream AND series = :name"
        with self._database.reading() as connection:
            rows = connection.execute(
                f"SELECT DISTINCT step {place} AND step < :stop "
                f"AND step >= (SELECT coalesce(max(step), 0) {place} AND step <= :start) ORDER BY step",
                {"stream": stream, "name": name, "start": start, "stop": stop},
            )
            return np.array([step for (step,) in rows], np.int64)

    def cells(self, stream: int, name: str, step: int, column_count: int) -> Array | None:
        """Return a row of cells for each of the stream's first columns, or None if there is no sample."""
        table = np.zeros((column_count, WIDTH), np.int64)
        with self._database.reading() as connection:
            parts = connection.execute(
                "SELECT data FROM histograms WHERE (stream, series, step) = (?, ?, ?)", (stream, name, step)
            ).fetchall()
            for (data,) in parts:
                raw = zlib.decompressobj().decompress(data, table.size * _DTYPE.itemsize)
                part = np.frombuffer(raw, _DTYPE).reshape(-1, WIDTH)
                measured = np.flatnonzero(part.any(axis=1))
                table[measured] = part[measured]
        return table if parts else None
