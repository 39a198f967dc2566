"""One row for each step and variable."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.progress import Progress
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.chunks import Chunk, chunks, stream_shares

_NUMBERS = (
    series.GRAD_NORM,
    series.APPLIED_NORM,
    series.CLIPPED_FRACTION,
    *series.SAMPLED_SERIES,
    *series.DERIVED_SERIES,
)
STATUS_LABELS = np.array([Status.worst(bits).label for bits in range(256)], object)
ROWS_AT_ONCE = 1 << 15


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(("stream", "step", "variable", "status", *_NUMBERS))
        for stream, share in stream_shares(recording, selection, progress):
            for chunk in chunks(recording, stream, selection, share):
                table.writerows(_rows(chunk))


def _rows(chunk: Chunk) -> Iterator[tuple[object, ...]]:
    status = chunk.cells(series.STATUS)
    numbers = shown_numbers(chunk, status, _NUMBERS)
    names = np.array([as_text(chunk.stream.variables[column].name) for column in chunk.columns], object)
    every_row, every_column = np.nonzero(status)
    for start in range(0, len(every_row), ROWS_AT_ONCE):
        at = rows, columns = every_row[start:][:ROWS_AT_ONCE], every_column[start:][:ROWS_AT_ONCE]
        yield from zip(
            [as_text(chunk.stream.name)] * len(rows),
            (rows + chunk.steps.start).tolist(),
            names[columns].tolist(),
            STATUS_LABELS[status[at]].tolist(),
            *(digits(values[at], shown[at]).tolist() for values, shown in numbers.values()),
            strict=True,
        )


def shown_numbers(chunk: Chunk, status: Array, names: Sequence[str]) -> dict[str, tuple[Array, Array]]:
    """Each series' cells, and which of them to show. In a recording NaN also means "empty"."""
    numbers, exists = {}, (status != Status.NONE) & (status != Status.ABSENT)
    for name in names:
        values = chunk.cells(name)
        values = _to_single_precision(values) if name in series.DERIVED_SERIES else values
        shown = ~np.isnan(values)
        if name == series.GRAD_NORM:
            shown = exists
        elif name == series.APPLIED_NORM:
            shown = (chunk.cells(series.APPLIED) == 1) & (shown | exists)
        elif name == series.CLIPPED_FRACTION:
            values, shown = np.nan_to_num(values), np.ones_like(shown)
        elif name == series.GRAD_RMS:
            shown = exists & (shown | (status == Status.NON_FINITE))
        elif name == series.MAX_ABS:
            shown |= (status == Status.NON_FINITE) & ~np.isnan(chunk.cells(series.ZERO_FRACTION))
        numbers[name] = values, shown
    return numbers


def _to_single_precision(values: Array) -> Array:
    """A quotient is no more exact than its parts. One beyond float32's range stays as it is."""
    limits = np.finfo(np.float32)
    fits = (values >= limits.tiny) & (values <= limits.max)
    return np.where(fits, np.where(fits, values, 0).astype(np.float32), values)


def digits(values: Array, shown: Array) -> Array:
    """The fewest digits that give each stored number back: 0.3, and not float32's 0.30000001192."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    zero, fits = values == 0, narrow == values
    text = np.full(len(values), "", object)
    text[shown & zero] = "0"
    text[shown & fits & ~zero] = narrow[shown & fits & ~zero].astype(str)
    text[shown & ~fits] = values[shown & ~fits].astype(str)
    return text


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    runs = name.startswith(("\t", "\r", "\n")) or name.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{name}" if runs else name
