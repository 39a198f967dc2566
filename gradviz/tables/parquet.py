"""Reads a Parquet file, which knows its columns' names and types."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gradviz.core import limits
from gradviz.core.cells import POINT
from gradviz.core.data_preview import PREVIEW_ROWS
from gradviz.core.errors import InputError
from gradviz.core.table import Column
from gradviz.tables.cell_columns import make_column
from gradviz.tables.grid import as_cell

_ROWS_AT_ONCE = 4096
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def read_parquet(path: Path) -> list[Column]:
    table = _load(path)
    if not table.num_rows:
        raise InputError("it has no rows of data.")
    # pandas stores an index last, where the target is expected. It shows it, and writes it to CSV, first.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    pairs = sorted(zip(table.column_names, table.columns, strict=True), key=lambda pair: pair[0] not in index)
    return [
        _column(number, "" if _UNNAMED_INDEX.fullmatch(name) else name.strip(), values)
        for number, (name, values) in enumerate(pairs, 1)
    ]


def _load(path: Path) -> pa.Table:
    with path.open("rb") as stream, ParquetFile(stream) as file:
        metadata = file.metadata
        limits.check_columns(metadata.num_columns)
        limits.check_cells(metadata.num_rows * metadata.num_columns)
        # Not by column: asked for a damaged column's metadata, Arrow aborts the process.
        groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
        limits.check_unpacked_table(sum(group.total_byte_size for group in groups))
        batches, size = [], 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            size += batch.nbytes  # A text that many rows share is stored once, so the file cannot tell.
            limits.check_unpacked_table(size)
            batches.append(batch)
        return pa.Table.from_batches(batches, file.schema_arrow)


def _column(number: int, name: str, values: pa.ChunkedArray) -> Column:
    is_numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if is_numeric and not values.null_count and np.isfinite(numbers := values.to_numpy()).all():
        return Column(number, name, numbers, None, tuple(map(str, numbers[:PREVIEW_ROWS])))
    if pa.types.is_temporal(values.type):  # Python's own types cannot hold nanoseconds.
        values = values.cast(pa.string())
    return make_column(number, name, list(map(as_cell, values.to_pylist())), POINT, is_shown=False)
