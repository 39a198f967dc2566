"""A stream that is stalled or getting worse. Any finding that gives a cause hides this one."""

from __future__ import annotations

from collections.abc import Sequence

from gradviz.core.findings import Finding
from gradviz.diagnosis import learning
from gradviz.diagnosis.evidence import Evidence
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.trend import Trend

_STEPS_WHILE_RUNNING = 5000  # A plateau may yet end.


def state_of(evidence: Evidence, trend: Trend, traced: Sequence[Finding] = ()) -> learning.LearningState:
    judged = learning.judge(trend, evidence.stream.info, bool(evidence.recording.meta.get("synthetic_data")))
    # Such a model trains well, and then predicts NaN.
    if judged.state in ("learning", "converged") and any(finding.cause == "statistics" for finding in traced):
        return learning.LearningState("unknown", f"{judged.reason} But inference reads a NaN or Inf.")
    return judged


def judge(evidence: Evidence) -> Finding | None:
    if "baseline" not in evidence.stream.info or not (
        evidence.is_at_rest or evidence.steps >= _STEPS_WHILE_RUNNING
    ):
        return None
    state, reason = state_of(evidence, Trend.of(evidence))
    if state not in ("stalled", "worsening"):
        return None
    message = f"After {evidence.steps:,} steps the model is no better than a constant guess. {reason}"
    fix = (
        "No cause was found in the step. Check that each example still has its own target after shuffling "
        "and batching, and that the inputs can tell the targets apart. Then try to fit one batch alone."
    )
    return evidence.finding("not_learning", "warning", state, message, fix, (), 0, "gradient")


RULE = Rule(judge, "whether the model beats a constant guess", needs=("many steps",))
