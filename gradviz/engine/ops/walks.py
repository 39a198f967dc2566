"""Walks along the ops of a `tf.Graph`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

import tensorflow as tf

from gradviz.engine.ops.op_types import SHAPE_ONLY_OF_TENSORS, closes_v1_loop

Function = TypeVar("Function", bound=Callable[..., Any])


def executed(fetches: Iterable[Any], fed: Collection[Any]) -> set[Any]:
    """Return the ops that a Session runs for these tensors and ops, when the tensors `fed` are given."""
    names = {tensor.name for tensor in fed}
    waiting = [one if isinstance(one, tf.Operation) else one.op for one in fetches if one.name not in names]
    ops: set[Any] = set()
    while waiting:
        if (op := waiting.pop()) not in ops:
            ops.add(op)
            waiting += [*op.control_inputs, *(one.op for one in op.inputs if one.name not in names)]
    return ops


def downstream(tensors: Iterable[Any]) -> set[Any]:
    """Return the ops that the values of these tensors flow into."""
    waiting = list(tensors)
    ops: set[Any] = set()
    while waiting:
        for op in waiting.pop().consumers():
            if op not in ops and op.type not in SHAPE_ONLY_OF_TENSORS:
                ops.add(op)
                waiting += op.outputs
    return ops


def in_flow_order(ops: Iterable[Any]) -> list[Any]:
    """Put each op after those that it takes from, except for the edge that closes a loop."""
    ordered, seen = [], set()
    waiting = [(op, False) for op in reversed(list(ops))]
    while waiting:
        op, is_ready = waiting.pop()
        if is_ready:
            ordered.append(op)
        elif op not in seen:
            seen.add(op)
            before = [one.op for one in op.inputs if not closes_v1_loop(one.op.type)]
            waiting += [(op, True), *((one, False) for one in reversed(before))]
    return ordered


def as_written(function: Function) -> Function:
    """Keep AutoGraph from rewriting a function that has no control flow on tensors."""
    return cast(Function, tf.autograph.experimental.do_not_convert(function))


def static_shape(tensor: Any) -> tuple[int | None, ...] | None:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def tensor_name(tensor: Any) -> str:
    return str(tensor.name.removesuffix(":0"))
