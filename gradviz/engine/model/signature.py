"""Learns from a traced forward pass what data a model needs. Tracing changes no weight."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, Literal

import tensorflow as tf

from gradviz.engine.ops.op_types import IDENTITY_OR_CAST, RESHAPES
from gradviz.engine.ops.walks import reach, source_before

_PASS_THROUGH = IDENTITY_OR_CAST | RESHAPES | {"Transpose", "EnsureShape"}
_SLICES = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_CHOICES = ("Select", "SelectV2")  # Keras 3 wraps negative indices around before it gathers.


def final_activation(tensor: Any) -> Literal["softmax", "sigmoid"] | None:
    tensor = source_before(tensor, _PASS_THROUGH)
    if tensor.op.type == "Softmax":
        return "softmax"
    return "sigmoid" if tensor.op.type == "Sigmoid" else None


def softmax_logits(tensor: Any) -> Any | None:
    """Return what goes into the softmax that gives this tensor, if one does."""
    tensor = source_before(tensor, _PASS_THROUGH)
    return tensor.op.inputs[0] if tensor.op.type == "Softmax" else None


def token_limit(tensor: Any) -> tuple[int | None, bool]:
    """Return the length of the shortest table that a tensor indexes, and whether all its elements do."""
    whole = {handed.ref() for handed in _handed_on(tensor, but_not=_SLICES)}
    limits = [
        (length, handed.ref() in whole)
        for handed in _handed_on(tensor)
        for op in handed.consumers()
        if (length := _table_length(op, _places(op, handed))) is not None
    ]
    return min(limits, default=(None, True))


def _handed_on(tensor: tf.Tensor, but_not: Collection[str] = ()) -> list[tf.Tensor]:
    """A tensor, and those that hold its elements."""

    def carriers(tensors: Iterable[tf.Tensor]) -> list[tf.Operation]:
        taken = ((op, tensor) for tensor in tensors for op in tensor.consumers() if op.type not in but_not)
        return [op for op, tensor in taken if _hands_on(op, _places(op, tensor))]

    ops = reach(carriers([tensor]), lambda op: carriers(op.outputs))
    return [tensor, *(output for op in ops for output in op.outputs)]


def _places(op: tf.Operation, tensor: tf.Tensor) -> set[int]:
    return {place for place, operand in enumerate(op.inputs) if operand is tensor}


def _hands_on(op: Any, places: set[int]) -> bool:
    if op.type in _CHOICES:
        return bool(places - {0})
    data_place = 1 if op.type == "Split" else 0
    return op.type in _PASS_THROUGH | _SLICES and data_place in places


def _table_length(op: Any, places: set[int]) -> int | None:
    length = None
    if op.type == "ResourceGather" and 1 in places:
        with op.graph.as_default():
            length = tf.raw_ops.ReadVariableOp(resource=op.inputs[0], dtype=op.get_attr("dtype")).shape[0]
    elif 1 in places and (
        op.type == "Gather" or (op.type == "GatherV2" and tf.get_static_value(op.inputs[2]) == 0)
    ):
        length = op.inputs[0].shape[0]
    return None if length is None else int(length)
