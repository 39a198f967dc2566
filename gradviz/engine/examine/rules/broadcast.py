"""Shapes (n, 1) and (n,) meet in the loss, so every example is compared with every other."""

from __future__ import annotations

from gradviz.core.formatting import format_shape
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import CLIPS, GLUE
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types, walks

_PAIRING = ("Sub", "SquaredDifference", "Mul", "AddV2", "RealDiv")
_SHAPING = op_types.RESHAPES | {"StridedSlice", "Transpose"}
_AVERAGING = (
    GLUE
    | op_types.SCALINGS
    | CLIPS
    | {
        "Square",
        "Abs",
        "Pow",
        "Neg",
        "Mean",
        "Sum",
        "AddV2",
        "Sub",
        "Sqrt",
        "Log",
        "SelectV2",
        "Select",
        "LessEqual",
        "Less",
    }
)
# Between two predictions these make a ranking loss. Between a prediction and a target, a robust one.
_OF_EACH_ERROR = {"Relu", "Softplus", "Log1p", "Cosh", "Tanh", "Sign", "Greater", "GreaterEqual", "Xlogy"}


def judge(case: Case) -> Lead | None:
    for op in case.step.loss_ops:
        if op.type in _PAIRING and _pairs_all_examples(op) and not _is_meant(case, op):
            first, second, made = (format_shape(value.shape) for value in (*op.inputs, op.outputs[0]))
            message = (
                f"In the loss, {op.type} broadcasts the shapes {first} and {second} to {made}. Each example "
                "is then matched with every other one's value, so the best answer is the same for all."
            )
            fix = "Give both the same shape, with tf.squeeze(x, -1) on one or x[:, None] on the other."
            return Lead(case.finding("wrong_loss", "broadcast", message, fix, op), is_lasting=True)
    return None


def _pairs_all_examples(op: RanOp) -> bool:
    """The shorter shape's axis of examples has met an axis of size 1."""
    short, long = sorted((value.shape for value in op.inputs), key=len)
    if not (all(value.data for value in op.inputs) and 0 < len(short) < len(long)):
        return False
    return short[0] == long[0] > 1 and long[len(long) - len(short)] == 1


def _is_meant(case: Case, op: RanOp) -> bool:
    """As in a ranking loss or a distance to the nearest point, which make the matrix on purpose."""
    first, second = op.inputs
    if first.before(_SHAPING | GLUE) is second.before(_SHAPING | GLUE):
        return True
    long = max(op.inputs, key=lambda value: len(value.shape))
    if (
        long.op
        and long.op.type in _SHAPING
        and long.op.location == op.location
        and long.op.inputs[0].shape != long.shape
    ):
        return True
    ops = set(case.step.loss_ops)
    later = list(
        walks.reach(
            [op],
            lambda reached: [
                user for value in reached.outputs if value.size > 1 for user in value.users if user in ops
            ],
        )
    )
    made = {value for later_op in later for value in later_op.outputs}
    is_masked = any(
        value.size >= op.outputs[0].size and value not in made and not _is_a_broadcast(value)
        for later_op in later[1:]
        for value in later_op.inputs
    )
    usual = _AVERAGING if first.state and second.state else _AVERAGING | _OF_EACH_ERROR
    return is_masked or any(later_op.type not in usual for later_op in later[1:])


def _is_a_broadcast(value: Value) -> bool:
    """As the other half of a cross-entropy that is written by hand."""
    op = value.before(["Neg"]).op
    return op is not None and op.type in _PAIRING and _pairs_all_examples(op)


RULE = Rule(judge, "broadcasting in the loss", hides=SYMPTOMS)
