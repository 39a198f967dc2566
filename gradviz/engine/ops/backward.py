"""Finds the forward op that a backward op differentiates."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.eager_ops import Differentiated, EagerOp, backward_spans, identity
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.places import given_forward_op
from gradviz.engine.private import tf_private


def forward_op_of(op: Any) -> Any | None:
    """None also where only the op's name tells, as inside a function that was differentiated whole."""
    forward = given_forward_op(op) or tf_private.forward_op(op)
    if forward is not None and not function_attributes(forward):
        return forward
    spans, position = backward_spans(op.graph), tf_private.op_position(op)
    index = bisect.bisect_left(spans, position, key=lambda span: span[1])
    return _in_graph(spans[index][2], op.graph) if index < len(spans) and spans[index][0] < position else None


def forward_op_in_log(entries: Sequence[EagerOp], index: int) -> int | None:
    """Both by their place among the entries."""
    differentiated = entries[index].backward_of
    kept = set(differentiated.tensors) if differentiated else set()
    for place in reversed(range(index)) if differentiated else ():
        entry = entries[place]
        is_alike = differentiated is not None and entry.type == differentiated.type
        if is_alike and kept <= set(map(identity, (*entry.inputs, *entry.outputs))):
            return place
    return None


def _in_graph(forward: Differentiated, graph: Any) -> Any | None:
    tensors = [tensor for tensor in forward.tensors if tf.is_symbolic_tensor(tensor)]
    near = [op for tensor in tensors for op in (tensor.op, *tensor.consumers()) if op.type == forward.type]
    touching = [
        op
        for op in near
        if all(any(other is tensor for other in (*op.inputs, *op.outputs)) for tensor in tensors)
    ]
    if found := touching or near:
        return found[0]
    in_scope = (op for op in graph.get_operations() if op.name.rpartition("/")[0] == forward.scope)
    return next((op for op in in_scope if op.type == forward.type), None)
