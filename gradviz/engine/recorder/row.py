"""What one place in a program measures on a step, packed into one vector of float64."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from gradviz.core import histograms
from gradviz.core.statistics import Array
from gradviz.engine.private.tf_private import Tensor

Columns = tuple[int, ...] | None  # None for a series of the whole stream.
_LEFT_OUT = -1
Reading = tuple[str, Columns, Array]  # A series, and its values as (steps, columns).


@dataclass(frozen=True)
class RowField:
    series: str
    columns: Columns
    start: int | None  # Its place in the row, or None if it is `constant`.
    constant: tuple[float, ...] = ()


@dataclass(frozen=True)
class RowLayout:
    fields: tuple[RowField, ...]
    width: int

    def unpack(self, rows: Array) -> Iterator[Reading]:
        for field in self.fields:
            if field.start is None:
                values = np.broadcast_to(field.constant, (len(rows), len(field.constant)))
            else:
                values = rows[:, field.start : field.start + _width(field.series, field.columns)]
            if field.columns is None or _LEFT_OUT not in field.columns:
                yield field.series, field.columns, values
            elif kept := [at for at, column in enumerate(field.columns) if column != _LEFT_OUT]:
                cells = values.reshape(len(rows), len(field.columns), -1)[:, kept].reshape(len(rows), -1)
                yield field.series, tuple(field.columns[at] for at in kept), cells

    def renumbered(self, columns: Mapping[int, int]) -> RowLayout:
        """The same rows, as read for another stream. Columns that it does not have are left out."""
        fields = (
            replace(
                field, columns=field.columns and tuple(columns.get(at, _LEFT_OUT) for at in field.columns)
            )
            for field in self.fields
        )
        return RowLayout(tuple(fields), self.width)


class StepRow:
    def __init__(self) -> None:
        self._entries: list[tuple[str, Columns, Tensor]] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    def put(self, series: str, columns: Columns, values: Tensor) -> None:
        """Add a scalar, or a vector with a value for each column."""
        if columns != ():
            self._entries.append((series, columns, values))

    def drop(self, series: str) -> None:
        self._entries = [entry for entry in self._entries if entry[:2] != (series, None)]

    def take_readings(self) -> list[Reading]:
        """Empty the row of an eager step, whose values are known."""
        readings = [
            (series, columns, np.asarray(values, np.float64).reshape(1, -1))
            for series, columns, values in self._entries
        ]
        self._entries.clear()
        return readings

    def pack(self, tag: Tensor) -> tuple[RowLayout, Tensor]:
        """Join the values between two copies of `tag`, so that a half-written row can be told."""
        symbolic = {id(values): values for *_, values in self._entries if tf.is_tensor(values)}
        scalars = [values for values in symbolic.values() if values.shape.rank == 0]
        vectors = [values for values in symbolic.values() if values.shape.rank != 0]
        starts, width = {}, 1
        for values in scalars + vectors:
            starts[id(values)] = width
            width += values.shape.num_elements()
        fields = [
            RowField(series, columns, starts[id(values)])
            if id(values) in starts
            else RowField(series, columns, None, tuple(np.ravel(values).tolist()))
            for series, columns, values in self._entries
        ]
        row = tf.concat([tf.stack([tag, *scalars]), *vectors, tf.reshape(tag, [1])], 0)
        return RowLayout(tuple(fields), width + 1), row


def _width(series: str, columns: Columns) -> int:
    return 1 if columns is None else len(columns) * (histograms.WIDTH if series in histograms.SERIES else 1)


NONE = "none"  # Not a series: marks the columns whose gradient is None.
