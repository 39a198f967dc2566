"""A table of text cells, whose columns are read as numbers or labels on demand."""

from __future__ import annotations

import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names
from gradviz.core.statistics import Array
from gradviz.engine.data import limits
from gradviz.engine.data.cells import COMMA, POINT, is_missing, is_number, marks_shown, meanings, quote
from gradviz.engine.data.decoding import decode
from gradviz.engine.data.layout import SEPARATORS, Row, find_layout, usual_width

_NOT_PLAIN = re.compile(r"[^0-9eE+.,-]")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_CELLS_THAT_SHOW_THE_MARK = 20_000


class Table:
    """Its messages go on from "Cannot read the table: "."""

    def __init__(self, data: bytes, expected: str = "") -> None:
        text, encoding = decode(data, expected)
        self._separator, titles, header, rows = find_layout(text)
        names = list(header.cells) if header else []
        width = len(names) or usual_width(rows)
        limits.check(width * len(rows), limits.TABLE_CELLS, "it has", "cells")
        self._has_header = header is not None
        self._names = list(names) or [""] * width
        self._names[0] = self._names[0].removeprefix("# ")  # As np.savetxt writes a header.
        self.row_numbers = [row.number for row in rows]
        self._columns = list(zip(*(_padded(row, width) for row in rows), strict=True))
        self.places = [place for place in range(width) if any(self._columns[place])]
        self.details = {
            "Encoding": encoding.upper(),
            "Separator": SEPARATORS.get(self._separator, self._separator),
            "Decimal mark": {POINT: "point", COMMA: "comma", None: "by column"}[self._usual_mark],
            "Header": f"row {header.number}" if header else "none",
        }
        self.notes: list[str] = []
        if not encoding.startswith("utf"):
            self.notes.append(f"The table is not Unicode: reading it as {encoding.upper()}.")
        if empty := [place for place in range(width) if self._names[place] and not any(self._columns[place])]:
            self.notes.append(f"Empty, and not used: {self.list_names(empty)}.")
        if titles:
            count = format_count(len(titles), "row")
            self.notes.append(f"Skipped {count} above the table, starting with {quote(titles[0].cells[0])}.")
        if header and any(map(is_number, names)):
            self.notes.append(f"Row {header.number} is taken as the header, although it holds numbers.")
        if header and len(self.places) > 1 and self._is_index(self.places[0]):
            self.places.pop(0)
            self.notes.append("The first column has no name and only numbers the rows: it is not used.")
        label = self._columns[self.places[0]]
        if _TOTAL.fullmatch(label[-1]) and label.count(label[-1]) == 1:
            raise InputError(f"row {rows[-1].number} holds totals, not an example. Delete it.")

    def name(self, place: int) -> str:
        return self._names[place] or f"column {place + 1}"

    def named(self, name: str) -> int | None:
        """Letter case and spacing count only where they decide between columns."""
        for key in (str.strip, _folded):
            found = [place for place in self.places if key(self._names[place]) == key(name)]
            if len(found) == 1:
                return found[0]
        if found:
            numbers = format_names([str(place + 1) for place in found])
            raise InputError(f"the columns {numbers} share the name {quote(name)}. Rename one.")
        return None

    def find(self, name: str) -> int:
        """Take a name, or a column's number from 1."""
        place = self.named(name)
        if place is None and re.fullmatch(r"\s*[0-9]{1,9}\s*", name) and int(name) - 1 in self.places:
            place = int(name) - 1
        if place is not None:
            return place
        if _folded(name) in map(_folded, filter(None, self._names)):
            raise InputError(f"the column {quote(name)} is empty.")
        if not self._has_header:
            raise InputError(
                f"it has no header, so no column is named {quote(name)}. "
                f"Give --target a number from {self.places[0] + 1} to {self.places[-1] + 1}."
            )
        names = [self.name(one) for one in self.places]
        near = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {quote(near[0])}?" if near else f"It has {self.list_names(self.places)}."
        raise InputError(f"it has no column {quote(name)}. {hint}")

    def list_names(self, places: Sequence[int]) -> str:
        return format_names([quote(self.name(place)) for place in places], 8)

    def head(self, count: int) -> list[list[str]]:
        columns = [(self.name(place), *self._columns[place][:count]) for place in self.places]
        return [list(row) for row in zip(*columns, strict=True)]

    def is_text(self, place: int) -> bool:
        return not any(map(is_number, self._columns[place]))

    def numbers(self, place: int) -> Array:
        cells = self._columns[place]
        joined = "".join(cells)
        if (plain := self._plain_numbers(cells, joined)) is not None:
            return plain
        shown = marks_shown(cells)
        mark = next(iter(shown)) if len(shown) == 1 else None if shown else self._usual_mark
        if mark == POINT and not shown and not self._shown_marks and COMMA in joined:
            mark = None
        return np.array([self._number(place, index, mark) for index in range(len(cells))])

    def text(self, place: int) -> Array:
        cells = self._columns[place]
        size = 4 * len(cells) * max(map(len, cells))
        limits.check(size, limits.TEXT_BYTES, f"the column {quote(self.name(place))} would take", "bytes")
        if "" in cells:
            raise self._missing(place, cells.index(""))
        return np.array(cells)

    def labels(self, place: int) -> Array:
        """Return numbers or text. A word among numbers is a mistake, not a class."""
        cells = self._columns[place]
        for index, cell in enumerate(cells):
            if is_missing(cell):
                raise self._missing(place, index)
        if 2 * sum(map(is_number, cells)) >= len(cells):
            return self.numbers(place)
        return np.array([unicodedata.normalize("NFC", " ".join(cell.split())) for cell in self.text(place)])

    @functools.cached_property
    def _shown_marks(self) -> set[str]:
        rows = max(20, _CELLS_THAT_SHOW_THE_MARK // len(self._columns))
        return marks_shown(cell for column in self._columns for cell in column[:rows])

    @property
    def _usual_mark(self) -> str | None:
        """The decimal mark of a column that does not show its own."""
        if self._shown_marks:
            return next(iter(self._shown_marks)) if len(self._shown_marks) == 1 else None
        return None if self._separator == ";" else POINT  # Semicolons go with decimal commas.

    def _plain_numbers(self, cells: Sequence[str], joined: str) -> Array | None:
        """The quick way, for a column without thousands separators or mistakes."""
        marks = {mark for mark in (POINT, COMMA) if mark in joined}
        if _NOT_PLAIN.search(joined) or not marks <= {self._usual_mark}:
            return None
        try:
            values = np.array([cell.replace(COMMA, POINT) for cell in cells], np.float64)
        except ValueError:
            return None
        return values if np.isfinite(values).all() else None

    def _number(self, place: int, index: int, mark: str | None) -> float:
        cell = self._columns[place][index]
        values = meanings(cell)
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        if is_missing(cell):
            raise self._missing(place, index)
        if not values:
            hint = " If this column is the label, name it with --target." * self.is_text(place)
            raise InputError(f"{self._where(place, index)} holds {quote(cell)}, which is not a number.{hint}")
        if mark is None:
            low, high = sorted(values.values(), key=abs)
            raise InputError(
                f"{self._where(place, index)} holds {quote(cell)}, which may mean {low:g} or {high:.0f}. "
                "Save the numbers without thousands separators, or with a fourth decimal."
            )
        return values[mark]

    def _missing(self, place: int, index: int) -> InputError:
        cell = self._columns[place][index]
        state = f"holds {quote(cell)}, a missing value" if cell else "is empty"
        return InputError(f"{self._where(place, index)} {state}. Fill it in, or delete the row.")

    def _where(self, place: int, index: int) -> str:
        name = f" ({quote(self._names[place])})" if self._names[place] else ""
        return f"row {self.row_numbers[index]}, column {place + 1}{name}"

    def _is_index(self, place: int) -> bool:
        """As pandas and R write one."""
        cells = self._columns[place]
        unnamed = self._names[place] in ("", "Unnamed: 0")
        return unnamed and all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _padded(row: Row, width: int) -> list[str]:
    if len(row.cells) > width:
        raise InputError(
            f"row {row.number} has a cell in column {len(row.cells)}, but the table has "
            f"{format_count(width, 'column')}. Name every column, and quote a cell that holds the separator."
        )
    return row.cells + [""] * (width - len(row.cells))


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
