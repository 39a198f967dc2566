"""Reads a table's cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import functools
import math
import re

POINT, COMMA = ".", ","
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "?", "-", "–", "—", "--", ".", "<na>", "\\n"))
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # A spreadsheet's errors.
_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN_SIGNS = str.maketrans({"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"})
_PLAIN_SIGNS |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # Full-width forms.
_ACCOUNTING = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")  # Both are negative.
_LONGEST_NUMBER = 400


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group} '])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?"
    return re.compile(rf"[+-]?(?:{grouped}|(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?)", re.ASCII)


_GRAMMARS = {POINT: _grammar(POINT, COMMA), COMMA: _grammar(COMMA, POINT)}


@functools.lru_cache(maxsize=2**14)
def meanings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that allows it: `1,234` has two."""
    if len(cell) > _LONGEST_NUMBER:
        return {}
    if cell.lower() in _TRUTH:
        return dict.fromkeys(_GRAMMARS, _TRUTH[cell.lower()])
    cell = cell.translate(_PLAIN_SIGNS)
    if negative := _ACCOUNTING.fullmatch(cell):
        cell = f"-{negative[1] or negative[2]}"
    values = {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(mark, "."))
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(cell)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def is_number(cell: str) -> bool:
    return bool(meanings(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def quote(cell: str) -> str:
    shown = " ".join(cell.split())
    return f"'{shown}'" if len(shown) <= 40 else f"'{shown[:40]}…'"
