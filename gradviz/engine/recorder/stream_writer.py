"""Turns a stream's readings into the recording's series, and accounts for every step."""

from __future__ import annotations

import time
from collections.abc import Iterable

import numpy as np

from gradviz.core import histograms
from gradviz.core import statistics as series
from gradviz.core.statistics import Array, Status, status_of
from gradviz.engine.recorder.non_finite_steps import NonFiniteSteps
from gradviz.engine.recorder.row import NONE, Reading
from gradviz.recording.writer import OPEN_STEPS, Writer

# A step is judged once this many later ones have begun: until then its rows may be on their way.
_PENDING_STEPS = OPEN_STEPS - 2


class StreamWriter:
    def __init__(self, writer: Writer, stream: int) -> None:
        self.settled = 0  # Steps before this one are recorded, or counted as dropped.
        self.non_finite = NonFiniteSteps()
        self.has_moved = False
        self._writer = writer
        self._stream = stream
        self._measured = np.zeros(0, bool)  # These three start at `settled`.
        self._updated = np.zeros(0, bool)
        self._timed = np.zeros(0, bool)
        self._updates_before = 0
        self._last_none: dict[int, int] = {}  # Steps, by column.
        self._last_gradient: dict[int, int] = {}
        self._applied: set[int] = set()
        self._weight_norms: dict[int, set[float]] = {}  # Up to two, of each column that had a None.
        self._last_entry = time.time()

    def enter(self, readings: Iterable[tuple[Array, Reading]], steps_begun: int, final: bool) -> None:
        missing = steps_begun - self.settled - len(self._measured)
        self._measured, self._updated, self._timed = (
            np.append(flags, np.zeros(missing, bool))
            for flags in (self._measured, self._updated, self._timed)
        )
        changed = False
        readings = list(readings)
        for steps, (name, columns, values) in readings:
            pending = steps >= self.settled
            if name == series.WALL_TIME:
                pending &= np.isfinite(values[:, 0])
            if pending.any():
                self._put(
                    steps[pending], name, None if columns is None else np.array(columns), values[pending]
                )
                changed = True
        if changed:
            self._put_derived()
            self.non_finite.take_in(readings, self._last_entry)
        self._settle(steps_begun if final else steps_begun - _PENDING_STEPS)
        self._last_entry = time.time()

    def erase(self, step: int, columns: int) -> None:
        """Empty the cells of a pending step, which is about to be taken again."""
        steps, every = np.array([step]), np.arange(columns)
        for name in (series.STATUS, series.APPLIED):
            self._writer.put(self._stream, name, steps, np.zeros((1, columns)), every)
        for name in (series.GRAD_NORM, series.APPLIED_NORM, series.CLIPPED_FRACTION, *series.SAMPLED_SERIES):
            self._writer.put(self._stream, name, steps, np.full((1, columns), np.nan), every)
        self._writer.put(self._stream, series.CLIP_BOUND, steps, np.full(1, np.nan))

    def steps_without_gradient(self, column: int) -> tuple[int, bool]:
        last_gradient = self._last_gradient.get(column, -1)
        return max(0, self._last_none.get(column, -1) - last_gradient), last_gradient >= 0

    def changes_without_updates(self, column: int) -> bool:
        return column not in self._applied and len(self._weight_norms.get(column, ())) > 1

    def _note_changes(self, name: str, columns: Array, values: Array) -> None:
        if name == series.APPLIED_NORM:
            self._applied.update(columns.tolist())
        elif name == series.WEIGHT_NORM:
            for column, norms in zip(columns.tolist(), values.T, strict=True):
                if (
                    column in self._last_none
                    and len(seen := self._weight_norms.setdefault(column, set())) < 2
                ):
                    seen.update(norms[np.isfinite(norms)].tolist())

    def _put(self, steps: Array, name: str, columns: Array | None, values: Array) -> None:
        def put(name: str, values: Array, rows: Array | slice = slice(None)) -> None:
            self._writer.put(self._stream, name, steps[rows], values[rows], columns)

        if name == NONE:
            put(series.STATUS, np.full(values.shape, Status.NONE))
        elif name in histograms.SERIES and columns is not None:
            for step, cells in zip(steps.tolist(), values, strict=True):
                self._writer.put_histograms(
                    self._stream, name, step, columns, cells.reshape(len(columns), -1)
                )
        elif name in series.SAMPLED_SERIES:
            put(name, values, np.flatnonzero(~np.isnan(values).all(axis=1)))
        else:
            put(name, values)
        if name == series.UPDATE_NORM:
            self.has_moved = self.has_moved or bool((values > 0).any())
        elif name == series.GRAD_NORM:
            put(series.STATUS, status_of(values))
        elif name == series.LOSS:
            put(series.LOSS_STATUS, status_of(values))
        elif name == series.APPLIED_NORM:
            put(series.APPLIED, np.ones(values.shape))
        if name in (NONE, series.GRAD_NORM) and columns is not None:
            latest = self._last_none if name == NONE else self._last_gradient
            step = int(steps[-1])
            latest.update((column, max(step, latest.get(column, 0))) for column in columns.tolist())
        if columns is not None and self._last_none:
            self._note_changes(name, columns, values)
        flags = {NONE: self._measured, series.GRAD_NORM: self._measured}
        flags |= {series.APPLIED_NORM: self._updated, series.WALL_TIME: self._timed}
        if name in flags:
            flags[name][steps - self.settled] = True

    def _put_derived(self) -> None:
        measured = np.flatnonzero(self._measured)
        if self._updates_before or self._updated.any():
            updates = self._updates_before + np.cumsum(self._updated)
            self._writer.put(self._stream, series.UPDATES, self.settled + measured, updates[measured])
        # Compiled code and GPUs have no clock: spread their steps over the time since the last look.
        untimed = np.flatnonzero(self._measured & ~self._timed)
        times = np.linspace(self._last_entry, time.time(), len(untimed) + 1)[1:]
        self._writer.put(self._stream, series.WALL_TIME, self.settled + untimed, times)
        self._timed[untimed] = True

    def _settle(self, stop: int) -> None:
        count = stop - self.settled
        if count <= 0:
            return
        if dropped := count - int(self._measured[:count].sum()):
            self._writer.count_dropped(self._stream, dropped)
        self._updates_before += int(self._updated[:count].sum())
        self._measured, self._updated, self._timed = (
            flags[count:] for flags in (self._measured, self._updated, self._timed)
        )
        self.settled = stop
