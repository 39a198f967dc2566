"""One row for each step and variable."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Recording
from gradviz.report.chunks import Chunk, chunks, stream_shares
from gradviz.report.progress import Progress
from gradviz.report.selection import ReportSelection

_NUMBERS = (series.GRAD_NORM, series.APPLIED_NORM, series.CLIPPED_FRACTION, *series.SAMPLED_SERIES)
_LABELS = np.array([Status.worst(bits).label for bits in range(256)], object)
_ROWS_AT_ONCE = 1 << 15


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(("stream", "step", "variable", "status", *_NUMBERS))
        for stream, share in stream_shares(recording, selection, progress):
            for chunk in chunks(recording, stream, selection, share):
                table.writerows(_rows(chunk))


def _rows(chunk: Chunk) -> Iterator[tuple[object, ...]]:
    status = chunk.cells(series.STATUS)
    values = {name: chunk.cells(name) for name in _NUMBERS}
    values[series.CLIPPED_FRACTION] = np.nan_to_num(values[series.CLIPPED_FRACTION])
    # In a recording NaN also means "empty". The flags tell where it is a real value.
    shown = {name: ~np.isnan(cells) for name, cells in values.items()}
    broken, exists = status == Status.NON_FINITE, status != Status.NONE
    shown[series.GRAD_NORM] = exists
    shown[series.APPLIED_NORM] = (chunk.cells(series.APPLIED) == 1) & (shown[series.APPLIED_NORM] | exists)
    shown[series.MAX_ABS] |= broken & shown[series.ZERO_FRACTION]

    names = np.array([_as_text(chunk.stream.variables[column].name) for column in chunk.columns], object)
    every_row, every_column = np.nonzero(status)
    for start in range(0, len(every_row), _ROWS_AT_ONCE):
        at = rows, columns = every_row[start:][:_ROWS_AT_ONCE], every_column[start:][:_ROWS_AT_ONCE]
        yield from zip(
            [_as_text(chunk.stream.name)] * len(rows),
            (rows + chunk.steps.start).tolist(),
            names[columns].tolist(),
            _LABELS[status[at]].tolist(),
            *(_digits(values[name][at], shown[name][at]).tolist() for name in _NUMBERS),
            strict=True,
        )


def _digits(values: Array, shown: Array) -> Array:
    """The fewest digits that give each stored number back: 0.3, and not float32's 0.30000001192."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    zero, fits = values == 0, narrow == values
    text = np.full(len(values), "", object)
    text[shown & zero] = "0"
    text[shown & fits & ~zero] = narrow[shown & fits & ~zero].astype(str)
    text[shown & ~fits] = values[shown & ~fits].astype(str)
    return text


def _as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    runs = name.startswith(("\t", "\r", "\n")) or name.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{name}" if runs else name
