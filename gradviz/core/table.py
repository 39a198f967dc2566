"""A table as the app hands it to the engine: its columns, not yet matched to a model."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from gradviz.core.cells import quote
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array

CELL_BREAK = "\0"


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # Its place in the file, from 1.
    name: str  # Empty if it has none.
    numbers: Array  # NaN where a cell is no number, or has two meanings.
    text: Array | None  # The cells in UTF-8, with `CELL_BREAK` between them. None if the file stores numbers.
    head: tuple[str, ...]  # The first cells.

    @property
    def title(self) -> str:
        return self.name or f"column {self.number}"

    def cells(self) -> list[str]:
        if self.text is None:
            return [str(number) for number in self.numbers]
        return self.text.tobytes().decode().split(CELL_BREAK)


@dataclass(frozen=True, eq=False)
class Table:
    """Its messages go on from "Cannot read the table: "."""

    columns: tuple[Column, ...]  # Those that hold data.
    unused: tuple[Column, ...]  # Empty ones, and an index.
    row_numbers: Array  # Each example's row in the file, from 1.
    details: dict[str, str]  # How it was read.
    notes: tuple[str, ...]
    guessed_encoding: str | None  # Of a text that is not Unicode, whose names may therefore be misspelled.
    sheet_note: str  # Which sheet was taken, if there are others. A wrong one explains any error.

    def head(self) -> list[tuple[str, ...]]:
        """The titles, and then the first rows."""
        return list(zip(*((column.title, *column.head) for column in self.columns), strict=True))

    def named(self, name: str) -> Column | None:
        return _named(self.columns, name)

    def find(self, names: str) -> list[Column]:
        """Take a name or a column's number from 1, or several with commas between them."""
        every = (*self.columns, *self.unused)
        parts = [names] if self.named(names) or _named(every, names) else names.split(",")
        return list(dict.fromkeys(self.named(part) or self._find_one(every, part) for part in parts))

    def _find_one(self, every: tuple[Column, ...], name: str) -> Column:
        numbered = (column for column in every if str(column.number) == name.strip())
        if found := _named(every, name) or next(numbered, None):
            return found
        if not any(column.name for column in every):
            raise InputError(
                f"it has no header, so no column is named {quote(name)}. Give a number from "
                f"{self.columns[0].number} to {self.columns[-1].number}, or pass --header yes."
            )
        near = difflib.get_close_matches(name, [column.title for column in self.columns], 1)
        hint = f"Did you mean {quote(near[0])}?" if near else f"It has {list_titles(self.columns)}."
        if self.guessed_encoding:
            hint += f" Its encoding was guessed as {self.guessed_encoding}: --encoding sets another."
        raise InputError(f"it has no column {quote(name)}. {hint}")


def list_titles(columns: Iterable[Column]) -> str:
    return format_names([quote(column.title) for column in columns], 8)


def _named(columns: tuple[Column, ...], name: str) -> Column | None:
    """Letter case and spacing count only where they decide between columns."""
    for key in (str.strip, _folded):
        found = [column for column in columns if column.name and key(column.name) == key(name)]
        if len(found) == 1:
            return found[0]
    if found:
        numbers = format_names([str(column.number) for column in found])
        raise InputError(f"the columns {numbers} share the name {quote(name)}. Give a number instead.")
    return None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
