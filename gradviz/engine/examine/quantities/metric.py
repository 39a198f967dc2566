"""What Keras reports at the end of an epoch, such as accuracy and val_loss."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.quantities.quantity import SparseQuantity


def measure(logs: Mapping[str, object]) -> dict[Cell, float]:
    arrays = {
        str(name): np.asarray(value) for name, value in logs.items() if not isinstance(value, Mapping | list)
    }
    return {
        (name,): float(array.item())
        for name, array in arrays.items()
        if array.size == 1 and array.dtype.kind in "fiu"
    }


QUANTITY = SparseQuantity(quantities.METRIC, ("metric",), "end of an epoch", measure)
