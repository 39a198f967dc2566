"""The share of a layer's units whose sigmoid or tanh is flat for nearly every example."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, for_each_layer, mean_of
from gradviz.engine.examine.saturation import flat_elements

_NEARLY_ALL = 0.9


def measure(layer: TracedLayer) -> float | None:
    flats = (flat for flat in map(flat_elements, layer.outputs) if flat is not None and flat.size)
    return mean_of(
        [
            flat.reshape(-1, flat.shape[-1] if flat.ndim > 1 else 1).mean(axis=0) >= _NEARLY_ALL
            for flat in flats
        ]
    )


QUANTITY = SparseQuantity(
    quantities.ACTIVATION_SATURATED_FRACTION, ("layer",), "examined step", for_each_layer(measure)
)
