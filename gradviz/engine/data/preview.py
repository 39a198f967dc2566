"""Describes matched data in plain values."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from gradviz.core.data_preview import PREVIEW_COLUMNS, PREVIEW_ROWS, Connection, DataPreview
from gradviz.core.statistics import Array
from gradviz.engine.data.reading import Arrays, Reading
from gradviz.engine.data.targets import TargetMaker
from gradviz.engine.model.ports import Input

_VALUES_IN_A_CELL = 4
_CELL_CHARACTERS = 80


def make_preview(
    reading: Reading,
    examples: int | None,
    inputs: Sequence[tuple[str, Input, Array]],
    makers: Sequence[TargetMaker],
    notes: Sequence[str],
) -> DataPreview:
    connections = [
        Connection("input", port.name, tuple(reading.columns.get(name, [name])), array.shape[1:], port.dtype)
        for name, port, array in inputs
    ]
    for maker in makers:
        array = maker.numbers(reading.arrays)
        names, classes = tuple(maker.names), tuple(maker.classes)
        connections.append(
            Connection("target", maker.output.name, names, array.shape[1:], array.dtype.name, classes)
        )
    titles, *rows = (
        tuple(cell[:_CELL_CHARACTERS] for cell in row[:PREVIEW_COLUMNS])
        for row in reading.head or _head(reading.arrays)
    )
    return DataPreview(
        reading.kind, examples, tuple(connections), titles, tuple(rows), reading.details, tuple(notes)
    )


def _head(arrays: Arrays) -> list[Sequence[str]]:
    columns = [
        [name, *(_cell(example) for example in (array[:PREVIEW_ROWS] if array.ndim else [array]))]
        for name, array in itertools.islice(arrays.items(), PREVIEW_COLUMNS)
    ]
    return list(itertools.zip_longest(*columns, fillvalue=""))


def _cell(example: Array) -> str:
    values = [
        f"{value:.6g}"
        if isinstance(value, float)
        else value.decode(errors="replace")
        if isinstance(value, bytes)
        else str(value)
        for value in example.flat[:_VALUES_IN_A_CELL].tolist()
    ]
    return ", ".join(values + ["…"] * (example.size > _VALUES_IN_A_CELL))
