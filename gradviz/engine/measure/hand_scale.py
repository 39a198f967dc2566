"""Finds a loss scale that the program applies itself: it multiplies the loss and divides every gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.graph import Key, Op, OpGraph, key_of
from gradviz.engine.ops.op_types import ALIAS, DIVISIONS, PLACEHOLDERS, SCALINGS
from gradviz.engine.ops.scalars import is_scalar, origin, scalar_value
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.op_log import OpLog

_COPIES = (ALIAS, "Identity", "Cast", "UnsortedSegmentSum")
_UPDATES = ("AssignSubVariableOp", "AssignAddVariableOp", "AssignSub", "AssignAdd", "Sub", "AddV2", "Neg")
_SETTINGS = (*PLACEHOLDERS, "VariableV2", "VarHandleOp")
MOST_LOOKS = 32  # A program may skip the division on the first steps, while its scale overflows.
_USUAL_SCALE = 128  # From here on, a power of two is no loss weight that a learning rate happens to undo.


@dataclass(frozen=True)
class Multiplier:
    """A scalar that the target was multiplied by last, and so may be a loss scale."""

    position: int  # Among the product's two inputs, or 2 for `output_gradients`.
    scale: Tensor
    loss: Any

    @property
    def may_enlarge(self) -> bool:
        return (scalar_value(self.scale) or math.inf) > 1

    @property
    def is_large(self) -> bool:
        return (scalar_value(self.scale) or 0) >= _USUAL_SCALE


def multipliers(call: GradientCall, log: OpLog) -> list[Multiplier]:
    if call.scale is not None or len(call.targets) != 1 or not isinstance(call.targets[0], tf.Tensor):
        return []
    target = call.targets[0]
    if call.seed is not None:
        return (
            [Multiplier(2, call.seed, target)] if is_scalar(target) and _could_be_a_scale(call.seed) else []
        )
    if tf.executing_eagerly():
        op_type, inputs = log.producer_of(target)
        if op_type == "Cast":
            op_type, inputs = log.producer_of(inputs[0])
    else:
        target = origin(target)
        op_type, inputs = (target.op.type, target.op.inputs) if tf.is_symbolic_tensor(target) else ("", ())
    if op_type != "Mul":
        return []
    return [Multiplier(at, inputs[at], inputs[1 - at]) for at in (1, 0) if _could_be_a_scale(inputs[at])]


def undone(candidates: Sequence[Multiplier], gradients: Sequence[Any], trace: OpGraph) -> Multiplier | None:
    """The one by which every gradient is divided, if any."""
    keys = [key_of(gradient) for gradient in gradients if gradient is not None]
    changing = (candidate for candidate in candidates if keys and scalar_value(candidate.scale) != 1)
    return next(
        (
            candidate
            for candidate in changing
            if all(_is_divided(trace, key, candidate.scale) for key in keys)
        ),
        None,
    )


def _could_be_a_scale(tensor: Any) -> bool:
    if not is_scalar(tensor):
        return False
    if (value := scalar_value(tensor)) is not None:
        return 0 < value < math.inf
    source = origin(tensor)
    return bool(tf.is_symbolic_tensor(source) and source.op.type in _SETTINGS)


def _is_divided(trace: OpGraph, key: Key, scale: Tensor, reach: int = 6) -> bool:
    for op in trace.consumers.get(key, ()) if reach else ():
        position = op.inputs.index(key)
        other = op.given[1 - position] if len(op.given) == len(op.inputs) == 2 else None
        if op.type in DIVISIONS and position == 0 and _is_same(other, scale):
            return True
        if op.type == "Mul" and _is_reciprocal(other, scale) and not _is_a_rate(trace, op, scale):
            return True
        passes_on = op.type in _COPIES or (op.type in SCALINGS and is_scalar(other))
        if passes_on and any(_is_divided(trace, result, scale, reach - 1) for result in op.outputs):
            return True
    return False


def _is_same(tensor: Any, scale: Tensor) -> bool:
    if not is_scalar(tensor):
        return False
    return origin(tensor) is origin(scale) or _are_close(scalar_value(tensor), scalar_value(scale))


def _is_reciprocal(tensor: Any, scale: Tensor) -> bool:
    if not is_scalar(tensor):
        return False
    source = origin(tensor)
    if tf.is_symbolic_tensor(source) and source.op.type in ("Reciprocal", *DIVISIONS):
        *numerator, divisor = source.op.inputs
        return all(scalar_value(factor) == 1 for factor in numerator) and _is_same(divisor, scale)
    value = scalar_value(tensor)
    return bool(value) and _are_close(1 / value if value else None, scalar_value(scale))


def _is_a_rate(trace: OpGraph, product: Op, scale: Tensor) -> bool:
    """`w -= 0.1 * gradient` beside `loss = 10 * error` is a coincidence."""
    value = scalar_value(scale) or 0
    if value >= _USUAL_SCALE and math.log2(value).is_integer():
        return False
    return any(op.type in _UPDATES for key in product.outputs for op in trace.consumers.get(key, ()))


def _are_close(first: float | None, second: float | None) -> bool:
    return first is not None and second is not None and math.isclose(first, second, rel_tol=1e-6)
