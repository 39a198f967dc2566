"""Adds up how two streams differ, a piece of steps at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradviz.comparison.pairing import Pair
from gradviz.core import statistics as series
from gradviz.core.norms import NormReading
from gradviz.core.statistics import Array, Status, status_of

TOLERANCE = 1e-5  # Relative. It is above the rounding of a float32 sum.
# On one step, each of these can make those after it differ.
QUANTITIES = (series.LOSS, series.GRAD_NORM, series.APPLIED_NORM, series.LEARNING_RATE)
# In the ranking, a step on which the states differ counts as a factor of a million.
_UNLIKE_DECADES = 6


@dataclass(frozen=True)
class Divergence:
    """The first step on which a quantity differs, and the variable in which it differs most there."""

    step: int
    quantity: str
    readings: tuple[NormReading, NormReading]
    variable: str | None
    stream: str


@dataclass(frozen=True)
class Difference:
    """One variable's gradient norm over the shared steps."""

    name: str
    first_step: int | None
    # The geometric mean over the steps on which both runs have a number. If there are none, each run's own
    # steps count, and its worst state stands in where it never had a number.
    typical: tuple[NormReading, NormReading]
    factor: float  # The geometric mean of larger / smaller; NaN if no step has both numbers.
    unlike_steps: int  # Those on which the states differ.
    score: float


class Tally:
    def __init__(self, pair: Pair, tolerance: float) -> None:
        self.names = pair.names
        self.next_step = pair.shared_steps.start
        self.steps = 0  # Those that both runs recorded.
        self.partings: dict[str, Divergence] = {}
        self._tolerance = tolerance
        width = len(self.names)
        self._first = np.full(width, -1)
        self._unlike, self._ratios = np.zeros((2, width), np.int64)
        self._decades = np.zeros(width)
        self._states = np.zeros((2, width), np.uint8)
        self._numbers = np.zeros((2, width), np.int64)
        self._logs, self._shared_logs = np.zeros((2, 2, width))

    def add(self, pair: Pair, steps: range) -> None:
        def read(name: str, names: list[str] | None = None) -> Array:
            return np.stack([side.values(name, steps, names) for side in pair.sides])

        # A dropped step says nothing. A variable that only one run left out of a step is a difference.
        recorded = np.all([side.values(series.STATUS, steps).any(axis=1) for side in pair.sides], axis=0)
        states = read(series.STATUS, self.names) * recorded[:, None]
        norms = read(series.GRAD_NORM, self.names)
        differs = self._compare(pair, steps, series.GRAD_NORM, norms, states)
        newly = differs.any(axis=0) & (self._first < 0)
        self._first[newly] = steps.start + differs.argmax(axis=0)[newly]
        self._add_sizes(norms, states)
        if series.APPLIED_NORM not in self.partings:
            applied = (read(series.APPLIED, self.names) == 1) & (states != Status.NONE) & (states != 0)
            self._compare_measured(
                pair, steps, series.APPLIED_NORM, read(series.APPLIED_NORM, self.names), applied
            )
        self._compare_measured(pair, steps, series.LOSS, read(series.LOSS), read(series.LOSS_STATUS) != 0)
        rates = read(series.LEARNING_RATE)
        self._compare_measured(pair, steps, series.LEARNING_RATE, rates, np.isfinite(rates))
        self.steps += int(recorded.sum())
        self.next_step = steps.stop

    def ranking(self) -> list[Difference]:
        """The largest difference first."""
        scores = (self._decades + _UNLIKE_DECADES * self._unlike) / max(1, self.steps)
        scores[self._first < 0] = 0
        with np.errstate(invalid="ignore", over="ignore"):
            factors = 10 ** (self._decades / self._ratios)
            typical = 10 ** np.where(
                self._ratios, self._shared_logs / self._ratios, self._logs / self._numbers
            )

        def reading(side: int, at: int) -> NormReading:
            status = Status.OK if self._numbers[side, at] else Status.worst(int(self._states[side, at]))
            return NormReading(status, float(typical[side, at]))

        return [
            Difference(
                self.names[at],
                int(self._first[at]) if self._first[at] >= 0 else None,
                (reading(0, at), reading(1, at)),
                float(factors[at]),
                int(self._unlike[at]),
                float(scores[at]),
            )
            for at in np.argsort(-scores, kind="stable").tolist()
        ]

    def _add_sizes(self, norms: Array, states: Array) -> None:
        is_number = (states == Status.OK) & (norms > 0)
        logs, both = np.log10(np.where(is_number, norms, 1)), is_number.all(axis=0)
        self._decades += np.abs(logs[1] - logs[0]).sum(axis=0, where=both)
        self._ratios += both.sum(axis=0)
        self._unlike += (states[0] != states[1]).sum(axis=0)
        self._states |= np.bitwise_or.reduce(states, axis=1)
        self._numbers += is_number.sum(axis=1)
        self._logs += logs.sum(axis=1)
        self._shared_logs += logs.sum(axis=1, where=both)

    def _compare_measured(self, pair: Pair, steps: range, name: str, values: Array, measured: Array) -> None:
        self._compare(pair, steps, name, values, status_of(values) * measured.all(axis=0))

    def _compare(self, pair: Pair, steps: range, name: str, values: Array, states: Array) -> Array:
        """Return which cells differ, and keep the first."""
        with np.errstate(invalid="ignore", over="ignore"):
            gaps = np.abs(values[1] - values[0]) / np.abs(values).max(axis=0)
        gaps = np.where(states[0] != states[1], math.inf, np.where(states[0] == Status.OK, gaps, 0))
        differs: Array = gaps > self._tolerance
        if name not in self.partings and differs.any():
            row = int(differs.any(axis=1).argmax())
            column = int(np.nanargmax(gaps[row]))
            a, b = (
                NormReading(Status(states[at, row, column]), float(values[at, row, column])) for at in (0, 1)
            )
            variable = None if name in series.STEP_SERIES else self.names[column]
            self.partings[name] = Divergence(steps[row], name, (a, b), variable, pair.name)
        return differs
