"""For a recurrent layer, the L2 norm of the gradient that reaches its cell at each time step."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.quantities.quantity import SparseQuantity
from gradviz.engine.examine.recurrence import recurrences


def measure(step: ExaminedStep) -> dict[Cell, float]:
    return {
        (found.layer, str(at)): norm for found in recurrences(step) for at, norm in enumerate(found.norms)
    }


QUANTITY = SparseQuantity(quantities.TIME_STEP_GRAD_NORM, ("layer", "time_step"), "examined step", measure)
