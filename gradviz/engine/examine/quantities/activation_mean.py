"""The mean of a layer's output."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, by_unit, for_each_layer, mean_of


def measure(layer: TracedLayer) -> float | None:
    return mean_of(by_unit(layer))


QUANTITY = SparseQuantity(quantities.ACTIVATION_MEAN, ("layer",), "examined step", for_each_layer(measure))
