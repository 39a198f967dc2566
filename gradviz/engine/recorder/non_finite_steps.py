"""When a stream's steps held a NaN or Inf, and whether finite ones came after."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.statistics import Array
from gradviz.engine.recorder.row import Reading


@dataclass
class NonFiniteSteps:
    first: int | None = None
    first_time: float | None = None  # It orders streams that go bad together: the first holds the cause.
    last: int = -1
    last_finite: int = -1
    count: int = 0
    recoveries: int = 0
    longest_run: int = 0
    # Each tells of a fault, where an overflow alone may be a trial point's.
    hid_behind_a_finite_loss: bool = False
    had_only_a_bad_loss: bool = False
    had_a_bad_loss: bool = False

    @property
    def is_at_the_end(self) -> bool:
        return self.last > self.last_finite

    def take_in(self, readings: list[tuple[Array, Reading]], time_before: float) -> None:
        """Readings may come again, and several series tell of one step."""

        def steps_where(name: str, test: np.ufunc, wanted: bool) -> set[int]:
            found = (
                steps[(test(values) == wanted).any(axis=1)]
                for steps, (of, _, values) in readings
                if of == name
            )
            return {step for steps in found for step in steps.tolist()}

        seen = max(self.last, self.last_finite)
        measured = [steps for steps, (name, _, _) in readings if name in (series.GRAD_NORM, series.LOSS)]
        in_gradient, in_loss = (
            steps_where(name, np.isfinite, False) for name in (series.GRAD_NORM, series.LOSS)
        )
        bad = in_gradient | in_loss
        if measured and not bad:  # The usual case, which has to be quick.
            if (newest := max(int(steps[-1]) for steps in measured)) > seen:
                self._add(newest, is_bad=False)
            return
        for step in sorted({step for steps in measured for step in steps.tolist() if step > seen}):
            self._add(step, step in bad)
        finite_loss = steps_where(series.LOSS, np.isfinite, True)
        self.hid_behind_a_finite_loss |= bool(steps_where(series.GRAD_NORM, np.isnan, True) & finite_loss)
        self.had_only_a_bad_loss |= bool(in_loss - in_gradient)
        self.had_a_bad_loss |= bool(in_loss)
        if bad and self.first_time is None:
            clocks = ((steps, values) for steps, (name, _, values) in readings if name == series.WALL_TIME)
            times = [float(time) for steps, values in clocks for time in values[steps == min(bad), 0]]
            self.first_time = times[0] if times and np.isfinite(times[0]) else time_before

    def _add(self, step: int, is_bad: bool) -> None:
        if not is_bad:
            self.recoveries += self.is_at_the_end
            self.last_finite = step
            return
        self.first = step if self.first is None else self.first
        self.last, self.count = step, self.count + 1
        self.longest_run = max(self.longest_run, step - self.last_finite)
