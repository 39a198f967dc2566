"""Finds recurrent layers: one matrix that is applied again and again to what it has made."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core.locations import Location
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types

_FEWEST_STEPS = 3


@dataclass(frozen=True)
class Recurrence:
    layer: str
    location: Location | None
    variables: tuple[str, ...]
    norms: list[float]  # Of the gradient by the product, at each time step.


def recurrences(step: ExaminedStep) -> list[Recurrence]:
    uses: dict[int, set[RanOp]] = {}
    for op in (op for op in step.path if op.type in op_types.PRODUCTS and not op.is_backward):
        for weight in (value for value in op.inputs if not value.data and value.state.bit_count() == 1):
            uses.setdefault(weight.state, set()).add(op)
    found: dict[str, Recurrence] = {}
    for bit, ops in uses.items():
        if (
            len(ops) >= _FEWEST_STEPS
            and len(turns := _turns(step, ops)) >= _FEWEST_STEPS
            and step.can_be_differentiated
        ):
            entry, layer = step.graph.state[bit.bit_length() - 1], step.layers.holding(bit.bit_length() - 1)
            outer = [
                layer
                for layer in step.layers.all
                if entry.name in layer.variables and "cell" not in layer.name.rpartition("/")[2]
            ]
            layer = max(outer, key=lambda layer: len(layer.name), default=layer)
            norms = [
                sum(step.backward.norms.get(op.outputs[0], 0.0) ** 2 for op in turn) ** 0.5 / step.scale
                for turn in turns
            ]
            name, variables = (layer.name, layer.variables) if layer else (entry.name, (entry.name,))
            found.setdefault(
                name, Recurrence(name, (layer and layer.location) or turns[0][0].location, variables, norms)
            )
    return list(found.values())


def _turns(step: ExaminedStep, ops: set[RanOp]) -> list[list[RanOp]]:
    """These ops, by how many of the others lie before each on one path."""
    depths: dict[Value, int] = {}
    turns: dict[int, list[RanOp]] = {}
    for op in step.path:
        depth = (
            0
            if op.type in op_types.SHAPE_ONLY
            else max((depths.get(value, 0) for value in op.inputs), default=0)
        )
        if op in ops:
            turns.setdefault(depth, []).append(op)
        depths.update(dict.fromkeys(op.outputs, depth + (op in ops)))
    return [turns[depth] for depth in sorted(turns)]
