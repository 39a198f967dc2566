"""Eager ops as they are logged, and what tells one tensor from another."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from gradviz.engine.ops import walks
from gradviz.engine.ops.places import Place
from gradviz.engine.private import tf_private


class Outline(NamedTuple):
    """A tensor without its values."""

    number: int
    dtype: Any
    shape: Any
    tensor: Callable[[], Any | None]  # While the program still has it.


def outline(tensor: Any) -> Outline | None:
    if not isinstance(tensor, tf_private.EagerTensor):
        return tensor if isinstance(tensor, Outline) else None
    return Outline(tf_private.tensor_id(tensor), tensor.dtype, tensor.shape, weakref.ref(tensor))


def value_of(kept: Any) -> Any | None:
    return kept.tensor() if isinstance(kept, Outline) else kept


class Differentiated(NamedTuple):
    """The forward op whose gradient is being computed. The tape keeps only the tensors that it needs."""

    type: str
    tensors: tuple[Any, ...]  # Eagerly, their numbers.
    scope: str


class EagerOp(NamedTuple):
    position: int
    type: str
    inputs: Any
    outputs: Any
    place: Place
    backward_of: Differentiated | None = None
    callee: Any = None  # The graph of a tf.function.
    attributes: Any = (
        None  # For a call in the log, the ops that really ran; for one of those, its definitions.
    )
    is_taped: bool = False  # Whether a tape that may still be asked was open.


@functools.lru_cache(64)
def function_definitions(name: str) -> tuple[Any, ...]:
    """Of a function that has just run eagerly, and of all that it calls."""

    def called(caller: str) -> list[str]:
        references = dict.fromkeys(walks.function_references(known[caller].node_def))
        return [
            reference
            for reference in references
            if known.setdefault(reference, tf_private.function_definition(reference))
        ]

    known: dict[str, Any] = {name: tf_private.function_definition(name)}
    return tuple(known[reached] for reached in walks.reach([name], called)) if known[name] else ()


def backward_spans(graph: Any) -> list[tuple[int, int, Differentiated]]:
    """The positions of a graph's backward ops, by forward op. The graph holds them, so they go with it."""
    spans: list[tuple[int, int, Differentiated]] = getattr(graph, "gradviz_backward_spans", [])
    graph.gradviz_backward_spans = spans
    return spans


def identity(tensor: Any) -> Any:
    """What tells a tensor, outline or variable from all others, without holding eager values."""
    if isinstance(tensor, Outline):
        return tensor.number
    if isinstance(tensor, tf.Variable):
        return identity(tensor.handle if hasattr(tensor, "handle") else tensor.op.outputs[0])
    if isinstance(tensor, tf_private.EagerTensor):
        return tf_private.tensor_id(tensor)
    return (id(tensor.op), tensor.value_index) if tf.is_symbolic_tensor(tensor) else None
