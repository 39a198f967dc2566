"""One term's gradient is so large that another term is not learned."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import permutations

from gradviz.core.formatting import format_number
from gradviz.diagnosis import learning
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange, as_tensors
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.examine.terms import LossTerm

_AT_FIRST, _STILL = 100, 10  # Ratios of the norms.
_MEANT_TO_BE_SMALL = 0.1  # A weight.
_LEARNED = 0.5


def judge(case: Case) -> Lead | None:
    step, first = case.step, case.first_look
    for (large, ours), (small, theirs) in permutations(step.term_gradients.items(), 2):
        shared = [name for name in ours if name in theirs]
        at_first = [
            math.hypot(*(first.term_norms.get((term.name, name), 0) for name in shared))
            for term in (large, small)
        ]
        now = total_norm(ours, shared), total_norm(theirs, shared)
        if not (
            at_first[0] > _AT_FIRST * at_first[1] > 0
            and now[0] > _STILL * now[1]
            and _is_unlearned_error(case, small)
        ):
            continue
        ratio = float(f"{at_first[0] / at_first[1]:.1g}")
        message = (
            f"The term {large.name} drowns the term {small.name}. In the variables that they share, its "
            f"gradient was {at_first[0] / at_first[1]:,.0f} times as large at first, and is "
            f"{now[0] / now[1]:,.0f} times now. {small.name} has gone from "
            f"{format_number(first.term_losses[small.name])} to {format_number(step.term_loss(small))}."
        )
        fix = (
            f"Bring the terms to one scale: standardise the targets or units behind {large.name}, or give "
            f"it a loss weight of about {format_number(1 / ratio)}."
        )
        finding = case.finding("bad_scale", "drowned_term", message, fix, large.location, shared)
        added, scored = as_tensors(step, large, 1 / ratio - 1), as_tensors(step, small, 1)
        text = f"{large.name} weighted by {format_number(1 / ratio)}"
        return Lead(
            replace(finding, first_step=0),
            [TrialChange(text, text, added_to_loss=added, scored=scored, scored_name=small.name)]
            * bool(added and scored),
        )
    return None


def _is_unlearned_error(case: Case, term: LossTerm) -> bool:
    """A penalty, a bonus or a term with a small weight is not meant to fall."""
    baseline, loss = case.baselines.get(term.name), case.step.term_loss(term)
    if any(abs(summand.weight) < _MEANT_TO_BE_SMALL or summand.is_a_penalty for summand in term.summands):
        return False
    if baseline is not None:
        return learning.gain(baseline) < 0.3 and loss > _LEARNED * case.first_look.term_losses.get(
            term.name, math.inf
        )
    is_an_error = all(
        summand.core.made_by in ("Square", "Abs", "SquaredDifference")
        and (
            summand.core.made_by == "SquaredDifference"
            or summand.core.before(["Square", "Abs", *GLUE]).made_by == "Sub"
        )
        for summand in term.summands
    )
    first = case.first_look.term_losses.get(term.name, math.inf)
    return (
        is_an_error
        and _LEARNED * first < loss < first / _LEARNED
        and loss > 1e-4 * abs(sum(map(case.step.term_loss, case.step.terms)))
    )


RULE = Rule(judge, "a term that drowns another", needs=("a rest", "many steps", "real data"), hides=SYMPTOMS)
