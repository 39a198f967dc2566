"""A NaN or Inf that the engine could not trace to an op."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.statistics import Status
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import Rule

# The engine has traced a step by the time that this many more are recorded.
_STEPS_TO_TRACE = 8


def first_bad_step(evidence: Evidence) -> int | None:
    """An overflow does not count if loss scaling skips it, or the program rejects it or still may."""
    since = evidence.stream.info.get("rejected_before", 0)
    if evidence.stream.info.get("may_be_rejected") and not evidence.final:
        return None
    status = evidence.history(series.STATUS)
    bad = (status.high & Status.NON_FINITE).any(axis=1)
    if bad.any() and np.isfinite(evidence.history(series.LOSS_SCALE).high).any():
        # A bin of many steps holds skipped and applied ones. There the loss has to show the NaN.
        bad &= evidence.history(series.APPLIED).high.any(axis=1) & (status.bin_steps == 1)
    bad |= (evidence.history(series.LOSS_STATUS).high & Status.NON_FINITE).any(axis=1)
    for start in status.steps[bad & (status.steps + status.bin_steps > since)].tolist():
        window = evidence.window(max(start, since), start + status.bin_steps)
        skipped = np.isfinite(window[series.LOSS_SCALE]) & ~window[series.APPLIED].any(axis=1)
        in_gradient = (window[series.STATUS] == Status.NON_FINITE).any(axis=1) & ~skipped
        is_bad = in_gradient | (window[series.LOSS_STATUS] == Status.NON_FINITE)
        if is_bad.any() or start >= since:
            return window.start + int(np.argmax(is_bad))
    return None


def judge(evidence: Evidence) -> Finding | None:
    if (step := first_bad_step(evidence)) is None:
        return None
    why = evidence.stream.info.get("untraced")
    if not (evidence.final or why or evidence.steps - step > _STEPS_TO_TRACE):
        return None
    window = evidence.window(step, step + 1)
    spoiled = where(window[series.STATUS][0] == Status.NON_FINITE)
    what = f"the gradient of {evidence.names(spoiled)}" if spoiled else "the loss"
    although = ", although the loss is finite" if np.isfinite(window.loss) else ""
    reason = f" The op that made it could not be named: {why}." if why else ""
    return evidence.finding(
        "non_finite",
        "error",
        None,
        f"On step {step:,} {what} holds NaN or Inf{although}.{reason}",
        "Run again with --deep, which runs tf.functions eagerly to name the op. The usual causes are the "
        "log or root of zero, a division by zero, a NaN in the data, and too high a learning rate.",
        spoiled,
        step,
        "gradient",
    )


RULE = Rule(judge, "NaN and Inf")
