"""The root mean square of a layer's output."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core import quantities
from gradviz.engine.examine.layers import TracedLayer
from gradviz.engine.examine.quantities.quantity import SparseQuantity, by_unit, for_each_layer, mean_of


def measure(layer: TracedLayer) -> float | None:
    square = mean_of([np.square(array) for array in by_unit(layer)])
    return None if square is None else math.sqrt(square)


QUANTITY = SparseQuantity(quantities.ACTIVATION_RMS, ("layer",), "examined step", for_each_layer(measure))
