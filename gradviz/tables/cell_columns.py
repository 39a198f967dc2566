"""Makes columns of cells, and settles what `1,234` and `1.234` mean in each."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from gradviz.core.cells import COMMA, POINT, meanings
from gradviz.core.data_preview import PREVIEW_ROWS
from gradviz.core.errors import InputError
from gradviz.core.statistics import Array
from gradviz.core.table import CELL_BREAK, Column
from gradviz.tables.grid import StoredNumber

_NOT_PLAIN = re.compile(r"[^0-9eE+.,\0-]")
_CELLS_THAT_SHOW_THE_MARK = 20_000


def find_usual_mark(columns: Sequence[Sequence[str]], separator: str | None) -> tuple[str | None, bool]:
    """Return the decimal mark of a column that does not show its own, and whether other cells show it."""
    rows = max(20, _CELLS_THAT_SHOW_THE_MARK // len(columns))
    if shown := _marks_shown(cell for column in columns for cell in column[:rows]):
        return (shown.pop() if len(shown) == 1 else None), True
    return (None if separator == ";" else POINT), False  # Semicolons go with decimal commas.


def make_column(number: int, name: str, cells: Sequence[str], usual: str | None, is_shown: bool) -> Column:
    text = CELL_BREAK.join(cells)
    if text.count(CELL_BREAK) >= len(cells):
        raise InputError(f"column {number} holds binary data, not text.")
    numbers = _plain_numbers(cells, text, usual)
    if numbers is None:
        shown = _marks_shown(cells)
        mark = next(iter(shown)) if len(shown) == 1 else None if shown else usual
        if not (shown or is_shown) and COMMA in text:
            mark = None
        numbers = np.array([_number(cell, mark) for cell in cells])
    packed = np.frombuffer(text.encode(), np.uint8)
    return Column(number, name, _narrowed(numbers), packed, tuple(map(str, cells[:PREVIEW_ROWS])))


def _plain_numbers(cells: Sequence[str], text: str, usual: str | None) -> Array | None:
    """The quick way, for a column without thousands separators or mistakes."""
    if not _NOT_PLAIN.search(text) and {mark for mark in (POINT, COMMA) if mark in text} <= {usual}:
        with contextlib.suppress(ValueError):
            numbers = np.array([cell.replace(COMMA, POINT) for cell in cells], np.float64)
            return numbers if np.isfinite(numbers).all() else None
    return None


def _marks_shown(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cell cannot be read without."""
    typed = (meanings(cell) for cell in cells if not isinstance(cell, StoredNumber))
    return {next(iter(values)) for values in typed if len(values) == 1}


def _number(cell: str, mark: str | None) -> float:
    values = meanings(cell)
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    return values.get(POINT if isinstance(cell, StoredNumber) else mark or "", math.nan)


def _narrowed(numbers: Array) -> Array:
    """The largest tables hold pixels, which cross the pipe in an eighth of the bytes."""
    is_byte = (numbers >= 0) & (numbers <= 255) & (numbers == np.floor(numbers)) & ~np.signbit(numbers)
    return numbers.astype(np.uint8) if is_byte.all() else numbers
