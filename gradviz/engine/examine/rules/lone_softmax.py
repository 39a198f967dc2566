"""A softmax over one unit, which always gives 1."""

from __future__ import annotations

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import CROSS_ENTROPIES, GLUE
from gradviz.engine.examine.step_trace import Value


def judge(case: Case) -> Lead | None:
    for op in case.step.trace.ops:
        if (
            op.type in ("Softmax", "LogSoftmax", *CROSS_ENTROPIES)
            and op.inputs[0].shape[-1:] == (1,)
            and _is_one_unit(op.inputs[0])
        ):
            subject = (
                "The cross-entropy's softmax"
                if op.type in CROSS_ENTROPIES
                else case.describe(op).capitalize()
            )
            message = (
                f"{subject} is over a single unit, so it gives 1 for every example, whatever the model "
                "learns."
            )
            fix = (
                "For two classes use a sigmoid with a binary cross-entropy. Otherwise give the layer one "
                "unit for each class."
            )
            return Lead(case.finding("wrong_loss", "softmax_of_one", message, fix, op), is_lasting=True)
    return None


def _is_one_unit(logits: Value) -> bool:
    """Attention over a single key has the same shape, but no layer of one unit."""
    op = logits.before(GLUE).op
    return (
        op is not None
        and bool(logits.data)
        and any(one.state and not one.data and one.shape[-1:] == (1,) for one in op.inputs)
    )


RULE = Rule(judge, "a softmax over one unit", hides=SYMPTOMS)
