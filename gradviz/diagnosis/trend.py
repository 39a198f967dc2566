"""How a stream's loss, rate and gradient have moved over the run."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gradviz.core import statistics as series
from gradviz.diagnosis.evidence import Evidence
from gradviz.diagnosis.window import Window, fall, median, quantile

_LONGEST_WINDOW = 512
EARLY_STEPS = 400
_DEAD_RATE = 0.01  # Of its peak.


@dataclass(frozen=True)
class Trend:
    steps: int
    opening: float  # Median losses.
    middle: float
    late: float
    noise: float  # The standard error of a difference between two of the later medians.
    is_finite: bool
    gradient_share: float  # The late norm over the opening one.
    peak_rate: float
    rate_dies_at: int | None  # From this step on, the rate is next to nothing.
    early_rates: tuple[float, ...] = ()

    @classmethod
    def of(cls, evidence: Evidence) -> Trend:
        steps = evidence.steps
        length = min(_LONGEST_WINDOW, max(1, steps // 5))
        middle, late = (
            evidence.window(steps // 2 - length, steps // 2),
            evidence.window(steps - length, steps),
        )
        rates = evidence.history(series.LEARNING_RATE)
        peak = float(quantile(rates.high[:, 0], 1))
        alive = np.flatnonzero(rates.high[:, 0] >= _DEAD_RATE * peak)
        dies_at = int(rates.steps[alive[-1]] + rates.bin_steps) if len(alive) else steps
        first_norm = median(evidence.opening.total_norms)
        is_spoiled = late[series.LOSS_STATUS] == series.Status.NON_FINITE
        info = evidence.stream.info
        tries_points = "rejected_before" in info or info.get("may_be_rejected")
        return cls(
            steps,
            evidence.first_loss,
            middle.loss,
            late.loss,
            math.hypot(_error(middle), _error(late)),
            not (is_spoiled.all() if tries_points else is_spoiled[-1:].any()),
            median(late.total_norms) / first_norm if first_norm else math.nan,
            peak,
            dies_at if dies_at < steps - 2 and peak > 0 else None,
            tuple(evidence.window(0, EARLY_STEPS)[series.LEARNING_RATE].tolist()),
        )

    def has_fallen(self, since: float, share: float) -> bool:
        return fall(since, self.late) > share and since - self.late > 2 * self.noise

    @property
    def has_risen(self) -> bool:
        lowest = min(self.opening, self.middle)
        return fall(lowest, self.late) < -0.5 and self.late - lowest > 2 * self.noise


def _error(window: Window) -> float:
    losses = window[series.LOSS]
    spread = float(quantile(losses, 0.75) - quantile(losses, 0.25))
    return spread / math.sqrt(len(window)) if len(window) > 0 else math.nan
