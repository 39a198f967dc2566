"""A learning rate that is too high or too low. Only a trial can tell."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import rate_change
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.stream_steps import trained_weights

_BARELY_MOVED = 0.15  # Of the weights' norm.
_LOWER, _HIGHER = (0.1, 0.01, 0.001), (10, 100, 1000, 10000)
_OF_LARGE_UPDATES = ("large_updates", "divergence", "saturation")


def judge(case: Case) -> Lead | None:
    step, trend = case.step, case.trend
    like = next((one for one in case.symptoms if one.cause in _OF_LARGE_UPDATES), None)
    if trend is None or (case.symptoms and like is None):
        return None
    first, now = trained_weights(case.first), trained_weights(step.captured)
    moves = {
        name: now[name].astype(np.float64) - array
        for name, array in first.items()
        if name in now and now[name].shape == array.shape and array.dtype.kind != "c"
    }
    moved = total_norm(moves) / max(total_norm(first), 1e-30)
    is_low = like is None and moved < _BARELY_MOVED
    factors = _HIGHER if is_low else _LOWER
    changes = [change for factor in factors if (change := rate_change(case.first, trend.peak_rate, factor))]
    by_hand = next((one.location for one in step.writes if step.trace.trained >> one.place & 1), None)
    at = case.optimizer_line if step.graph.optimizer else by_hand
    if like is not None:
        like = replace(like, file=at.file, line=at.line, source=()) if at else like
        cause = "learning_rate" if like.kind == "dead_units" else like.cause
        return Lead(replace(like, cause=cause), changes, must_gain=0.1)
    baseline = case.baselines.get("")
    if baseline is None:
        return None
    rate = f" of {format_number(trend.peak_rate)}" if trend.peak_rate > 0 else ""
    message = (
        f"The learning rate{rate} is too {'low' if is_low else 'high'}. In {step.number:,} steps the "
        f"weights have moved by {format_number(moved)} times their first norm, and the model scores "
        f"{format_number(baseline['loss'])}, where a constant guess scores "
        f"{format_number(baseline['constant'])}."
    )
    finding = case.finding(
        "bad_scale", "low_rate" if is_low else "high_rate", message, "Change the learning rate.", at
    )
    return Lead(replace(finding, first_step=0), changes, must_gain=0.1)


RULE = Rule(judge, "the learning rate", needs=("trouble", "real data"), hides=SYMPTOMS)
