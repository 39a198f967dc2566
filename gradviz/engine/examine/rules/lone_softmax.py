"""A softmax over one unit, which always gives 1."""

from __future__ import annotations

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import CROSS_ENTROPIES, GLUE
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types

_MORE_UNITS = (
    "For two classes use a sigmoid with a binary cross-entropy. Otherwise give the layer one unit for "
    "each class."
)
_OTHER_AXIS = "Take it over the axis of the positions that it weighs, as with Softmax(axis=1)."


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
            fix = _OTHER_AXIS if _weighs_positions(case, op) else _MORE_UNITS
            return Lead(case.finding("wrong_loss", "softmax_of_one", message, fix, op), is_lasting=True)
    return None


def _weighs_positions(case: Case, softmax: RanOp) -> bool:
    """As in attention: there is a score for each position, and more layers follow."""
    later = case.step.path[case.step.path.index(softmax) :] if softmax in case.step.path else ()
    return len(softmax.inputs[0].shape) > 2 and any(op.type in op_types.PRODUCTS for op in later)


def _is_one_unit(logits: Value) -> bool:
    """Attention over a single key has the same shape, but no layer of one unit."""
    op = logits.before(GLUE).op
    return (
        op is not None
        and bool(logits.data)
        and any(tensor.state and not tensor.data and tensor.shape[-1:] == (1,) for tensor in op.inputs)
    )


RULE = Rule(judge, "a softmax over one unit", hides=SYMPTOMS)
