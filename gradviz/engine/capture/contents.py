"""A captured step's arrays, by the names that the user is shown."""

from __future__ import annotations

from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.eager_graph import EAGER_INPUT
from gradviz.engine.ops import op_types, walks


def batch_of(step: CapturedStep) -> dict[str, Array]:
    """An eager step's inputs have no names, and hold its Python numbers too."""
    named, unnamed = {}, []
    for name, op_type, array in zip(step.graph.inputs, step.graph.input_ops, step.batches[0], strict=True):
        if op_type != EAGER_INPUT:
            if op_type not in op_types.VALUE_READS:
                named[walks.node_of(name).removeprefix("given/").removesuffix("_0")] = array
        elif array.ndim:
            unnamed.append(array)
    return {f"input_{index}": array for index, array in enumerate(unnamed)} | named


def weights_of(step: CapturedStep) -> dict[str, Array]:
    """A variable that the step reads twice has the value of its first reading."""
    weights: dict[str, Array] = {}
    for entry, array in zip(step.graph.state, step.state, strict=True):
        if entry.variable:
            weights.setdefault(entry.name, array)
    return weights
