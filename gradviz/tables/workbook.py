"""Reads one sheet of a workbook. A formula gives the value that was saved with it."""

from __future__ import annotations

import zipfile
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gradviz.core import limits
from gradviz.core.cells import quote
from gradviz.core.errors import InputError
from gradviz.core.failures import describe_failure
from gradviz.core.formatting import format_names
from gradviz.tables.grid import Grid, as_cell, make_row


def read_workbook(path: Path, wanted: str | None) -> Grid:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_unpacked_table(sum(member.file_size for member in archive.infolist()))
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, others = _choose_sheet(book, wanted)
    except PasswordError:
        raise InputError("it is locked with a password. Save a copy without one.") from None
    except CalamineError as error:
        raise InputError(f"it is no whole workbook, or too large ({describe_failure(error)}).") from None
    last_row, last_column = sheet.end or (0, 0)
    limits.check_cells((last_row + 1) * (last_column + 1))
    values = enumerate(sheet.to_python(skip_empty_area=False), 1)
    rows = (make_row(number, list(map(as_cell, row))) for number, row in values)
    grid = Grid([row for row in rows if row.cells], {"Sheet": sheet.name})
    if others:
        grid.sheet_note = (
            f"Reading the sheet {quote(sheet.name)}. --sheet takes another: {_list_sheets(others)}."
        )
        grid.notes.append(grid.sheet_note)
    return grid


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> tuple[CalamineSheet, list[str]]:
    """Return the sheet, and the later ones if the user did not choose."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for sheet in sheets:
            if sheet.name.strip().casefold() == wanted.strip().casefold():
                return book.get_sheet_by_name(sheet.name), []
        names = _list_sheets([sheet.name for sheet in sheets])
        raise InputError(f"it has no sheet {quote(wanted)}. It has {names}.")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    for place, name in enumerate(visible):
        if (found := book.get_sheet_by_name(name)).end is not None:
            return found, visible[place + 1 :]
    raise InputError("it is empty.")


def _list_sheets(names: list[str]) -> str:
    return format_names([quote(name) for name in names], 8)
