"""A regulariser that outweighs the data: it pulls the weights to zero, or a code to its prior."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange, as_tensors
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.stream_steps import trained_weights
from gradviz.engine.examine.terms import LossTerm

_SHRUNK = 0.3
_GAIN, _GAIN_WITHOUT_SHRINKING = 0.1, 0.3


def judge(case: Case) -> Lead | None:
    step = case.step
    for term in step.terms:
        is_on_weights = all(summand.is_a_penalty for summand in term.summands)
        names = [name for name in step.trace.names_in(term.state) if name in step.places]
        harm = _shrunken_weights(case, names) if is_on_weights else _met_alone(case, term)
        scored = tuple(
            pair for other in step.terms if other is not term for pair in as_tensors(step, other, 1)
        )
        if harm and scored and (added := as_tensors(step, term, -0.99)):
            message = (
                f"The term {term.name} outweighs the rest of the loss. {harm}, and the model does not learn."
            )
            fix = "Make that regulariser's weight 100 times smaller."
            finding = case.finding("bad_scale", "heavy_penalty", message, fix, term.location, names)
            text = f"{term.name} weighted by 0.01"
            return Lead(
                replace(finding, first_step=0),
                [
                    TrialChange(
                        text, text, added_to_loss=added, scored=scored, scored_name="the rest of the loss"
                    )
                ],
                _GAIN if is_on_weights else _GAIN_WITHOUT_SHRINKING,
                stands_untested=is_on_weights,
            )
    return None


def _shrunken_weights(case: Case, names: list[str]) -> str | None:
    first = trained_weights(case.first)
    names = [name for name in names if name in first]
    before, now = total_norm(first, names), total_norm(trained_weights(case.step.captured), names)
    change = f"from {format_number(before)} to {format_number(now)}"
    return f"It has shrunk the norm of {format_names(names, 3)} {change}" if now < _SHRUNK * before else None


def _met_alone(case: Case, term: LossTerm) -> str | None:
    """As a KL term or a penalty on activations is, by a code that says nothing."""
    before, now = case.first_look.term_losses.get(term.name, 0), case.step.term_loss(term)
    is_met = case.baselines and term.name not in case.baselines and abs(now) < _SHRUNK * before
    return f"It has fallen from {format_number(before)} to {format_number(now)}" if is_met else None


RULE = Rule(judge, "a regulariser that outweighs the data", needs=("trouble",), hides=SYMPTOMS)
