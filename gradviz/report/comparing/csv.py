"""One row for each shared step and variable, with both runs side by side."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.pairing import Pair
from gradviz.core import statistics as series
from gradviz.core.progress import Progress, shares
from gradviz.core.statistics import Status
from gradviz.report.chunks import Chunk
from gradviz.report.csv import ROWS_AT_ONCE, STATUS_LABELS, as_text, digits, shown_numbers

_NUMBERS = (series.GRAD_NORM, series.APPLIED_NORM)


def write(comparison: Comparison, path: Path, progress: Progress) -> None:
    pairs = [stream.pair for stream in comparison.streams if stream.ranking]
    sizes = [len(pair.shared_steps) * len(pair.names) for pair in pairs]
    paired = [f"{name}_{side}" for name in ("step", series.STATUS, *_NUMBERS) for side in "ab"]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(("stream", "step", "variable", *paired))
        for pair, share in zip(pairs, shares(progress, sizes), strict=True):
            steps = pair.shared_steps
            for piece in pair.pieces(steps):
                table.writerows(_rows(pair, piece))
                share((piece.stop - steps.start) / len(steps))


def _rows(pair: Pair, steps: range) -> Iterator[tuple[object, ...]]:
    chunks = [
        Chunk(
            side.recording, side.stream, range(steps.start - side.offset, steps.stop - side.offset), columns
        )
        for side in pair.sides
        for columns in [side.columns(pair.names)]
    ]
    states = [chunk.cells(series.STATUS) for chunk in chunks]
    numbers = [shown_numbers(chunk, status, _NUMBERS) for chunk, status in zip(chunks, states, strict=True)]
    names = np.array([as_text(name) for name in pair.names], object)
    every_row, every_column = np.nonzero(states[0] | states[1])
    for start in range(0, len(every_row), ROWS_AT_ONCE):
        at = rows, columns = every_row[start:][:ROWS_AT_ONCE], every_column[start:][:ROWS_AT_ONCE]
        yield from zip(
            [as_text(pair.name)] * len(rows),
            (rows + steps.start).tolist(),
            names[columns].tolist(),
            *((rows + chunk.steps.start).tolist() for chunk in chunks),
            *(
                np.where(state[at] == Status.ABSENT, "", STATUS_LABELS[state[at]]).tolist()
                for state in states
            ),
            *(digits(side[name][0][at], side[name][1][at]).tolist() for name in _NUMBERS for side in numbers),
            strict=True,
        )
