"""Sums of gradients that are never reset, where they are kept outside the step and so cannot be examined."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_number
from gradviz.core.norms import total_norm_of_known
from gradviz.diagnosis.evidence import Evidence
from gradviz.diagnosis.rule import SYMPTOMS, Rule

RESET_THE_SUMS = (
    "After each update, reset every accumulator: total.assign(tf.zeros_like(total)), or start a new list "
    "of zeros."
)
_STEPS, _FEWEST_UPDATES = 512, 8
_EXCESS, _SHARE_OF_UPDATES = 1.5, 0.25
_ROUNDING = 1e-3


def judge(evidence: Evidence) -> Finding | None:
    """The norm of a sum is at most the sum of the norms."""
    window, own = evidence.window(0, _STEPS), evidence.stream.columns.keys()
    updates = np.flatnonzero(np.isfinite(window[series.APPLIED_NORM]).any(axis=1))
    is_shared = any(peer is not evidence and own & peer.stream.columns.keys() for peer in evidence.peers)
    if len(updates) < _FEWEST_UPDATES or np.median(np.diff(updates)) < 2 or is_shared:
        return None
    applied = window[series.APPLIED_NORM][updates].astype(np.float64)
    so_far = np.nancumsum(window[series.GRAD_NORM], axis=0, dtype=np.float64)[updates]
    new = np.diff(so_far, axis=0, prepend=0)
    # Noise or a factor also enlarges an update. But a running sum never changes by more than is new.
    if (np.abs(np.diff(applied, axis=0, prepend=0)) > new + _ROUNDING * applied).any():
        return None
    given, most = total_norm_of_known(applied), total_norm_of_known(new)
    if np.mean(given > _EXCESS * most) < _SHARE_OF_UPDATES or not given.max() > 2 * given.min():
        return None
    worst = int(np.nanargmax(given / most))
    message = (
        f"On step {updates[worst]:,} the optimizer got a gradient of norm {format_number(given[worst])}, "
        f"though the norms of all gradients since its last update add up to {format_number(most[worst])}. "
        "The accumulators are never reset, so each update applies all earlier gradients again."
    )
    cause, first = "accumulator_not_reset", int(updates[1])
    return evidence.finding("wrong_update", "warning", cause, message, RESET_THE_SUMS, (), first, "update")


RULE = Rule(judge, "sums of gradients that grow", needs=("many steps",), hides=SYMPTOMS)
