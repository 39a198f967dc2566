"""A regulariser that outweighs the data, and pulls the weights to zero."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange, as_tensors
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.stream_steps import trained_weights

_SHRUNK = 0.3


def judge(case: Case) -> Lead | None:
    step, first = case.step, trained_weights(case.first)
    for term in (term for term in step.terms if all(summand.is_a_penalty for summand in term.summands)):
        names = [name for name in step.trace.names_in(term.state) if name in first and name in step.places]
        before, now = total_norm(first, names), total_norm(trained_weights(step.captured), names)
        scored = tuple(
            pair for other in step.terms if other is not term for pair in as_tensors(step, other, 1)
        )
        if now < _SHRUNK * before and scored and (added := as_tensors(step, term, -0.99)):
            message = (
                f"The term {term.name} outweighs the rest of the loss. It has shrunk the norm of "
                f"{format_names(names, 3)} from {format_number(before)} to {format_number(now)}, and the "
                "model does not learn."
            )
            finding = case.finding(
                "bad_scale",
                "heavy_penalty",
                message,
                "Make that regulariser's weight 100 times smaller.",
                term.location,
                names,
            )
            text = f"{term.name} weighted by 0.01"
            return Lead(
                replace(finding, first_step=0),
                [
                    TrialChange(
                        text, text, added_to_loss=added, scored=scored, scored_name="the rest of the loss"
                    )
                ],
                0.1,
                stands_untested=True,
            )
    return None


RULE = Rule(judge, "a regulariser that outweighs the data", needs=("trouble",), hides=SYMPTOMS)
