"""Trials that the user asks for, whatever was found: other learning rates, and bounds for clipping."""

from __future__ import annotations

import math

from gradviz.core.errors import KnownLimit
from gradviz.core.formatting import format_number
from gradviz.engine.examine.change import TrialChange, rate_change
from gradviz.engine.examine.trials import Trials

_RATE_FACTORS = (0.1, 10, 0.01, 100)
_BOUND_FACTORS = (2, 1, 0.3)  # Of the median norm.


def sweep_rates(trials: Trials, peak_rate: float) -> None:
    changes = [change for factor in _RATE_FACTORS if (change := rate_change(trials.start, peak_rate, factor))]
    if not changes:
        raise KnownLimit("its optimizer has no rate that can be told apart")
    trials.unchanged()
    for change in changes:
        trials.run(change)


def sweep_clipping(trials: Trials) -> None:
    unchanged = trials.unchanged()
    if not 0 < unchanged.gradient_norm < math.inf:
        raise KnownLimit("its gradient has no finite norm to start from")
    for factor in _BOUND_FACTORS:
        bound = float(f"{factor * unchanged.gradient_norm:.2g}")
        trials.run(TrialChange(f"clipping by global norm {format_number(bound)}", clip_norm=bound))
