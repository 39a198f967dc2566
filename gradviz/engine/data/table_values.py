"""Takes numbers, text and labels from a table's columns, or says which cell is in the way."""

from __future__ import annotations

import operator
import unicodedata
from collections.abc import Sequence

import numpy as np

from gradviz.core import limits
from gradviz.core.cells import is_missing, is_number, meanings, quote
from gradviz.core.errors import InputError
from gradviz.core.statistics import Array
from gradviz.core.table import Column, Table

_ANSWERS = {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}


def is_text(column: Column) -> bool:
    return bool(np.isnan(column.numbers).all()) and not any(map(is_number, column.cells()))


def is_yes_or_no(column: Column) -> bool:
    if not np.isnan(column.numbers).all():
        return False
    words = {cell.lower() for cell in set(column.cells()) if not is_missing(cell)}
    return bool(words) and words <= _ANSWERS.keys()


class TableValues:
    """Its messages go on from "Cannot read the table: "."""

    def __init__(self, table: Table) -> None:
        self._all_row_numbers = table.row_numbers
        self._kept = np.arange(len(table.row_numbers))

    @property
    def row_numbers(self) -> Array:
        return self._all_row_numbers[self._kept]

    def skip_missing(self, columns: Sequence[Column], as_text: Sequence[Column]) -> Array:
        """Leave out the rows that lack a value, and return their numbers. As text, 'NA' is a value."""
        gaps = {
            column: np.array([*map(operator.not_ if column in as_text else is_missing, column.cells())])
            for column in columns
            if np.isnan(column.numbers).any()
        }
        lacks = np.any([np.zeros(len(self._all_row_numbers), bool), *gaps.values()], axis=0)
        if lacks.all():
            emptiest = max(gaps, key=lambda column: gaps[column].sum())
            raise InputError(f"every row lacks a value. Leave out {quote(emptiest.title)} with --drop.")
        self._kept = np.flatnonzero(~lacks)
        return self._all_row_numbers[lacks]

    def numbers(self, column: Column) -> Array:
        numbers = column.numbers[self._kept].astype(np.float64)
        if is_yes_or_no(column):
            numbers = np.array([_ANSWERS.get(cell.lower(), np.nan) for cell in self._cells(column)])
        if np.isnan(numbers).any():
            raise self._refusal(column, int(np.isnan(numbers).argmax()))
        return numbers

    def text(self, column: Column) -> Array:
        cells = self._cells(column)
        size = 4 * len(cells) * max(map(len, cells))
        limits.check(size, limits.TEXT_BYTES, f"the column {quote(column.title)} would take", "bytes")
        if "" in cells:
            raise self._refusal(column, cells.index(""))
        return np.array(cells)

    def labels(self, column: Column) -> Array:
        """Return numbers or text. A word among numbers is a mistake, not a class."""
        cells = self._cells(column)
        for index, cell in enumerate(cells):
            if is_missing(cell):
                raise self._refusal(column, index)
        if 2 * sum(map(is_number, cells)) >= len(cells):
            return self.numbers(column)
        return np.array([unicodedata.normalize("NFC", " ".join(cell.split())) for cell in self.text(column)])

    def _cells(self, column: Column) -> list[str]:
        cells = column.cells()
        return [cells[index] for index in self._kept.tolist()]

    def _refusal(self, column: Column, index: int) -> InputError:
        cell = self._cells(column)[index]
        name = f" ({quote(column.name)})" if column.name else ""
        where = f"row {self.row_numbers[index]}, column {column.number}{name}"
        if is_missing(cell):
            state = f"holds {quote(cell)}, a missing value" if cell else "is empty"
            return InputError(f"{where} {state}. Fill it in, or pass --skip-missing to leave such rows out.")
        if not (values := meanings(cell)):
            hint = " Leave the column out with --drop, or name it with --target if it is the label."
            return InputError(f"{where} holds {quote(cell)}, which is not a number.{hint * is_text(column)}")
        low, high = sorted(values.values(), key=abs)
        return InputError(
            f"{where} holds {quote(cell)}, which may mean {low:g} or {high:.0f}. "
            "Save the numbers without thousands separators, or with a fourth decimal."
        )
