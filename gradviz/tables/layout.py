"""Tells a table's titles, its header and its rows of data apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gradviz.core import limits
from gradviz.core.cells import is_missing, is_number
from gradviz.core.errors import InputError
from gradviz.core.options import HeaderChoice
from gradviz.tables.first_row import is_header
from gradviz.tables.grid import Row, usual_width

_SAMPLE_ROWS = 200


class Layout(NamedTuple):
    titles: list[Row]
    header: Row | None
    rows: list[Row]


def find_layout(rows: list[Row], choice: HeaderChoice) -> Layout:
    if not rows:
        raise InputError("it is empty.")
    limits.check_columns(max(len(row.cells) for row in rows))
    start, seems_header = _find_start(rows[:_SAMPLE_ROWS], is_open=choice == "auto")
    has_header = seems_header if choice == "auto" else choice == "yes"
    header = rows[start] if has_header else None
    body = [row for row in rows[start + has_header :] if header is None or row.cells != header.cells]
    if not body:
        raise InputError("it has no rows of data below its header.")
    return Layout(rows[:start], header, body)


def _find_start(rows: Sequence[Row], is_open: bool) -> tuple[int, bool]:
    """Return the place of the table's first row, and whether that is a header, if the user left it open."""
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
    return start, is_open and is_header(rows[start], [row.cells for row in rows[start + 1 :]], numeric)
