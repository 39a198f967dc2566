"""Earlier states of a training, within a budget of memory and of time."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradviz.core.tuning import Tuning

State = dict[Any, Any]  # Tensors or arrays, under keys that outlast a change of settings.
MOST_SNAPSHOTS = 100
_EVERY_STEPS = 10
_REST_PER_COST = 100  # So that snapshots take a hundredth of the time at most.


@dataclass(frozen=True)
class Snapshot:
    """All that the step `number` starts from. Its batch follows from the number."""

    number: int
    path: str  # The recording that it was taken for, and its step there.
    step: int
    state: State
    tuning: Tuning | None


class Snapshots:
    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self.bytes_each = 0
        self.kept: list[Snapshot] = []
        self._next_time = self._last_cost = 0.0

    def is_due(self, step: int) -> bool:
        return step % _EVERY_STEPS == 0 and time.monotonic() >= self._next_time

    def add(
        self, number: int, path: str, step: int, read: Callable[[], State], tuning: Tuning | None
    ) -> None:
        if self.bytes_each > self.budget_bytes or (self.kept and self.kept[-1].number >= number):
            return
        started = time.monotonic()
        state = read()
        self.bytes_each = max(self.bytes_each, sum(map(_bytes, state.values())))
        room = min(MOST_SNAPSHOTS, self.budget_bytes // max(1, self.bytes_each))
        while self.kept and len(self.kept) >= room:
            del self.kept[self._least_missed(number)]
        if room:
            on_host = {key: np.array(value) for key, value in state.items()}
            self.kept.append(Snapshot(number, path, step, on_host, tuning))
        # The lesser of two costs: the first also sets things up, and any one may have waited for a thread.
        cost = time.monotonic() - started
        self._next_time, self._last_cost = started + _REST_PER_COST * min(cost, self._last_cost), cost

    def forget_after(self, number: int) -> None:
        self.kept = [snapshot for snapshot in self.kept if snapshot.number <= number]
        self._next_time = 0.0

    def _least_missed(self, now: int) -> int:
        """Leave the smallest gap for its age: recent snapshots stay close together, and the first stays."""
        numbers = [*(snapshot.number for snapshot in self.kept), now]
        return min(
            range(1, len(self.kept)),
            key=lambda at: (numbers[at + 1] - numbers[at - 1]) / (now - numbers[at]),
            default=0,
        )


def _bytes(value: Any) -> int:
    return int(
        value.nbytes if isinstance(value, np.ndarray) else value.shape.num_elements() * value.dtype.size
    )
