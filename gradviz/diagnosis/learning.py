"""Whether a stream learns: judged against the best constant guess, and by whether the input matters."""

from __future__ import annotations

import math
from typing import NamedTuple

from gradviz.core.formatting import format_number
from gradviz.core.stream_info import Baseline, Learning, StreamInfo
from gradviz.diagnosis.trend import Trend

FEWEST_STEPS = 150  # Many a sound model is still on its first plateau before.
WORTHWHILE = 0.02  # Of the constant's loss.
_FAR_WORSE = -0.25
_FAR_BETTER = 10  # Times.
_STILL_FALLING = 0.05
_RUNAWAY = 1000
_WORDS: dict[Learning, str] = {
    "learning": "Learning",
    "converged": "Converged",
    "stalled": "Stalled",
    "worsening": "Getting worse",
    "unknown": "Cannot tell whether it learns",
}


class LearningState(NamedTuple):
    state: Learning
    reason: str


def in_words(state: Learning) -> str:
    return _WORDS.get(state, _WORDS["unknown"])


def gain(baseline: Baseline, errors: float = 0) -> float:
    """The share of the constant's loss that the model saves, plus so many standard errors."""
    saved = baseline["constant"] - baseline["loss"] + errors * baseline["constant_error"]
    return saved / abs(baseline["constant"]) if baseline["constant"] else math.nan


def is_recent(baseline: Baseline, steps: int) -> bool:
    return baseline["step"] >= steps // 3


def uses_its_input(baseline: Baseline) -> bool:
    """Whether its answers suit their own examples better than others."""
    lost = baseline["mixed"] - baseline["loss"]
    return lost > max(2 * baseline["mixed_error"], 1e-3 * abs(baseline["loss"]))


def _is_far_better(baseline: Baseline) -> bool:
    """Then it hardly matters how much the constant's own loss varies from batch to batch."""
    others = min(baseline["constant"], baseline["mixed"])
    return baseline["batches"] > 1 and 0 <= _FAR_BETTER * baseline["loss"] < others


def judge(trend: Trend, info: StreamInfo, is_synthetic: bool) -> LearningState:
    story = f"The loss went from {format_number(trend.opening)} to {format_number(trend.late)}"
    baseline = info.get("baseline")
    if not trend.is_finite:
        return LearningState("worsening", "The loss is NaN or Inf.")
    if math.isnan(trend.opening + trend.late):
        return LearningState("unknown", "No loss was recorded.")
    if is_synthetic:
        return LearningState("unknown", f"{story}, but the data is synthetic.")
    if info.get("has_rival"):
        return LearningState("unknown", f"{story}, but another model is trained against this one.")
    is_falling = trend.has_fallen(trend.middle, _STILL_FALLING)
    progress: Learning = "learning" if is_falling or trend.steps < FEWEST_STEPS else "converged"
    if baseline is None or not is_recent(baseline, trend.steps):
        has_learned = trend.late >= 0 and trend.has_fallen(trend.opening, 0.5) and not trend.has_risen
        return (
            LearningState(progress, f"{story}.")
            if has_learned
            else LearningState("unknown", f"{story}, and no target was found to judge that by.")
        )
    story += (
        f". On {baseline['batches']} late {'batch' if baseline['batches'] == 1 else 'batches'} the model "
        f"scores {format_number(baseline['loss'])}, and the best constant guess "
        f"{format_number(baseline['constant'])}"
    )
    if (gain(baseline, -2) > WORTHWHILE and uses_its_input(baseline)) or _is_far_better(baseline):
        return LearningState("unknown" if trend.has_risen else progress, f"{story}.")
    is_no_better = gain(baseline, 2) < WORTHWHILE and (
        not uses_its_input(baseline) or gain(baseline) < _FAR_WORSE
    )
    if not is_no_better:
        return LearningState("unknown", f"{story}, but the difference is within the noise.")
    if trend.steps < FEWEST_STEPS and not (trend.has_risen and trend.late > _RUNAWAY * trend.opening > 0):
        return LearningState("unknown", f"{story}, but the run is short.")
    story += "." if uses_its_input(baseline) else ". Its answers suit other examples as well as their own."
    if trend.has_risen:
        return LearningState("worsening", story)
    return LearningState(
        "unknown" if trend.has_fallen(trend.middle, 2 * _STILL_FALLING) else "stalled", story
    )
