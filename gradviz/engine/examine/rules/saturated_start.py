"""A hidden sigmoid or tanh that the initial weights saturate, in a model that does not learn."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.saturation import MOSTLY, flat_share, unscaled_input

_BARELY_MOVED = 0.15  # Else the updates may have driven it there.
_EXPLAINED = ("vanishing", "zero_gradient")


def judge(case: Case) -> Lead | None:
    step, ends = case.step, set(case.step.loss_ops)
    if any(symptom.kind not in _EXPLAINED or symptom.cause == "zero_weights" for symptom in case.symptoms):
        return None
    if case.moved > _BARELY_MOVED or unscaled_input(step):
        return None
    for op in (
        op for op in step.path if op.type in ("Sigmoid", "Tanh") and op not in ends and op.is_top_level
    ):
        if (
            op.inputs[0].data
            and op.inputs[0].state & step.trace.trained
            and (share := flat_share(op.outputs[0])) > MOSTLY
        ):
            numbers = op.inputs[0].numbers
            message = (
                f"The gradient dies at {case.describe(op)}, which is saturated for {share:.0%} of its "
                f"inputs. They lie from {format_number(numbers.min())} to {format_number(numbers.max())}, "
                "and the weights have hardly moved since their initialisation."
            )
            fix = "Start the weights before it small and centred on zero, as Glorot's initialisation does."
            finding = replace(case.finding("vanishing", "saturation", message, fix, op), first_step=0)
            for like in case.symptoms[:1]:
                finding = replace(finding, kind=like.kind, variables=like.variables)
            return Lead(finding)
    return None


RULE = Rule(judge, "units that start saturated", needs=("trouble",), hides=_EXPLAINED)
