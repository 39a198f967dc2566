"""Names the op at which the gradient first becomes zero, or mere rounding noise."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import replacing
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.fits import CLIPS
from gradviz.engine.ops import op_types

_DEAD = 1e-4  # Of what came in.
_FLAT = "It is flat where it is used."
_WHY = {
    **dict.fromkeys(
        CLIPS,
        (
            "Its inputs all lie beyond its bound, where a clip is flat.",
            "Clip only when predicting, not in the loss. Or start the output inside the bounds, as with its bias.",
        ),
    ),
    **dict.fromkeys(
        ("Sigmoid", "Tanh", "Softmax", "Softplus", "Elu", "Selu"),
        (
            "It is saturated.",
            "Scale the inputs, start from smaller weights, or lower the learning rate. Compute the loss from logits.",
        ),
    ),
    "Sign": (
        "A sign has no slope.",
        "Use a smooth stand-in such as tanh, or a straight-through estimator: x + tf.stop_gradient(tf.sign(x) - x).",
    ),
    "Mul": (
        "It multiplies by zero.",
        "Look at the other factor: a mask, a weight or an input that is all zeros.",
    ),
}
_CANCELLED = (
    "What it subtracts is the value itself, as when a single feature is normalised, so nothing of the input is left.",
    "Normalise over more than one feature, or remove this normalisation.",
)
# These have findings of their own, which know more of the run.
_OWN_CAUSES = ("zero_weights", "switched_off", "cancelled")


def judge(case: Case) -> Lead | None:
    step, norms = case.step, case.step.backward.norms
    symptoms = [one for one in case.symptoms if one.kind in ("zero_gradient", "vanishing")]
    if not step.can_be_differentiated or any(
        one.kind not in ("zero_gradient", "vanishing", "not_updated") or one.cause in _OWN_CAUSES
        for one in case.symptoms
    ):
        return None
    for op in reversed(step.path):
        arriving = max((norms.get(value, 0) for value in op.outputs), default=0)
        for value in (
            one for one in op.inputs if one.state & step.trace.trained and one.data and one in norms
        ):
            part, giver = step.backward.largest_parts.get(value, (0.0, op))
            is_cancelled = norms[value] < _DEAD * part and giver is op
            if not (
                is_cancelled
                or (
                    norms[value] < _DEAD * arriving
                    and part < _DEAD * arriving
                    and op.type not in op_types.PRODUCTS | op_types.DIVISIONS | {"Mean", "Relu"}
                )
            ):
                continue
            names = [
                name
                for name in step.trace.names_in(value.state)
                if name in step.gradients
                and total_norm(step.gradients, [name]) <= 100 * _DEAD * max(arriving, part) / step.scale
            ]
            is_zero = norms[value] == 0
            if not names or (
                not (is_zero or is_cancelled) and (symptoms or op.type not in _WHY or op.type == "Mul")
            ):
                continue
            why, fix = (
                _CANCELLED
                if is_cancelled
                else _WHY.get(op.type, (_FLAT, "Replace it with an op that has a slope there."))
            )
            left = "exactly zero" if is_zero else f"only {format_number(norms[value] / step.scale)}"
            numbers = value.numbers
            message = (
                f"The gradient dies at {case.describe(op)}: its norm is {format_number(max(arriving, part) / step.scale)} after that op, and {left} before it. "
                f"{why} Its inputs lie from {format_number(numbers.min())} to {format_number(numbers.max())}. So {format_names(names)} cannot learn."
            )
            like = symptoms[0] if symptoms else None
            if like and like.cause == "saturation":
                return None  # The updates drove it there, which the rate's rule looks into.
            finding = case.finding(
                like.kind if like else "zero_gradient",
                "flat_op",
                message,
                fix,
                op,
                like.variables if like else names,
                like.severity if like else "warning",
            )
            changes = (
                replacing(op, "Identity", "without that op", "that op removed")
                if op.type in ("Maximum", "Minimum", "Sign") and value is op.inputs[0]
                else []
            )
            return Lead(replace(finding, first_step=like.first_step if like else 0), changes)
    return None


RULE = Rule(
    judge,
    "ops that stop the gradient",
    needs=("trouble",),
    hides=("zero_gradient", "vanishing", "not_updated"),
)
