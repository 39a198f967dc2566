"""Matches the streams and variables of two runs. The first run is called A, and the second B."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.norms import NormReading
from gradviz.core.statistics import Array, Status, status_of
from gradviz.recording.lineage import Alignment
from gradviz.recording.reader import Recording, Stream
from gradviz.recording.schema import BLOCK_ROWS
from gradviz.recording.selection import ReportSelection

LETTERS = "AB"
_CELLS = 1 << 16


@dataclass(frozen=True)
class Side:
    """One run's stream. Steps are those of the shared axis."""

    recording: Recording
    stream: Stream
    offset: int

    @property
    def steps(self) -> range:
        return range(self.offset, self.offset + self.stream.steps)

    def columns(self, names: list[str]) -> list[int]:
        return [self.stream.columns[name] for name in names]

    def values(self, series: str, steps: range, names: list[str] | None = None) -> Array:
        start, stop = steps.start - self.offset, steps.stop - self.offset
        columns = None if names is None else self.columns(names)
        return self.recording.values(self.stream, series, start, stop, columns)

    def reading(self, quantity: str, step: int, variable: str | None) -> NormReading:
        """In a recording NaN also means "empty". The flags tell where it is a real value."""

        def cell(name: str) -> float:
            return float(
                self.values(name, range(step, step + 1), None if variable is None else [variable])[0, 0]
            )

        if step not in self.steps:
            return NormReading(Status.ABSENT, math.nan)
        value = cell(quantity)
        if quantity == series.GRAD_NORM:
            return NormReading(Status.worst(int(cell(series.STATUS))), value)
        is_measured = not math.isnan(value)
        if quantity == series.LOSS:
            is_measured |= bool(cell(series.LOSS_STATUS))
        elif quantity == series.APPLIED_NORM:
            is_measured |= bool(cell(series.APPLIED)) and cell(series.STATUS) != Status.NONE
        return NormReading(Status(int(status_of(np.array(value)))) if is_measured else Status.ABSENT, value)


@dataclass(frozen=True)
class Pair:
    sides: tuple[Side, Side]
    selection: ReportSelection

    @property
    def name(self) -> str:
        return " / ".join(dict.fromkeys(side.stream.name for side in self.sides))

    @cached_property
    def names(self) -> list[str]:
        """The selected variables that both runs have."""
        return [name for name in self.selected(0) if name in self.sides[1].stream.columns]

    @property
    def shared_steps(self) -> range:
        a, b = (side.steps for side in self.sides)
        return self._within_selection(max(a.start, b.start), min(a.stop, b.stop))

    @property
    def all_steps(self) -> range:
        a, b = (side.steps for side in self.sides)
        return self._within_selection(min(a.start, b.start), max(a.stop, b.stop))

    def selected(self, side: int) -> list[str]:
        stream = self.sides[side].stream
        return [stream.variables[column].name for column in self.selection.columns(stream)]

    def pieces(self, steps: range) -> Iterator[range]:
        """Split steps so that memory stays flat."""
        length = BLOCK_ROWS * max(1, _CELLS // (BLOCK_ROWS * max(1, len(self.names))))
        for start in range(steps.start, steps.stop, length):
            yield range(start, min(start + length, steps.stop))

    def _within_selection(self, start: int, stop: int) -> range:
        start = max(start, self.selection.start)
        return range(
            start, max(start, stop if self.selection.stop is None else min(stop, self.selection.stop))
        )


def pair_streams(a: Recording, b: Recording, alignment: Alignment, selection: ReportSelection) -> list[Pair]:
    """By their variables first: a script's stream may be named after a line, which an edit moves."""

    def likeness(streams: tuple[Stream, Stream]) -> tuple[float, bool]:
        first, second = (stream.columns.keys() for stream in streams)
        return len(first & second) / max(1, len(first | second)), streams[0].name == streams[1].name

    candidates = [(own, other) for own, other in product(a.streams, b.streams) if own.steps and other.steps]
    chosen: list[tuple[Stream, Stream]] = []
    for first, second in sorted(candidates, key=likeness, reverse=True):
        is_free = all(first is not own and second is not other for own, other in chosen)
        # Two different models with one stream each still have losses to compare.
        if is_free and (any(likeness((first, second))) or len(candidates) == 1):
            chosen.append((first, second))
    return [
        Pair((Side(a, first, alignment.offsets[0]), Side(b, second, alignment.offsets[1])), selection)
        for first, second in sorted(chosen, key=lambda streams: streams[0].id)
    ]


def check_selection(a: Recording, b: Recording, alignment: Alignment, selection: ReportSelection) -> None:
    end = max(offset + run.steps for offset, run in zip(alignment.offsets, (a, b), strict=True))
    if selection.stop is not None and selection.stop <= selection.start:
        raise InputError(f"There are no steps from {selection.start} up to {selection.stop}.")
    if selection.start > 0 and selection.start >= end:
        raise InputError(f"The comparison cannot start at step {selection.start}: both runs end before it.")
    if selection.variables is None:
        return
    if not selection.variables:
        raise InputError("No variable is selected for the comparison.")
    known = {variable.name for run in (a, b) for variable in run.variables}
    if unknown := [name for name in selection.variables if name not in known]:
        raise InputError(f"Neither recording has a variable named {format_names(unknown)}.")
