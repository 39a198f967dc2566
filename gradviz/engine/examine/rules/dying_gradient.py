"""Names the op at which the gradient first becomes zero, or mere rounding noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import replacing
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.fits import CLIPS
from gradviz.engine.examine.rules.cancelled_input import NORMALISE_OVER_MORE
from gradviz.engine.examine.saturation import unscaled_input
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types

_DEAD = 1e-4  # Of what came in.
_SATURATED = 4
_FLAT = "It is flat where it is used.", "Replace it with an op that has a slope there."
_WHY = {
    **dict.fromkeys(
        CLIPS,
        (
            "Its inputs all lie beyond its bound, where a clip is flat.",
            "Start the value inside the bounds, as with its initializer or bias. Or clip only when "
            "predicting, not in the loss.",
        ),
    ),
    **dict.fromkeys(
        ("Sigmoid", "Tanh", "Softmax", "Softplus", "Elu", "Selu"),
        (
            "It is saturated.",
            "Scale the inputs, start from smaller weights, or lower the learning rate. Compute the loss "
            "from logits.",
        ),
    ),
    "Sign": (
        "A sign has no slope.",
        "Use a smooth stand-in such as tanh, or a straight-through estimator: x + "
        "tf.stop_gradient(tf.sign(x) - x).",
    ),
    **dict.fromkeys(
        ("Select", "SelectV2"),
        ("Its condition never picks that input.", "Check the condition: a mask may be inverted."),
    ),
    "Mul": (
        "It multiplies by zero.",
        "Look at the other factor: a mask, a weight or an input that is all zeros.",
    ),
}
_CANCELLED = (
    "The value cancels itself there, as when a single feature is normalised, so nothing of it is left.",
    NORMALISE_OVER_MORE,
)
_ONE_VALUE = (
    "It is taken over an axis of length 1, so it always gives 1.",
    "Take it over the axis that holds the choices, and see that there is more than one.",
)
# These have findings of their own, which know more of the run.
_OWN_CAUSES = ("zero_weights", "switched_off", "cancelled", "saturation")


def judge(case: Case) -> Lead | None:
    step, kinds = case.step, ("zero_gradient", "vanishing")
    like = next((symptom for symptom in case.symptoms if symptom.kind in kinds), None)
    if any(
        symptom.kind not in (*kinds, "not_updated") or symptom.cause in _OWN_CAUSES
        for symptom in case.symptoms
    ):
        return None
    is_the_input = unscaled_input(step) is not None  # Which saturates what follows, and has its own rule.
    for op in reversed(step.path) if step.can_be_differentiated else ():
        takes_weights = op.type in CLIPS | {"Sign"}  # As for a temperature or a variance.
        for value in (
            tensor
            for tensor in op.inputs
            if tensor.state & step.trace.trained and (tensor.data or takes_weights)
        ):
            if (death := _death_at(case, op, value, is_zero_only=like is not None)) is None:
                continue
            if is_the_input and op.type in ("Sigmoid", "Tanh"):
                return None
            arriving, is_cancelled = death
            if not (case.is_in_trouble or is_cancelled):  # Rounding noise has no symptom of its own.
                return None
            names = _dead_variables(case, value, _DEAD * arriving, from_the_start=like is None)
            if names:
                return _lead(case, op, value, arriving, is_cancelled, names, like)
    return None


def _death_at(case: Case, op: RanOp, value: Value, is_zero_only: bool) -> tuple[float, bool] | None:
    """The norm that comes in, and whether it is lost because parts cancel."""
    backward, scale = case.step.backward, case.step.scale
    if (left := backward.norms.get(value)) is None:
        return None
    part, giver = backward.largest_parts.get(value, (0.0, op))
    if left < _DEAD * part:
        return (part / scale, True) if giver is op else None
    arriving = max(backward.norms.get(output, 0) for output in op.outputs)
    is_saturated = op.type in ("Sigmoid", "Tanh") and np.median(np.abs(value.numbers)) > _SATURATED
    is_flat = left == 0 or (is_saturated and not is_zero_only)
    # A dead ReLU and a matrix of zeros have findings of their own.
    is_named = op.type not in op_types.PRODUCTS | {"Relu"}
    return (arriving / scale, False) if is_flat and is_named and left < _DEAD * arriving else None


def _dead_variables(case: Case, value: Value, bound: float, from_the_start: bool) -> list[str]:
    """None, unless the nearest layer before the value is among them: else the gradient has another way."""
    step, trace = case.step, case.step.trace
    dead = [
        name
        for name in trace.names_in(value.state)
        if name in step.gradients and total_norm(step.gradients, [name]) <= bound
    ]
    if from_the_start:
        first = case.first_look.term_norms
        largest = max(first.values(), default=0)
        dead = [
            name
            for name in dead
            if all(norm <= _DEAD * largest for cell, norm in first.items() if cell[1] == name)
        ]
    weights = (
        tensor
        for op in reversed(trace.leading_to([value]))
        for tensor in op.inputs
        if tensor.state & trace.trained and not tensor.data
    )
    nearest = next(weights, None) if value.data else value
    return dead if nearest and set(trace.names_in(nearest.state & trace.trained)) <= set(dead) else []


def _lead(
    case: Case,
    op: RanOp,
    value: Value,
    arriving: float,
    is_cancelled: bool,
    names: list[str],
    like: Finding | None,
) -> Lead:
    why, fix = _CANCELLED if is_cancelled else _WHY.get(op.type, _FLAT)
    if op.type == "Softmax" and value.shape[-1:] == (1,):
        why, fix = _ONE_VALUE
    left, numbers = case.step.backward.norms[value] / case.step.scale, value.numbers
    low, high = format_number(numbers.min()), format_number(numbers.max())
    inputs = f"Its input is {low}" if low == high else f"Its inputs lie from {low} to {high}"
    message = (
        f"The gradient dies at {case.describe(op)}: its norm is {format_number(arriving)} after that op, "
        f"and {f'only {format_number(left)}' if left else 'exactly zero'} before it. {why} {inputs}. "
        f"So {format_names(names)} cannot learn."
    )
    finding = case.finding("zero_gradient", "flat_op", message, fix, op, names)
    if like:
        finding = replace(finding, kind=like.kind, severity=like.severity, variables=like.variables)
    is_removable = op.type in CLIPS | {"Sign"} and value is op.inputs[0]
    changes = replacing(op, "Identity", "without that op", "that op removed") if is_removable else []
    return Lead(replace(finding, first_step=like.first_step if like else 0), changes)


RULE = Rule(
    judge,
    "ops that stop the gradient",
    needs=("a poor fit",),
    hides=("zero_gradient", "vanishing", "not_updated"),
)
