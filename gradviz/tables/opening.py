"""The one way in: reads the table that the options name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gradviz.core import limits
from gradviz.core.cells import COMMA, POINT, is_number, quote
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_count
from gradviz.core.options import HeaderChoice, TrainOptions
from gradviz.core.table import Column, Table, list_titles
from gradviz.tables.cell_columns import find_usual_mark, make_column
from gradviz.tables.delimited import read_delimited
from gradviz.tables.grid import Grid, Row, usual_width
from gradviz.tables.layout import find_layout
from gradviz.tables.workbook import read_workbook

_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def read_table(options: TrainOptions) -> Table:
    path = Path(options.data or "")
    with as_input_error(f"Cannot read the table {path}"):
        try:
            return _read(path, options)
        except InputError as error:
            raise InputError(f"Cannot read the table {path}: {error}") from None


def _read(path: Path, options: TrainOptions) -> Table:
    """A file is told by its content: programs save text as .xls, and people rename workbooks to .csv."""
    limits.check(path.stat().st_size, limits.TABLE_BYTES, "it has", "bytes", "Save it as .npy.")
    with path.open("rb") as file:
        start = file.read(4)
    if start == _PARQUET_START:
        from gradviz.tables.parquet import read_parquet  # Arrow is slow to load, and large.

        columns = read_parquet(path)
        return _tidy(columns, range(1, len(columns[0].numbers) + 1), Grid([], {"Format": "Parquet"}), True)
    if start in _WORKBOOK_STARTS:
        grid = read_workbook(path, options.sheet)
        try:
            return _from_grid(grid, options.header)
        except InputError as error:
            raise InputError(f"{error} {grid.sheet_note}".strip()) from None
    return _from_grid(read_delimited(path.read_bytes(), options.encoding), options.header)


def _from_grid(grid: Grid, choice: HeaderChoice) -> Table:
    titles, header, rows = find_layout(grid.rows, choice)
    names = list(header.cells) if header else [""] * usual_width(rows)
    names[0] = names[0].removeprefix("# ")  # As np.savetxt writes a header.
    limits.check_cells(len(names) * len(rows))
    cells = list(zip(*(_padded(row, len(names)) for row in rows), strict=True))
    mark, is_shown = find_usual_mark(cells, grid.separator)
    if grid.separator:
        grid.details["Decimal mark"] = {POINT: "point", COMMA: "comma", None: "by column"}[mark]
    grid.details["Header"] = f"row {header.number}" if header else "none"
    if titles:
        first = quote(next(filter(None, titles[0].cells)))
        grid.notes.append(
            f"Skipped {format_count(len(titles), 'row')} above the table, starting with {first}."
        )
    if choice == "auto" and not header:
        grid.notes.append(
            f"The table seems to have no header, so row {rows[0].number} is an example. "
            "If it names the columns, pass --header yes."
        )
    if choice == "auto" and header and any(map(is_number, names)):
        grid.notes.append(
            f"Row {header.number} is taken as the header, although it holds numbers. "
            "If it is an example, pass --header no."
        )
    columns = [
        make_column(place + 1, str(name), cells[place], mark, is_shown) for place, name in enumerate(names)
    ]
    return _tidy(columns, [row.number for row in rows], grid, header is not None)


def _tidy(columns: Sequence[Column], row_numbers: Sequence[int], grid: Grid, has_header: bool) -> Table:
    """Set aside the columns that hold no data."""
    empty = [column for column in columns if column.text is not None and not column.text.any()]
    filled = [column for column in columns if column.text is None or column.text.any()]
    if not filled:
        raise InputError("it is empty.")
    if named := [column for column in empty if column.name]:
        grid.notes.append(f"Empty, and not used: {list_titles(named)}.")
    index = [filled.pop(0)] if has_header and len(filled) > 1 and _is_index(filled[0]) else []
    if index:
        grid.notes.append("The first column has no name and only numbers the rows: it is not used.")
    labels = filled[0].cells()
    if _TOTAL.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
        raise InputError(f"row {row_numbers[-1]} holds totals, not an example. Delete it.")
    numbers = np.array(row_numbers, np.int32)
    notes = tuple(grid.notes)
    return Table(
        tuple(filled), (*index, *empty), numbers, grid.details, notes, grid.guessed_encoding, grid.sheet_note
    )


def _is_index(column: Column) -> bool:
    """As pandas and R write one."""
    cells = column.cells()
    return (
        column.name in ("", "Unnamed: 0") and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
    )


def _padded(row: Row, width: int) -> list[str]:
    if len(row.cells) > width:
        raise InputError(
            f"row {row.number} has a cell in column {len(row.cells)}, but the table has "
            f"{format_count(width, 'column')}. Name every column, and quote a cell that holds the separator."
        )
    return row.cells + [""] * (width - len(row.cells))
