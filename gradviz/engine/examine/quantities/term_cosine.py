"""The cosine between two terms' gradients, over all the stream's variables."""

from __future__ import annotations

from itertools import combinations

from gradviz.core import quantities
from gradviz.core.quantities import Cell
from gradviz.engine.examine.examined_step import ExaminedStep, cosine
from gradviz.engine.examine.quantities.quantity import SparseQuantity


def measure(step: ExaminedStep) -> dict[Cell, float]:
    pairs = combinations(step.term_gradients.items(), 2)
    return {(first.name, second.name): cosine(ours, theirs) for (first, ours), (second, theirs) in pairs}


QUANTITY = SparseQuantity(quantities.TERM_COSINE, ("term", "term"), "examined step", measure)
