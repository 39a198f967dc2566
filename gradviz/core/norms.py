"""Recorded norms: one for display, and several taken together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Array, Status


@dataclass(frozen=True)
class NormReading:
    status: Status
    norm: float

    def __str__(self) -> str:
        words = {Status.ABSENT: "–", Status.NONE: "None", Status.ZERO: "0"}
        return words.get(self.status) or format_number(self.norm)


def total_norm(norms: Array) -> Array:
    """The norm of the gradients along the last axis as one vector. No square over- or underflows."""
    total: Array = np.hypot.reduce(norms, axis=-1, initial=0)
    return total


def total_norm_of_known(norms: Array) -> Array:
    """`total_norm` without the empty cells, which are NaN. It is NaN where all are."""
    empty = np.isnan(norms)
    return np.where(empty.all(axis=-1), np.nan, total_norm(np.where(empty, 0, norms)))


def total_norm_of_groups(norms: Array, starts: Array) -> Array:
    """`total_norm` of each run of `norms` that begins at one of `starts`."""
    return np.hypot.reduceat(norms, starts)
