"""Learns from a traced forward pass what data a model needs. Tracing changes no weight."""

from __future__ import annotations

from typing import Any, Literal

import tensorflow as tf

from gradviz.engine.ops.op_types import IDENTITY_OR_CAST, RESHAPES

_PASS_THROUGH = IDENTITY_OR_CAST | RESHAPES | {"Transpose", "EnsureShape"}
_SLICES = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_CHOICES = ("Select", "SelectV2")  # Keras 3 wraps negative indices around before it gathers.


def final_activation(tensor: Any) -> Literal["softmax", "sigmoid"] | None:
    while tensor.op.type in _PASS_THROUGH:
        tensor = tensor.op.inputs[0]
    if tensor.op.type == "Softmax":
        return "softmax"
    return "sigmoid" if tensor.op.type == "Sigmoid" else None


def softmax_logits(tensor: Any) -> Any | None:
    """Return what goes into the softmax that gives this tensor, if one does."""
    while tensor.op.type in _PASS_THROUGH:
        tensor = tensor.op.inputs[0]
    return tensor.op.inputs[0] if tensor.op.type == "Softmax" else None


def token_limit(tensor: Any) -> tuple[int | None, bool]:
    """Return the length of the shortest table that a tensor indexes, and whether all its elements do."""
    limits: list[tuple[int, bool]] = []
    waiting, seen = [(tensor, True)], set()
    while waiting:
        tensor, whole = waiting.pop()
        for op in tensor.consumers():
            places = {place for place, one in enumerate(op.inputs) if one is tensor}
            if (length := _table_length(op, places)) is not None:
                limits.append((length, whole))
            elif op not in seen and _hands_on(op, places):
                seen.add(op)
                waiting += [(output, whole and op.type not in _SLICES) for output in op.outputs]
    return min(limits, default=(None, True))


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
