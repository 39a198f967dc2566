"""Each term's value, with its weight, as it enters the loss."""

from __future__ import annotations

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.quantities.quantity import SparseQuantity


def measure(step: ExaminedStep) -> dict[Cell, float]:
    return {(term.name,): step.term_loss(term) for term in step.terms}


QUANTITY = SparseQuantity(quantities.TERM_LOSS, ("term",), "examined step", measure)
