"""A learning rate that is too high or too low. Only a trial can tell."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import rate_change

_BARELY_MOVED, _THROWN_ABOUT = 0.15, 3  # Of the weights' first norm.
_LOWER, _HIGHER = (0.1, 0.01, 0.001), (10, 100, 1000, 10000)
_OF_LARGE_UPDATES = ("large_updates", "divergence", "saturation")


def judge(case: Case) -> Lead | None:
    step, trend, baseline = case.step, case.trend, case.baselines.get("")
    like = next((symptom for symptom in case.symptoms if symptom.cause in _OF_LARGE_UPDATES), None)
    if trend is None or (like is None and (case.symptoms or baseline is None)):
        return None
    is_low = like is None and case.moved < _BARELY_MOVED
    factors: tuple[float, ...] = _HIGHER if is_low else _LOWER
    if not case.is_in_trouble:  # It does learn, so a rate that is only ten times off is no fault.
        factors = factors[1:3] if is_low or case.moved > _THROWN_ABOUT else ()
    changes = [change for factor in factors if (change := rate_change(case.first, trend.peak_rate, factor))]
    if not changes:
        return None
    by_hand = next((write.location for write in step.writes if step.trace.trained >> write.place & 1), None)
    at = case.optimizer_line if step.graph.optimizer else by_hand
    if like is not None:
        like = replace(like, file=at.file, line=at.line, source=()) if at else like
        return Lead(
            replace(like, cause="learning_rate" if like.kind == "dead_units" else like.cause),
            changes,
            case.gain_to_show,
        )
    assert baseline is not None
    rate = f" of {format_number(trend.peak_rate)}" if trend.peak_rate > 0 else ""
    message = (
        f"The learning rate{rate} is too {'low' if is_low else 'high'}. In {step.number:,} steps the "
        f"weights have moved by {format_number(case.moved)} times their first norm, and the model scores "
        f"{format_number(baseline['loss'])}, where a constant guess scores "
        f"{format_number(baseline['constant'])}."
    )
    finding = case.finding(
        "bad_scale", "low_rate" if is_low else "high_rate", message, "Change the learning rate.", at
    )
    return Lead(replace(finding, first_step=0), changes, case.gain_to_show)


RULE = Rule(judge, "the learning rate", needs=("a poor fit", "real data"), hides=SYMPTOMS)
