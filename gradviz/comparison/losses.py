"""Which of two runs reached the lower loss."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradviz.comparison.pairing import Pair, Side
from gradviz.core.statistics import LOSS, LOSS_STATUS, Array, Status

_LAST_SHARE = 0.2
_FEWEST_STEPS, _MOST_STEPS = 5, 2000
_STANDARD_ERRORS = 3
_LEAST_CHANGE = 0.01
Direction = Literal["better", "worse", "same"]


@dataclass(frozen=True)
class FinalLosses:
    """Each run's mean loss on the same steps: the last of those that both have."""

    steps: range
    means: tuple[float, float]  # NaN if one of those steps had NaN or Inf.
    noise: float  # The difference that batches alone would make.

    @property
    def direction(self) -> Direction:
        """Of B, seen from A."""
        a, b = self.means
        if math.isnan(a) or math.isnan(b):
            return "same" if math.isnan(a) == math.isnan(b) else "better" if math.isnan(a) else "worse"
        if abs(b - a) <= max(self.noise, _LEAST_CHANGE * abs(a)):
            return "same"
        return "better" if b < a else "worse"


def final_losses(pair: Pair) -> FinalLosses | None:
    steps = _last(pair.shared_steps)
    a, b = (_losses(side, steps) for side in pair.sides)
    if not len(a) or not len(b):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        # Runs that see the same batches share their noise, which their difference then leaves out.
        spread = np.std(b - a) if len(a) == len(b) else np.hypot(np.std(a), np.std(b))
        noise = _STANDARD_ERRORS * float(spread) / math.sqrt(min(len(a), len(b)))
        return FinalLosses(steps, (float(a.mean()), float(b.mean())), noise)


def own_final_loss(side: Side) -> float:
    losses = _losses(side, _last(side.steps))
    return float(losses.mean()) if len(losses) else math.nan


def _last(steps: range) -> range:
    count = max(round(len(steps) * _LAST_SHARE), min(_FEWEST_STEPS, math.ceil(len(steps) / 2)))
    return steps[len(steps) - min(count, _MOST_STEPS) :]


def _losses(side: Side, steps: range) -> Array:
    """Those that were recorded, with NaN for Inf."""
    losses, status = (side.values(name, steps)[:, 0] for name in (LOSS, LOSS_STATUS))
    recorded = losses[~np.isnan(losses) | (status == Status.NON_FINITE)]
    return np.where(np.isfinite(recorded), recorded, np.nan)
