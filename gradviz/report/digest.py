"""Sums a stream up for the readable reports, in one pass over its steps.

The recording's zoom levels are not used: their bins would reach outside a chosen range of steps, and
they hold neither counts nor the norm of all the variables together.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.formatting import format_count, format_names, format_number, format_shape
from gradviz.core.norms import NormReading, total_norm
from gradviz.core.progress import Progress
from gradviz.core.statistics import Array, Status, status_of
from gradviz.core.variables import Variable
from gradviz.presentation.cancelled import CANCELS, cancelled_gradients
from gradviz.presentation.examined import ExaminedStream
from gradviz.presentation.ranges import Cells, ColourScale
from gradviz.recording.reader import Recording, Stream
from gradviz.recording.selection import ReportSelection
from gradviz.report.chunks import Chunk, chunks, stream_shares

STATE_NAMES = {Status.NON_FINITE: "NaN/Inf", Status.NONE: "None", Status.ZERO: "zero"}
TABLE_HEADINGS = (
    "Variable",
    "Shape",
    "State",
    "First norm",
    "Last norm",
    "Lowest",
    "Highest",
    "Clipped steps",
)
# These keep a page under 5 MB, however long the run.
_MOST_CELLS = 350_000
MOST_BINS = 2000
_FEWEST_BINS = 16


class Curves:
    """Series in bins, as (bins, columns): the range of the drawable values, and the states seen."""

    def __init__(self, bins: int, columns: int = 1) -> None:
        self.low = np.full((bins, columns), np.nan)
        self.high = np.full((bins, columns), np.nan)
        self.states = np.zeros((bins, columns), np.uint8)

    def add(self, bins: Array, values: Array, states: Array) -> None:
        """Take in consecutive steps, each with the number of its bin."""
        values, states = values.reshape(len(bins), -1), states.reshape(len(bins), -1)
        drawable = np.where((states == Status.OK) & np.isfinite(values), values, np.nan)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        at = bins[starts]
        self.low[at] = np.fmin(self.low[at], np.fmin.reduceat(drawable, starts))
        self.high[at] = np.fmax(self.high[at], np.fmax.reduceat(drawable, starts))
        self.states[at] |= np.bitwise_or.reduceat(states, starts)


@dataclass(frozen=True)
class VariableRow:
    """One variable over the report's steps."""

    variable: Variable
    column: int  # In the digest's `norms`.
    counts: dict[Status, int]  # Steps in each state.
    first: NormReading
    last: NormReading
    lowest: float  # Of the norms that are finite and not zero; NaN if there is none.
    highest: float
    clipped_steps: int
    cancels: str = ""  # Why, if it does so by design.

    @property
    def steps(self) -> int:
        return sum(self.counts.values())

    @property
    def worst(self) -> Status:
        return Status.worst(sum(status for status, count in self.counts.items() if count))

    @property
    def span(self) -> tuple[float, float]:
        """The lowest and highest finite norm, zero included."""
        return (
            (0.0, float(np.fmax(self.highest, 0)))
            if self.counts[Status.ZERO]
            else (self.lowest, self.highest)
        )

    @property
    def state(self) -> str:
        seen = [
            name if count == self.steps else f"{name} on {format_count(count, 'step')}"
            for status, name in STATE_NAMES.items()
            if (count := self.counts[status])
        ]
        if self.cancels and self.worst in (Status.OK, Status.ZERO):
            return CANCELS
        return "; ".join(seen) or ("ok" if self.steps else "no steps")

    def cells(self) -> tuple[str, ...]:
        """The texts under `TABLE_HEADINGS`."""
        span = ("–" if math.isnan(value) else format_number(value) for value in self.span)
        clipped = f"{self.clipped_steps:,}" if self.clipped_steps else "–"
        name, shape = self.variable.name, format_shape(self.variable.shape)
        return name, shape, self.state, str(self.first), str(self.last), *span, clipped


class Digest:
    def __init__(
        self,
        recording: Recording,
        stream: Stream,
        selection: ReportSelection,
        most_bins: int,
        axis: range | None = None,
        offset: int = 0,
    ) -> None:
        """To overlay two runs, give both the same `axis`, on which this one's step 0 is at `offset`."""
        self.stream = stream
        self.steps = axis or selection.steps(stream)
        self.examined = ExaminedStream(recording, stream, selection.steps(stream))
        self._first_step = self.steps.start - offset
        self.variables = [stream.variables[column] for column in selection.columns(stream)]
        self.columns = {variable.name: column for column, variable in enumerate(self.variables)}
        columns, cancelled = selection.columns(stream), cancelled_gradients(recording, stream)
        self.cancelled = {at: cancelled[column] for at, column in enumerate(columns) if column in cancelled}
        real = [column for column in columns if column not in cancelled] or columns
        self.scale = ColourScale.of(recording, [Cells(stream, real, selection.start, selection.stop)])
        self.bin_steps = math.ceil(len(self.steps) / most_bins)
        self.bins = math.ceil(len(self.steps) / self.bin_steps)
        width = len(self.variables)
        self.norms = Curves(self.bins, width)
        self.total, self.applied_total, self.loss, self.rate, self.bound = (
            Curves(self.bins) for _ in range(5)
        )
        self._counts = {status: np.zeros(width, np.int64) for status in Status if status}
        self._clipped = np.zeros(width, np.int64)
        self._end_states = np.zeros((2, width), np.uint8)  # Of each variable's first and last step.
        self._end_norms = np.full((2, width), np.nan)

    @property
    def was_clipped(self) -> bool:
        return bool(self._clipped.any())

    @property
    def cancelled_note(self) -> str:
        """Says which gradients are set apart, and why."""
        by_reason: dict[str, list[str]] = {}
        for column, why in self.cancelled.items():
            by_reason.setdefault(why, []).append(self.variables[column].name)
        told = [f"{format_names(names, 3)}: {why[0].lower()}{why[1:]}" for why, names in by_reason.items()]
        return (
            " ".join(["Gradients that cancel by design are only rounding noise, and are set apart.", *told])
            if told
            else ""
        )

    @cached_property
    def rows(self) -> list[VariableRow]:
        """One for each variable. Read them only once every chunk is added."""
        lowest, highest = np.fmin.reduce(self.norms.low), np.fmax.reduce(self.norms.high)
        return [
            VariableRow(
                variable,
                column,
                {status: int(counts[column]) for status, counts in self._counts.items()},
                self._reading(0, column),
                self._reading(1, column),
                float(lowest[column]),
                float(highest[column]),
                int(self._clipped[column]),
                self.cancelled.get(column, ""),
            )
            for column, variable in enumerate(self.variables)
        ]

    def add(self, chunk: Chunk) -> None:
        bins = (np.arange(chunk.steps.start, chunk.steps.stop) - self._first_step) // self.bin_steps
        states, norms = chunk.cells(series.STATUS), chunk.cells(series.GRAD_NORM)
        self.norms.add(bins, norms, states)
        for status, counts in self._counts.items():
            counts += (states == status).sum(axis=0)
        self._clipped += (chunk.cells(series.CLIPPED_FRACTION) > 0).sum(axis=0)
        self._keep_ends(states, norms)

        exists = (states != Status.ABSENT) & (states != Status.NONE)
        total, total_states = _together(norms, exists)
        total_states[~exists.any(axis=1) & states.any(axis=1)] = Status.NONE
        self.total.add(bins, total, total_states)
        applied = exists & (chunk.cells(series.APPLIED) == 1)
        self.applied_total.add(bins, *_together(chunk.cells(series.APPLIED_NORM), applied))

        loss = chunk.line(series.LOSS)
        broken = (chunk.line(series.LOSS_STATUS) == Status.NON_FINITE) | np.isinf(loss)
        self.loss.add(bins, loss, np.where(broken, Status.NON_FINITE, _present(loss)).astype(np.uint8))
        for curves, name in ((self.rate, series.LEARNING_RATE), (self.bound, series.CLIP_BOUND)):
            values = chunk.line(name)
            curves.add(bins, values, _present(values))

    def _reading(self, end: int, column: int) -> NormReading:
        return NormReading(
            Status.worst(int(self._end_states[end, column])), float(self._end_norms[end, column])
        )

    def _keep_ends(self, states: Array, norms: Array) -> None:
        present = states != Status.ABSENT
        seen = present.any(axis=0)
        first = present.argmax(axis=0), seen & (self._end_states[0] == Status.ABSENT)
        last = len(states) - 1 - present[::-1].argmax(axis=0), seen
        for end, (rows, changed) in enumerate((first, last)):
            at = rows[changed], np.flatnonzero(changed)
            self._end_states[end, changed], self._end_norms[end, changed] = states[at], norms[at]


def digests(
    recording: Recording, selection: ReportSelection, progress: Progress, most_bins: int = MOST_BINS
) -> list[Digest]:
    """One for each stream that holds some of the selection."""
    streams = stream_shares(recording, selection, progress)
    bins = bins_for([len(selection.columns(stream)) for stream, _ in streams], most_bins)
    result = []
    for stream, share in streams:
        result.append(Digest(recording, stream, selection, bins))
        for chunk in chunks(recording, stream, selection, share):
            result[-1].add(chunk)
    return result


def bins_for(widths: list[int], most_bins: int) -> int:
    """How many bins a page has room for, given each stream's count of variables."""
    curves = sum(width + 5 for width in widths)  # Each stream has five besides its variables'.
    return max(_FEWEST_BINS, min(most_bins, _MOST_CELLS // max(1, curves)))


def notable(rows: list[VariableRow], most: int) -> list[VariableRow]:
    """At most `most` rows, in their order: by turns one in each bad state, and a sample of all sizes."""
    if len(rows) > most:
        rows = [row for row in rows if not row.cancels] or rows
    marked = [[index for index, row in enumerate(rows) if row.worst == status] for status in STATE_NAMES]
    by_norm = sorted(
        (index for index, row in enumerate(rows) if row.highest > 0), key=lambda i: rows[i].highest
    )
    # The ends, the middle, the quarters and so on: however many are taken, they span the range.
    shares = [1.0, 0.0, *(odd / 2**level for level in range(1, 7) for odd in range(1, 2**level, 2))]
    sample = [by_norm[round(share * (len(by_norm) - 1))] for share in shares] if by_norm else []
    turns = zip_longest(*marked, sample)
    ranked = list(dict.fromkeys([*(i for turn in turns for i in turn if i is not None), *range(len(rows))]))
    return [rows[index] for index in sorted(ranked[:most])]


def _present(values: Array) -> Array:
    return np.where(np.isnan(values), Status.ABSENT, Status.OK).astype(np.uint8)


def _together(norms: Array, counted: Array) -> tuple[Array, Array]:
    """The norm of each step's counted gradients as one vector, and its state."""
    with np.errstate(over="ignore"):
        total = total_norm(np.where(counted, norms, 0.0))
    return total, np.where(counted.any(axis=1), status_of(total), Status.ABSENT).astype(np.uint8)
