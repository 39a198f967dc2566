"""The share of a layer's units whose sigmoid or tanh is flat for nearly every example."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, by_unit, for_each_layer, mean_of
from gradviz.engine.ops import op_types

_FLAT = 0.02  # Of the steepest slope.
_NEARLY_ALL = 0.9
_SLOPES = {"Sigmoid": lambda output: 4 * output * (1 - output), "Tanh": lambda output: 1 - output**2}


def measure(layer: TracedLayer) -> float | None:
    slope = _SLOPES.get(layer.outputs[0].before(op_types.IDENTITY_OR_CAST).made_by)
    if slope is None:
        return None
    return mean_of([(slope(array) < _FLAT).mean(axis=0) >= _NEARLY_ALL for array in by_unit(layer)])


QUANTITY = SparseQuantity(
    quantities.ACTIVATION_SATURATED_FRACTION, ("layer",), "examined step", for_each_layer(measure)
)
