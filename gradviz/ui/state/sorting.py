"""The order of the tree's rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradviz.core.statistics import Array, Status
from gradviz.ui.state.catalog import Catalog
from gradviz.ui.state.frame import Frame

SortKey = Literal["name", "size", "trend", "norm"]
_RANKS = {Status.NON_FINITE: 0, Status.NONE: 1, Status.ZERO: 2, Status.OK: 3, Status.ABSENT: 5}
_NOISE_RANK = 4


@dataclass(frozen=True)
class Sorting:
    key: SortKey
    descending: bool
    catalog: Catalog
    frame: Frame
    cancels: Array  # By row.

    def order(self, labels: Sequence[str], members: Sequence[list[int]]) -> list[int]:
        """Arrange siblings, each with its rows. Either way, trouble comes first and noise last."""
        if self.key == "name":
            return sorted(range(len(labels)), key=lambda at: _natural(labels[at]), reverse=self.descending)
        groups = [np.array(rows) for rows in members]
        ranks = np.zeros(len(groups))
        if self.key == "size":
            values = np.array(
                [sum(self.catalog.variables[row].size or 0 for row in rows) for rows in members], float
            )
        else:
            readings = self.frame.readings(groups)
            values = (
                np.array([reading.norm for reading in readings])
                if self.key == "norm"
                else self.frame.trends(groups)
            )
            ranks = np.array([_RANKS[reading.worst] for reading in readings])
            is_noise = np.array([self.cancels[rows].all() for rows in groups])
            ranks[is_noise & (ranks >= _RANKS[Status.ZERO])] = _NOISE_RANK
        order: list[int] = np.lexsort((-values if self.descending else values, ranks)).tolist()
        return order


def _natural(label: str) -> list[tuple[str, int]]:
    """So that dense_2 comes before dense_10."""
    return [(text.casefold(), int(number or -1)) for text, number in re.findall(r"(\D*)(\d{0,18})", label)]
