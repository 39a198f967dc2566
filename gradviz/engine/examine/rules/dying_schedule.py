"""A learning rate that decays to nothing early in the run."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange

_EARLY, _HALFWAY = 0.3, 0.5  # Of the run.


def judge(case: Case) -> Lead | None:
    trend = case.trend
    if trend is None or trend.rate_dies_at is None or trend.rate_dies_at > _HALFWAY * trend.steps:
        return None
    peak = format_number(trend.peak_rate)
    message = (
        f"The schedule takes the learning rate from {peak} to under a hundredth of that by step "
        f"{trend.rate_dies_at:,} of {trend.steps:,}. The rest of the run changes almost nothing."
    )
    fix = (
        "Let the rate decay more slowly. A schedule's decay_steps count batches, not epochs, and a callback "
        "is given the rate as it has already decayed."
    )
    finding = replace(
        case.finding("bad_scale", "schedule_dies", message, fix, case.optimizer_line),
        first_step=trend.rate_dies_at,
    )
    change = TrialChange(
        f"a constant learning rate of {peak}", f"a constant rate of {peak}", rate=trend.peak_rate
    )
    if trend.rate_dies_at > _EARLY * trend.steps:
        return Lead(finding, [change], must_gain=0.5)
    return Lead(finding, [change], must_gain=0.25, stands_untested=case.is_in_trouble)


RULE = Rule(judge, "a schedule that dies early", needs=("a rest", "many steps"), hides=("not_updated",))
