"""Splits a step's graph into the ops that can be run again and the values that they start from."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.engine.explain.replay import Replay, Values, variable_type
from gradviz.engine.explain.shelf import summary_of
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.op_types import REFERENCE_VARIABLES, V1_FLOW_ENDS_WITH_REFERENCES
from gradviz.engine.ops.walks import in_dependency_order, needed_for
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST

_GIVEN = {*REFERENCE_VARIABLES, *V1_FLOW_ENDS_WITH_REFERENCES, "Placeholder"}


@dataclass
class Slice:
    """All that leads to some results."""

    results: list[Tensor]
    ops: list[Any]
    leaves: list[Tensor]  # The batch, variables, random numbers, and the like.

    @classmethod
    def of(cls, results: Sequence[Any], fed: Collection[str] = (), whole_tables: bool = False) -> Slice:
        """Without `whole_tables`, only the rows of an embedding that were looked up are leaves."""

        def is_given(op: Any) -> bool:
            return not whole_tables if _looks_up(op) else _is_given(op)

        parts = (one.values if isinstance(one, tf.IndexedSlices) else one for one in results)
        tensors = [one for one in parts if tf.is_symbolic_tensor(one)]
        ordered = needed_for(tensors, is_given)
        repeatable: set[Any] = set()
        for op in ordered:
            if not is_given(op) and all(
                one.op in repeatable or leaf_type(one) is not None for one in op.inputs
            ):
                repeatable.add(op)

        def is_leaf(tensor: Tensor) -> bool:
            return tensor.op not in repeatable or tensor.name in fed

        def needs(reference: Any) -> list[Any]:
            tensor = reference.deref()
            return [] if is_leaf(tensor) else [one.ref() for one in reversed(tensor.op.inputs)]

        found = [one.deref() for one in in_dependency_order((one.ref() for one in reversed(tensors)), needs)]
        ops = {one.op for one in found if not is_leaf(one)}
        return cls(tensors, [op for op in ordered if op in ops], [*filter(is_leaf, found)])

    def replay(self, leaf_values: Sequence[Any]) -> tuple[Replay, list[Any]]:
        """Return the replay and the results, or summaries of them. Call it eagerly."""
        replay: Replay = Replay()
        values: Values = {}
        given = sorted(
            zip(self.leaves, leaf_values, strict=True), key=lambda pair: tf_private.op_position(pair[0].op)
        )
        with tf.device(HOST), closing(replay.shelf):  # The training's own device may have no room.
            for leaf, value in given:
                replay.give(leaf, tf.constant(value, leaf_type(leaf)), values)
            return replay, [*map(summary_of, replay.run(self.ops, values, self.results))]


def _looks_up(op: Any) -> bool:
    return op.type == "ResourceGather" or (
        op.type in ("Gather", "GatherV2") and _is_read_of_reference(op.inputs[0].op)
    )


def _is_given(op: Any) -> bool:
    return op.type in _GIVEN or (op.op_def.is_stateful and not function_attributes(op))


def _is_read_of_reference(op: Any) -> bool:
    return (op.inputs[0].op if op.type == "Identity" else op).type in REFERENCE_VARIABLES


def leaf_type(tensor: Tensor) -> Any | None:
    """The type of the value that would have to be kept for a tensor, or None if none can be."""
    if tensor.dtype == tf.resource:
        return variable_type(tensor)
    dtype = tensor.dtype.base_dtype
    return dtype if dtype.is_numeric or dtype.is_bool else None
