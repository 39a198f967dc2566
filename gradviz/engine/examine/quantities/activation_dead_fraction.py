"""The share of a layer's units that are zero for every example of the batch."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, by_unit, for_each_layer, mean_of


def measure(layer: TracedLayer) -> float | None:
    return mean_of([(array == 0).sum(axis=0) == len(array) for array in by_unit(layer)])


QUANTITY = SparseQuantity(
    quantities.ACTIVATION_DEAD_FRACTION, ("layer",), "examined step", for_each_layer(measure)
)
