"""The share of an embedding's or a codebook's rows that the batch uses."""

from __future__ import annotations

import numpy as np

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.examine.quantities.quantity import SparseQuantity
from gradviz.engine.examine.step_trace import RanOp, Value


def measure(step: ExaminedStep) -> dict[Cell, float]:
    used: dict[tuple[str, int], set[float]] = {}
    for table, indices, rows in filter(None, map(_lookup, step.path)):
        place = table.before(GLUE | {"Transpose"}).place
        if place >= 0 and indices.data and len(table.shape) > 1:
            layer = step.layers.holding(place)
            name = layer.name if layer else step.graph.state[place].name
            used.setdefault((name, rows), set()).update(np.unique(indices.numbers).tolist())
    return {(name,): len(found) / rows for (name, rows), found in used.items()}


def _lookup(op: RanOp) -> tuple[Value, Value, int] | None:
    """The table, the indices, and the count of rows. A product with one-hot vectors is a lookup too."""
    if op.type == "GatherV2":
        return op.inputs[0], op.inputs[1], op.inputs[0].shape[int(op.inputs[2].numbers.item())]
    one_hot = op.inputs[0].before(GLUE).op if op.type == "MatMul" else None
    return (
        (op.inputs[1], one_hot.inputs[0], op.inputs[0].shape[-1])
        if one_hot and one_hot.type == "OneHot"
        else None
    )


QUANTITY = SparseQuantity(quantities.ROWS_USED_FRACTION, ("layer",), "examined step", measure)
