"""Clipping that is written by hand, and removes the gradient's signal."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.examined_step import cosine, total_norm
from gradviz.engine.examine.fits import CLIPS

_TURNED, _SHRUNK = 0.9, 1e-3
_FEWEST_ELEMENTS = 8


def judge(case: Case) -> Lead | None:
    step = case.step
    if any(finding.kind == "over_clipping" for finding in case.symptoms):
        return None
    updates = [write.value for write in step.writes]
    clips = [
        op
        for op in step.trace.leading_to(updates)
        if op.type in CLIPS | {"Relu"}
        and op.inputs[0].gradients
        and op.inputs[0].size > 1  # The trace follows a single number through no more than one op.
        and not any(tensor.gradients for tensor in op.inputs[1:])
    ]
    starts = {
        op.outputs[0]: op.inputs[0].before(CLIPS) for op in clips if op.inputs[0].before(CLIPS).op is None
    }
    lasts = {start: value for value, start in starts.items()}
    before, after = (
        {str(at): value.numbers for at, value in enumerate(values)}
        for values in (lasts.keys(), lasts.values())
    )
    if not lasts or not total_norm(before) > 0:
        return None
    kept = total_norm(after) / total_norm(before)
    is_one_sided = all((array >= 0).all() for array in after.values()) or all(
        (array <= 0).all() for array in after.values()
    )
    is_one_sided &= (
        sum(array.size for array in before.values()) > _FEWEST_ELEMENTS
        and not cosine(before, after) > _TURNED
    )
    if not (is_one_sided or (kept < _SHRUNK and case.is_in_trouble)):
        return None
    what = (
        "leaves elements of one sign only, so each weight can move in just one direction"
        if is_one_sided
        else f"leaves {kept:.2%} of their norm"
    )
    fix = (
        "Clip to the same bound on both sides, or better by tf.clip_by_global_norm, with a bound near the "
        "gradient's usual norm."
    )
    message = (
        f"The gradients are clipped by hand, which {what}. Their norm goes from "
        f"{format_number(total_norm(before))} to {format_number(total_norm(after))}."
    )
    return Lead(
        replace(case.finding("over_clipping", "by_hand", message, fix, clips[0]), first_step=0),
        is_lasting=is_one_sided,
    )


RULE = Rule(judge, "clipping by hand", needs=("the update",), hides=SYMPTOMS)
