"""Stores and reads the sparse series: one row for a series on one step, under a list of named cells."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradviz.core.quantities import Cell
from gradviz.core.statistics import Array
from gradviz.recording.checks import checked
from gradviz.recording.database import Database

_DTYPE = np.dtype("<f8")


def encode(values: Sequence[float]) -> bytes:
    return zlib.compress(np.asarray(values, _DTYPE).tobytes(), 1)


@dataclass(frozen=True)
class Samples:
    axes: tuple[str, ...]
    steps: Array  # Ascending.
    cells: tuple[tuple[str, ...], ...]  # In the order in which they first appeared.
    values: Array  # (steps, cells), and NaN where a step lacks a cell.

    @cached_property
    def _columns(self) -> dict[Cell, int]:
        return {cell: column for column, cell in enumerate(self.cells)}

    def of(self, *cell: str) -> Array:
        """One value for each of `steps`."""
        return (
            self.values[:, self._columns[cell]] if cell in self._columns else np.full(len(self.steps), np.nan)
        )

    def at(self, step: int) -> dict[Cell, float]:
        """The latest sample up to this step."""
        row = int(np.searchsorted(self.steps, step, "right")) - 1
        pairs = zip(self.cells, self.values[row].tolist(), strict=True) if row >= 0 else ()
        return {cell: value for cell, value in pairs if not np.isnan(value)}

    def latest_step(self, step: int) -> int | None:
        """That of the sample which `at` gives."""
        earlier = self.steps[self.steps <= step]
        return int(earlier[-1]) if len(earlier) else None

    def within(self, steps: range) -> Samples:
        rows = (self.steps >= steps.start) & (self.steps < steps.stop)
        return Samples(self.axes, self.steps[rows], self.cells, self.values[rows])

    def names(self, axis: int = 0) -> list[str]:
        return list(dict.fromkeys(cell[axis] for cell in self.cells))


_NONE = Samples((), np.zeros(0, np.int64), (), np.zeros((0, 0)))


def in_sequence(parts: Sequence[tuple[Samples, int]]) -> Samples:
    """Join series, each with the number under which its step 0 is counted."""
    parts = [(samples, first) for samples, first in parts if len(samples.steps)]
    if not parts:
        return _NONE
    cells = tuple(dict.fromkeys(cell for samples, _ in parts for cell in samples.cells))
    values = np.vstack([np.column_stack([samples.of(*cell) for cell in cells]) for samples, _ in parts])
    return Samples(
        parts[0][0].axes, np.concatenate([samples.steps + first for samples, first in parts]), cells, values
    )


class SampleReader:
    def __init__(self, database: Database, load: Callable[[str, str], Any]) -> None:
        """`load` parses and masks JSON."""
        self._database, self._load = database, load
        self._read: dict[tuple[int, str], tuple[int, Samples]] = {}  # With the id of its newest row.

    def read(self, stream: int, name: str) -> Samples:
        """Return the same object until there is more."""
        if self._database.version < 2:
            return _NONE
        place = "FROM samples WHERE stream = ? AND series = ?"
        with self._database.reading() as connection:
            (newest,) = connection.execute(f"SELECT max(id) {place}", (stream, name)).fetchone()
            if newest is None:
                return _NONE
            if self._read.get((stream, name), (None,))[0] != newest:
                rows = connection.execute(f"SELECT step, cells, data {place} ORDER BY id", (stream, name))
                lists = connection.execute(
                    f"SELECT id, axes, json FROM cells WHERE id IN (SELECT cells {place})", (stream, name)
                )
                self._read[stream, name] = newest, self._joined(rows.fetchall(), lists.fetchall())
        return self._read[stream, name][1]

    def _joined(self, rows: list[tuple[int, int, bytes]], lists: list[tuple[int, str, str]]) -> Samples:
        axes, columns = tuple(json.loads(lists[0][1])), dict[Cell, int]()
        places = {
            number: [columns.setdefault(tuple(cell), len(columns)) for cell in self._load(text, "name")]
            for number, _, text in lists
        }
        if any(len(cell) != len(axes) for cell in columns):
            raise ValueError("a sample's cells do not fit its axes")
        steps = np.unique(np.array([step for step, _, _ in rows], np.int64))
        values = np.full((len(steps), len(columns)), np.nan)
        for step, number, data in rows:
            inflater = zlib.decompressobj()
            raw = inflater.decompress(data, len(places[number]) * _DTYPE.itemsize + 1)
            if not inflater.eof or len(raw) != len(places[number]) * _DTYPE.itemsize or step < 0:
                raise ValueError("a sample is cut short or too long")
            values[np.searchsorted(steps, step), places[number]] = np.frombuffer(raw, _DTYPE)
        return checked(Samples(axes, steps, tuple(columns), values))
