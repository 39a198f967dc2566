"""Decides whether a first row that holds numbers is a header or an example."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from gradviz.core.cells import is_missing, is_number, meanings, quote
from gradviz.core.errors import InputError
from gradviz.tables.grid import Row

_SAMPLE_CELLS = 50
_MANY_ROWS = 10  # They show a column's range, and its classes.
_SPANS_BEYOND_FEW_ROWS = 20  # A few rows may by chance lie close together.


def is_header(row: Row, below: Sequence[list[str]], numeric: Sequence[int]) -> bool:
    """pandas names columns 0, 1, 2, and people name them by year or wavelength.

    `numeric` are the places of the columns that hold numbers in the rows below.
    """
    numbers, is_far = _compare_numbers(row.cells, below, numeric)
    steps = [second - first for first, second in itertools.pairwise(numbers)]
    is_scale = len(steps) > 1 and (min(steps) > 0 or max(steps) < 0)
    is_long = len(below) >= _MANY_ROWS
    if (is_scale and is_far and is_long) or _numbers_the_columns(row, below, numeric):
        return True
    others = [cells for cells in below if cells != row.cells]  # A header may come again.
    words = {place: cell for place, cell in enumerate(row.cells) if not (is_number(cell) or is_missing(cell))}
    counts = {
        place: Counter(cells[place].casefold() for cells in others if place < len(cells)) for place in words
    }
    if not others or any(counts[place][word.casefold()] for place, word in words.items()):
        return False
    if words and is_far and (is_scale or len(steps) == 1):
        return True
    # Above labels that come again, or above numbers, a word of its own looks like a name.
    odd = [place for place in words if place in numeric or 2 * len(counts[place]) <= len(others)]
    if odd and is_scale and all(math.isclose(step, steps[0]) for step in steps) and is_long:
        return True
    is_round = all(number.is_integer() for number in numbers)
    for place in odd:
        is_only_one = is_long and min(counts[place].values(), default=1) > 1
        if place in numeric or is_scale or is_far or (is_round and is_only_one):
            raise _two_meanings(row, f"holds numbers, but also {quote(words[place])}, as no other row does")
    if is_scale and is_far:
        raise _two_meanings(row, "holds numbers in order, far from those below")
    return False


def _two_meanings(row: Row, reason: str) -> InputError:
    return InputError(
        f"row {row.number} {reason}, so it may be a header or data. Pass --header yes or --header no."
    )


def _compare_numbers(
    cells: Sequence[str], below: Sequence[list[str]], numeric: Sequence[int]
) -> tuple[list[float], bool]:
    """Return the row's numbers, and whether most lie far from all that their columns hold."""

    def values(texts: Sequence[str]) -> list[float]:
        return [min(found.values(), key=abs) for found in map(meanings, texts) if found]

    numbers, far = [], 0
    for place in [place for place in numeric if place < len(cells)][:_SAMPLE_CELLS]:
        column = values([row[place] for row in below if place < len(row)])
        if len(column) > 1 and (number := values([cells[place]])):
            numbers += number
            low, high = min(column), max(column)
            if len(column) >= _MANY_ROWS:
                margin = high - low
            else:
                margin = _SPANS_BEYOND_FEW_ROWS * max(high - low, abs(low), abs(high))
            far += not low - margin <= number[0] <= high + margin
    return numbers, far > 0.75 * len(numbers)


def _numbers_the_columns(row: Row, below: Sequence[list[str]], numeric: Sequence[int]) -> bool:
    numbers = [cell for cell in row.cells if is_number(cell)]
    if not (below and _counts_up(numbers)) or _counts_up([cell for cell in below[0] if is_number(cell)]):
        return False
    cells = [row.cells[place] for place in numeric if place < len(row.cells)]
    if any(not is_number(cell) and not is_missing(cell) for cell in cells):
        return numbers[0] == "0" or len(numbers) > 2
    if numbers[0] != "0" or len(numbers) < 3:
        return False
    if all(cell.lstrip("-").isdigit() for cells in below for cell in cells if is_number(cell)):
        raise _two_meanings(row, "counts 0, 1, 2")
    return True


def _counts_up(cells: Sequence[str]) -> bool:
    whole = [int(cell) for cell in cells if cell.isdigit()]
    return len(cells) > 1 and bool(whole) and whole == list(range(whole[0], whole[0] + len(cells)))
