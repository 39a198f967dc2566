"""How much a layer's output differs between examples, as a share of its RMS. At 0 it ignores the input."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, for_each_layer, mean_of


def measure(layer: TracedLayer) -> float | None:
    arrays = [value.numbers for value in layer.outputs if value.shape and value.shape[0] > 1]
    spread, square = mean_of([array.var(axis=0) for array in arrays]), mean_of([*map(np.square, arrays)])
    if spread is None or square is None:
        return None
    return math.sqrt(spread / square) if square else 0.0


QUANTITY = SparseQuantity(
    quantities.ACTIVATION_VARIATION, ("layer",), "examined step", for_each_layer(measure)
)
