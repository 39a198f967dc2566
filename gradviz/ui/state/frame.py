"""Every row's gradient, or other shown quantity, at one moment, and just before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.core.norms import total_norm, total_norm_of_groups
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Stream
from gradviz.ui.state.catalog import Catalog
from gradviz.ui.state.quantity_reader import QuantityReader

HISTORY_STEPS = 40
STATE_NAMES = {Status.NONE: "None", Status.ZERO: "0", Status.NON_FINITE: "NaN/Inf"}


@dataclass(frozen=True)
class GroupReading:
    """One gradient, or several taken together."""

    norm: float
    bits: int  # The union of their states.

    @property
    def worst(self) -> Status:
        return Status.worst(self.bits)

    @property
    def text(self) -> str:
        if self.bits & (Status.OK | Status.NON_FINITE):
            return format_number(self.norm)
        return STATE_NAMES.get(Status.ZERO if self.bits & Status.ZERO else self.worst, "")


def _measured(norms: Array, states: Array) -> Array:
    return np.where(states & (Status.OK | Status.NON_FINITE), norms, 0)


class Frame:
    def __init__(
        self, catalog: Catalog, reader: QuantityReader | None, step_of: Callable[[Stream], int]
    ) -> None:
        self._adds_up = reader is None or reader.quantity.adds_up
        self._norm_history = np.full((HISTORY_STEPS, len(catalog)), np.nan)
        self._state_history = np.zeros((HISTORY_STEPS, len(catalog)), np.uint8)
        if reader:
            for part in catalog.split(np.arange(len(catalog)), reader.recording.streams):
                latest = reader.latest(part, step_of(part.stream), HISTORY_STEPS)
                for values, history in zip(latest, (self._norm_history, self._state_history), strict=True):
                    if len(values) and not reader.quantity.is_on_every_step:  # A few samples fill the width.
                        values = values[np.arange(HISTORY_STEPS) * len(values) // HISTORY_STEPS]
                    history[HISTORY_STEPS - len(values) :, part.places] = values
        self.norms: Array = self._norm_history[-1]
        self.states: Array = self._state_history[-1]

    def reading(self, rows: Array) -> GroupReading:
        states = self.states[rows]
        return GroupReading(
            float(self._total(_measured(self.norms[rows], states))), int(np.bitwise_or.reduce(states))
        )

    def readings(self, groups: list[Array]) -> list[GroupReading]:
        """`reading` for many groups of rows at once. None may be empty."""
        if not groups:
            return []
        rows, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])
        states = self.states[rows]
        norms = self._totals(_measured(self.norms[rows], states), starts)
        return list(map(GroupReading, norms.tolist(), np.bitwise_or.reduceat(states, starts).tolist()))

    def trends(self, groups: list[Array]) -> Array:
        """For each group of rows, its latest norm over its earliest in `history`."""
        rows, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])
        first = int(self._state_history.any(axis=1).argmax())
        earliest, latest = (
            self._totals(_measured(self._norm_history[at, rows], self._state_history[at, rows]), starts)
            for at in (first, -1)
        )
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios: Array = latest / earliest
        return ratios

    def history(self, rows: Array) -> Array:
        """The rows' total norm on the latest steps; NaN where a log scale has no place for it."""
        norms = self._total(_measured(self._norm_history[:, rows], self._state_history[:, rows]))
        return np.where(np.isfinite(norms) & (norms > 0), norms, np.nan)

    def _total(self, values: Array) -> Array:
        return total_norm(values) if self._adds_up else values.max(axis=-1, initial=0)

    def _totals(self, values: Array, starts: Array) -> Array:
        return total_norm_of_groups(values, starts) if self._adds_up else np.maximum.reduceat(values, starts)
