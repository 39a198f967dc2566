"""The L2 norm of the loss's gradient by a layer's output."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.quantities.quantity import SparseQuantity


def measure(step: ExaminedStep) -> dict[Cell, float]:
    layers = (*step.layers.all, *(layer for role, layer in step.batch_layers if role == "input"))
    return {(layer.name,): step.gradient_norm(layer) for layer in layers}


QUANTITY = SparseQuantity(quantities.ACTIVATION_GRAD_NORM, ("layer",), "examined step", measure)
