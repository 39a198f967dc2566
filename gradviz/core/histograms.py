"""A gradient's elements, counted by sign and by power of two."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core.statistics import Array

RAW, APPLIED = "histogram", "applied_histogram"
SERIES = (RAW, APPLIED)
MOST_ELEMENTS = 1024  # Of a larger tensor, this many are counted, from all over it.
OCTAVES = 24  # The lowest also counts all that is smaller.

# A histogram's cells. Octave k of each sign holds the sizes from 2 ** (top - k - 1) up to 2 ** (top - k).
TOP, ZERO, NON_FINITE, POSITIVE, NEGATIVE = 0, 1, 2, 3, 3 + OCTAVES
WIDTH = 3 + 2 * OCTAVES


@dataclass(frozen=True)
class Histogram:
    """Shares of all elements. `by_octave[k]` has the sizes from 2 ** (lowest + k) up to twice that."""

    lowest: int
    by_octave: Array
    zero: float
    non_finite: float
    negative: float

    @classmethod
    def of(cls, cells: Array, sizes: Array) -> Histogram | None:
        """Join the histograms of tensors, a row each, that have these numbers of elements."""
        counted = cells[:, ZERO:].sum(axis=1)
        if not (rows := counted > 0).any():
            return None
        cells, weights = cells[rows], np.maximum(sizes[rows], 1)
        shares = cells * (weights / weights.sum() / counted[rows])[:, None]
        both = shares[:, POSITIVE:NEGATIVE] + shares[:, NEGATIVE:]
        octaves = (cells[:, TOP, None] - 1 - np.arange(OCTAVES))[both > 0]
        lowest = int(octaves.min()) if len(octaves) else 0
        return cls(
            lowest,
            np.bincount(octaves - lowest, both[both > 0]),
            float(shares[:, ZERO].sum()),
            float(shares[:, NON_FINITE].sum()),
            float(shares[:, NEGATIVE:].sum()),
        )

    def share(self, octave: int) -> float:
        place = octave - self.lowest
        return float(self.by_octave[place]) if 0 <= place < len(self.by_octave) else 0.0
