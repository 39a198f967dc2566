"""Where a model's prediction meets its target, in a term of the loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradviz.engine.examine.step_trace import RanOp, StepTrace, Value
from gradviz.engine.examine.terms import LossTerm, Summand
from gradviz.engine.ops import op_types, walks

FitKind = Literal["distance", "logits", "binary logits", "probabilities"]
CROSS_ENTROPIES = ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
GLUE = op_types.RESHAPES | op_types.IDENTITY_OR_CAST
CLIPS = frozenset({"Minimum", "Maximum", "ClipByValue"})
_SIZES = frozenset({"Square", "Abs", "Pow", "L2Loss", "Softplus", "Cosh", "EuclideanNorm"})
_MOST_WEIGHT_VALUES = 10  # Class weights and masks have few. Rewards and advantages have many.


@dataclass(frozen=True)
class Fit:
    term: LossTerm
    summand: Summand
    kind: FitKind
    op: RanOp  # The one that takes both.
    prediction: Value  # As the model gave it.
    target: Value
    is_supervised: bool  # False where rewards or the like weigh the examples.


def loss_ops(trace: StepTrace, summand: Summand) -> list[RanOp]:
    """Those between the last variables and the summand, in the order in which they ran."""

    def is_weighted(op: RanOp) -> bool:
        return any(
            value.state and not value.data and value.is_float and (value.size > 1 or op.type == "BiasAdd")
            for value in op.inputs
        )

    def earlier(op: RanOp) -> list[RanOp]:
        made = (value.op for value in op.inputs if value.op and value.state & trace.trained and value.data)
        return (
            []
            if op.type in op_types.SHAPE_ONLY
            else [maker for maker in made if not is_weighted(maker) and maker.type not in op_types.PRODUCTS]
        )

    return sorted(
        walks.reach([summand.top.op] if summand.top.op else [], earlier), key=lambda op: op.position
    )


def find_fit(trace: StepTrace, term: LossTerm, summand: Summand) -> Fit | None:
    ops = loss_ops(trace, summand)
    for op in ops:
        predicted = [
            value for value in op.inputs if value.state & trace.trained and value.data and value.is_float
        ]
        given = [value for value in op.inputs if value.data and not value.state]
        if len(predicted) == 1 and len(given) == 1 and (kind := _kind(op, predicted[0], set(ops))):
            target = given[0].before(GLUE)
            later = (
                value
                for later_op in ops
                if later_op.position > op.position and later_op.type in ("Mul", "MatMul")
                for value in later_op.inputs
            )
            weights = [
                value for value in later if value.data & ~target.data and not value.state & trace.trained
            ]
            weights += [
                factor
                for factor in (
                    value
                    for other in ops
                    if other.position > op.position and other.type == "Mul"
                    for value in other.inputs
                )
                if factor.made_by == "StopGradient"
            ]
            return Fit(
                term,
                summand,
                kind,
                op,
                _as_given(predicted[0]),
                target,
                all(map(_is_a_plain_weight, weights)),
            )
    return None


def _kind(op: RanOp, predicted: Value, ops: set[RanOp]) -> FitKind | None:
    if op.type in CROSS_ENTROPIES:
        return "logits" if predicted is op.inputs[0] else None
    if op.type == "SquaredDifference" or (op.type == "Sub" and _is_sized(op.outputs[0], ops)):
        return "distance"
    if op.type in ("Mul", "MulNoNan", "GatherV2", "GatherNd"):
        source = predicted.before(GLUE).made_by
        if source in ("Log", "LogSoftmax"):
            return "logits" if source == "LogSoftmax" else "probabilities"
        siblings = {user.type for user in predicted.users if user in ops}
        return (
            "binary logits"
            if op.type == "Mul" and siblings & {"Select", "SelectV2", "Softplus", "Relu", "Maximum"}
            else None
        )
    return "probabilities" if op.type == "Xlogy" and predicted is op.inputs[1] else None


def _is_sized(difference: Value, ops: set[RanOp]) -> bool:
    users = [user for user in difference.users if user in ops]
    return any(
        user.type in _SIZES
        or (user.type == "Mul" and user.inputs[0] is user.inputs[1])
        or (user.type in GLUE | op_types.DIVISIONS and _is_sized(user.outputs[0], ops))
        for user in users
    )


def _as_given(value: Value) -> Value:
    """Before the loss's own logarithm, clipping and normalising."""
    while (op := value.op) is not None:
        varying = [tensor for tensor in op.inputs if tensor.state and tensor.data]
        is_shift = op.type in ("AddV2", "Sub") and all(
            tensor.size == 1 and not tensor.state for tensor in op.inputs if tensor not in varying
        )
        is_share = (
            op.type == "RealDiv"
            and op.inputs[1].made_by == "Sum"
            and op.inputs[1].before(["Sum"]) is op.inputs[0]
        )
        if not (
            is_share or (len(varying) == 1 and (is_shift or op.type in GLUE | CLIPS | {"Log", "LogSoftmax"}))
        ):
            break
        value = varying[0]
    return value


def _is_a_plain_weight(value: Value) -> bool:
    numbers = value.numbers
    return bool(
        numbers.min(initial=0) >= 0
        and len(np.unique(numbers)) <= min(_MOST_WEIGHT_VALUES, max(2, numbers.size // 3))
    )
