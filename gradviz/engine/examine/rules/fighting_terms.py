"""Two terms that pull in opposite directions from the start, in a model that does not learn."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations

from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.examined_step import cosine, total_norm

_OPPOSED = -0.8
_MATCHED = 5  # The ratio of their norms.


def judge(case: Case) -> Lead | None:
    """At any minimum the terms balance, so the last step alone says nothing."""
    for (first, ours), (second, theirs) in combinations(case.step.term_gradients.items(), 2):
        at_first, now = case.first_look.cosines.get((first.name, second.name), 0), cosine(ours, theirs)
        if max(at_first, now) < _OPPOSED and 1 / _MATCHED < total_norm(ours) / total_norm(theirs) < _MATCHED:
            message = (
                f"The terms {first.name} and {second.name} pull against each other: the cosine of their "
                f"gradients was {at_first:.2f} on the first step, and is {now:.2f} now. What one gains the "
                "other loses, and the model does not learn."
            )
            fix = (
                f"Check the sign and the targets of {second.name}. If both are meant, lower the weight of "
                "one."
            )
            return Lead(
                replace(
                    case.finding("bad_scale", "fighting_terms", message, fix, second.location), first_step=0
                )
            )
    return None


RULE = Rule(judge, "terms that fight", needs=("trouble",))
