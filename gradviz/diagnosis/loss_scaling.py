"""Loss scaling that skips step after step."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_number
from gradviz.core.statistics import Status
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import SYMPTOMS, Rule

_RECENT_STEPS = 64
_FEWEST_SKIPS = 20  # The usual first scale, 2 ** 15, is halved to 1 in fewer.
_MOST_SKIPPED = 0.4


def judge(evidence: Evidence) -> Finding | None:
    if series.LOSS_SCALE not in evidence.recording.series:
        return None
    recent = evidence.window(evidence.steps - _RECENT_STEPS, evidence.steps)
    scale = recent[series.LOSS_SCALE]
    overflowed = recent[series.STATUS] == Status.NON_FINITE
    skipped = overflowed.any(axis=1) & np.isfinite(scale) & ~recent[series.APPLIED].any(axis=1)
    steps = where(skipped)
    if len(steps) < _FEWEST_SKIPS or skipped[-_FEWEST_SKIPS:].mean() < _MOST_SKIPPED:
        return None
    lowest = float(scale[skipped].min())
    is_settling = lowest > 1 and (np.diff(scale[skipped]) < 0).all()
    if is_settling:
        return None
    spoiled = where(overflowed.any(axis=0))
    return evidence.finding(
        "non_finite",
        "error" if skipped[-_FEWEST_SKIPS:].all() else "warning",
        "loss_scaling",
        f"Loss scaling skipped {recent.some(len(steps))}, and those learn nothing: the gradient of "
        f"{evidence.names(spoiled)} was not finite at scales down to {format_number(lowest)}.",
        "If a scale of 1 does not help, the gradient itself is NaN or beyond float16's 65,504: train in "
        "float32 to have the op named, keep the last layer and the loss in float32, and scale the data. "
        "Otherwise let the scale adapt, and grow less often.",
        spoiled,
        recent.start + steps[0],
        "optimizer",
    )


RULE = Rule(judge, "steps that loss scaling skips", hides=SYMPTOMS)
