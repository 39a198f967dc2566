"""An update that raises the model's error: a sign is wrong, in the loss or in the update."""

from __future__ import annotations

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.examined_step import cosine
from gradviz.engine.examine.fits import CROSS_ENTROPIES
from gradviz.engine.examine.recomputation import Recomputation

_ALIGNED = 0.3  # Adam's first step has a cosine of about 0.6 with the gradient.
_MAY_TURN_NEGATIVE = ("Log", "Exp", "Sub", "AddV2", "Add")


def judge(case: Case) -> Lead | None:
    step, trace = case.step, case.step.trace
    fits = [
        fit
        for fit in step.fits
        if fit.is_supervised
        and (
            fit.kind == "distance"
            or fit.op.type in CROSS_ENTROPIES
            or 0 <= fit.target.numbers.min() <= fit.target.numbers.max() <= 1
        )
    ]
    # An attack or an adversary climbs on purpose, through weights that it does not train.
    fixed = trace.root.state & ~trace.trained
    is_through_others = any(
        fixed >> at & 1 and array.ndim > 1 for at, array in enumerate(step.captured.state)
    )
    terms = [term for term in step.terms if term.has_data]
    if step.captured is not case.first or is_through_others or len(terms) != 1 or not fits:
        return None
    later = Recomputation(trace, fits[0].op.outputs[0], fits[0].summand.top).ops
    if fits[0].kind == "distance" and any(op.type in _MAY_TURN_NEGATIVE for op in later):
        return None  # As a log-likelihood or a kernel, whose sign says nothing.
    changes = {name: step.changes[at] for name, at in step.places.items() if at in step.changes}
    gradients = {name: step.gradients[name] for name in changes if name in step.gradients}
    alignment, loss = cosine(changes, gradients), step.term_loss(terms[0])
    if not alignment * np.sign(loss) > _ALIGNED:
        return None
    if loss < 0:
        message = (
            f"The loss is the model's error with a minus sign ({format_number(loss)}), so minimising it "
            "makes the model worse."
        )
        fix, at = (
            "Flip the loss's sign. A cross-entropy is minus the sum of target times log prediction.",
            terms[0].location,
        )
    else:
        message = (
            f"The update goes uphill: its cosine with the gradient is {alignment:+.2f}, so each step raises "
            "the loss."
        )
        fix = "Subtract the gradient (assign_sub), and keep the learning rate positive."
        at = next(write.location for write in step.writes if trace.trained >> write.place & 1)
    return Lead(case.finding("wrong_update", "uphill", message, fix, at), is_lasting=True)


RULE = Rule(judge, "the update's direction", needs=("the update",), hides=SYMPTOMS)
