"""Reads a table that is saved as text, with a separator between its cells."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator

import chardet

from gradviz.core import limits
from gradviz.core.cells import is_number
from gradviz.core.errors import InputError
from gradviz.tables.grid import Grid, Row, make_row, usual_width

# A tie goes to the earlier one, since a comma may also be a decimal mark.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "spaces"}
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 2**21
_SAMPLE_CELLS = 50
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n])"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\x1a]")
_SPACE_AFTER_QUOTE = r'(?<="){space}+(?={separator}|$)'


def read_delimited(data: bytes, given_encoding: str | None) -> Grid:
    encoding = (
        given_encoding
        or chardet.detect(
            data,
            # Among all encodings, a few accents often pass for those of DOS, and a lone é for Thai.
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            exclude_encodings=("cp874", "tis-620"),
            max_bytes=len(data) + 1,
            compat_names=False,
        )["encoding"]
    )
    if encoding is None:
        raise InputError("it holds binary data. If it is text, name its encoding with --encoding.")
    try:
        text = _INVISIBLE.sub("", data.decode(encoding))
    except UnicodeError as error:
        raise InputError(f"it is not valid {encoding.upper()} ({error}). --encoding sets another.") from None
    separator, text = _find_separator(text)
    breaks = max(text.count("\n"), text.count("\r"))
    between = sum(1 for _ in re.finditer(" +", text)) if separator == " " else text.count(separator)
    limits.check_cells(between + breaks)
    details = {"Encoding": encoding.upper(), "Separator": _SEPARATORS.get(separator, separator)}
    grid = Grid(list(_split(text, separator, strict=True)), details, separator=separator)
    if not (given_encoding or encoding.startswith(("utf", "ascii"))):
        grid.guessed_encoding = encoding.upper()
        grid.notes.append(
            f"The table is not Unicode: reading it as {encoding.upper()}. --encoding sets another."
        )
    return grid


def _find_separator(text: str) -> tuple[str, str]:
    """Return it, and the text without Excel's line that names it."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1], text[hint.end() :]
    return max(_SEPARATORS, key=lambda separator: _score(text[:_SAMPLE_CHARACTERS], separator)), text


def _score(text: str, separator: str) -> float:
    """The right separator cuts rows to one width, and leaves numbers whole.

    The sniffers of `csv`, CleverCSV and DuckDB are misled by titles and by decimal commas.
    """
    rows = list(itertools.islice(_split(text, separator, strict=False), _SAMPLE_ROWS))
    width = usual_width(rows) if rows else 0
    if width < 2:
        return 0.0
    full = [row.cells[:_SAMPLE_CELLS] for row in rows if len(row.cells) == width]
    cells = [cell for row in full for cell in row if cell]
    return len(full) / len(rows) * (0.1 + sum(map(is_number, cells)) / max(1, len(cells)))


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
            if (row := make_row(number, [cell.strip() for cell in record])).cells:
                yield row
            number = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        if strict:
            raise InputError(f"row {number} has a stray quote or an overlong cell ({error}).") from None
