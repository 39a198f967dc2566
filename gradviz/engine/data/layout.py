"""Finds the separator, the header and the rows of a table's text."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gradviz.core.errors import InputError
from gradviz.engine.data import limits
from gradviz.engine.data.cells import is_missing, is_number

# A tie goes to the earlier one, since a comma may also be a decimal mark.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "spaces"}
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**21
_SAMPLE_CELLS = 50
_ROWS_FOR_A_RANGE = 10
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n])"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060]")
_SPACE_AFTER_QUOTE = r'(?<="){space}+(?={separator}|$)'


class Row(NamedTuple):
    number: int  # Its first line in the file, from 1.
    cells: list[str]  # Without empty cells at the end.


class Layout(NamedTuple):
    separator: str
    titles: list[Row]
    header: Row | None
    rows: list[Row]


def find_layout(text: str) -> Layout:
    text = _INVISIBLE.sub("", text)
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = max(SEPARATORS, key=lambda one: _score(text[:_SAMPLE_CHARACTERS], one))
    breaks = max(text.count("\n"), text.count("\r"))
    between = sum(1 for _ in re.finditer(" +", text)) if separator == " " else text.count(separator)
    limits.check(between + breaks, limits.TABLE_CELLS, "it has", "cells", "Save it as .npy.")
    rows = list(_split(text, separator, strict=True))
    if not rows:
        raise InputError("it is empty.")
    limits.check(max(len(row.cells) for row in rows), limits.TABLE_COLUMNS, "it has", "columns")
    start, has_header = _find_start(rows[:_SAMPLE_ROWS])
    header = rows[start] if has_header else None
    body = [row for row in rows[start + has_header :] if header is None or row.cells != header.cells]
    if not body:
        raise InputError("it has no rows of data below its header.")
    return Layout(separator, rows[:start], header, body)


def _split(text: str, separator: str, strict: bool) -> Iterator[Row]:
    if '"' in text and separator != " ":
        pattern = _SPACE_AFTER_QUOTE.format(space="[ \xa0]", separator=re.escape(separator) + r"|\r")
        text = re.sub(pattern, "", text, flags=re.MULTILINE)
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (line.strip() for line in lines)
    number = 1
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(number, cells)
            number = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        if strict:
            raise InputError(f"row {number} has a stray quote or an overlong cell ({error}).") from None


def _score(text: str, separator: str) -> float:
    """The right separator cuts rows to one width, and leaves numbers whole."""
    rows = list(itertools.islice(_split(text, separator, strict=False), _SAMPLE_ROWS))
    width = usual_width(rows) if rows else 0
    if width < 2:
        return 0.0
    full = [row.cells[:_SAMPLE_CELLS] for row in rows if len(row.cells) == width]
    cells = [cell for row in full for cell in row if cell]
    return len(full) / len(rows) * (0.1 + sum(map(is_number, cells)) / max(1, len(cells)))


def usual_width(rows: Sequence[Row]) -> int:
    """Titles and notes may outnumber the rows of a short table, but they hold fewer cells."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width] * min(width, 8), width))


def _find_start(rows: Sequence[Row]) -> tuple[int, bool]:
    """Return the place of the table's first row, and whether that is a header."""
    width = usual_width(rows)
    full = [row.cells for row in rows if len(row.cells) == width]
    later = full[len(full) // 2 :][-20:]
    used = [place for place in range(width) if any(cells[place] for cells in later)]
    numeric = [place for place in used if 2 * sum(is_number(cells[place]) for cells in later) >= len(later)]
    if not numeric:  # Only a label that comes again shows that the first row is data.
        start = next(place for place, row in enumerate(rows) if len(row.cells) == width)
        return start, all(cells[-1] != full[0][-1] or cells == full[0] for cells in full[1:])

    def count_numbers(row: Row) -> int:
        return sum(is_number(row.cells[place]) for place in numeric if place < len(row.cells))

    def count_words(row: Row) -> int:
        return sum(not is_missing(cell) for cell in row.cells)

    def is_data(row: Row) -> bool:
        return 2 * count_numbers(row) > len(numeric) or (count_numbers(row) > 0 and len(row.cells) >= width)

    first = next((place for place, row in enumerate(rows) if is_data(row)), 0)
    wordy = [
        place
        for place, row in enumerate(rows[:first])
        if not count_numbers(row) and 2 * count_words(row) > len(used)
    ]
    if wordy:
        # Of two alike the first is the header, unless a blank line sets it apart as a title.
        def rank(place: int) -> tuple[int, bool]:
            return min(len(rows[place].cells), width), rows[place + 1].number == rows[place].number + 1

        return max(wordy, key=rank), True
    # Without a header, whatever might be a damaged row of data stays, and is reported.
    start = next(
        place
        for place, row in enumerate(rows)
        if place == first or is_number(row.cells[0]) or is_missing(row.cells[0]) or len(row.cells) >= width
    )
    return start, _names_are_numbers(rows[start], [row.cells for row in rows[start + 1 :]], numeric)


def _names_are_numbers(row: Row, below: Sequence[list[str]], numeric: Sequence[int]) -> bool:
    """pandas names columns 0, 1, 2, and people name them by year or wavelength."""
    if _is_a_scale(row.cells, below, numeric):
        return True
    numbers = [cell for cell in row.cells if is_number(cell)]
    if not (below and _counts_up(numbers)) or _counts_up([cell for cell in below[0] if is_number(cell)]):
        return False
    cells = [row.cells[place] for place in numeric if place < len(row.cells)]
    if any(not is_number(cell) and not is_missing(cell) for cell in cells):
        return numbers[0] == "0" or len(numbers) > 2
    if numbers[0] != "0" or len(numbers) < 3:
        return False
    if all(cell.lstrip("-").isdigit() for cells in below for cell in cells if is_number(cell)):
        raise InputError(
            f"row {row.number} counts 0, 1, 2, so it may be a header or data. Give the columns names."
        )
    return True


def _is_a_scale(cells: Sequence[str], below: Sequence[list[str]], numeric: Sequence[int]) -> bool:
    """Whether the numbers rise or fall along the row, and most lie far from all that their columns hold."""

    def values(texts: Iterable[str]) -> list[float]:
        return [float(text.replace(",", ".")) for text in texts if _PLAIN_NUMBER.fullmatch(text)]

    names, far = [], 0
    for place in [one for one in numeric if one < len(cells)][:_SAMPLE_CELLS]:
        column = values(row[place] for row in below if place < len(row))
        if len(column) >= _ROWS_FOR_A_RANGE and (name := values([cells[place]])):
            names += name
            low, high = min(column), max(column)
            far += not 2 * low - high <= name[0] <= 2 * high - low
    steps = [second - first for first, second in itertools.pairwise(names)]
    return len(steps) > 1 and (min(steps) > 0 or max(steps) < 0) and far > 0.75 * len(names)


def _counts_up(cells: Sequence[str]) -> bool:
    whole = [int(cell) for cell in cells if cell.isdigit()]
    return len(cells) > 1 and bool(whole) and whole == list(range(whole[0], whole[0] + len(cells)))
