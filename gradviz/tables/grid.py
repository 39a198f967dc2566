"""What each kind of file is read into: rows of cells, before anything is known of titles or a header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple


class StoredNumber(str):
    """A cell that the file holds as a number. Its point is a decimal point, whatever other cells show."""

    __slots__ = ()


class Row(NamedTuple):
    number: int  # Its first line in the file, from 1.
    cells: list[str]  # Without empty cells at the end.


@dataclass
class Grid:
    rows: list[Row]  # Without blank ones.
    details: dict[str, str]
    notes: list[str] = field(default_factory=list)
    separator: str | None = None
    guessed_encoding: str | None = None
    sheet_note: str = ""  # Which one was taken, if there are others.


def as_cell(value: object) -> str:
    """Spell a value of a workbook or a Parquet file."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return StoredNumber(str(value).removesuffix(".0"))
    return "" if value is None else str(value).strip()


def make_row(number: int, cells: list[str]) -> Row:
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells)


def usual_width(rows: Sequence[Row]) -> int:
    """Titles and notes may outnumber the rows of a short table, but they hold fewer cells."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] * min(width, 8), width))
