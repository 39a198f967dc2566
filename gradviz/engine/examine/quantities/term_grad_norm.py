"""The L2 norm of each term's gradient, for each variable. It is 0 where the term does not reach one."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep, total_norm
from gradviz.engine.examine.quantities.quantity import SparseQuantity


def measure(step: ExaminedStep) -> dict[Cell, float]:
    return {
        (term.name, name): total_norm(gradients, [name]) if name in gradients else 0.0
        for term, gradients in step.term_gradients.items()
        for name in step.places
    }


QUANTITY = SparseQuantity(quantities.TERM_GRAD_NORM, ("term", "variable"), "examined step", measure)
