"""Where batches come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gradviz.core.statistics import Array


class Batch(NamedTuple):
    inputs: list[Array]
    targets: list[Array]  # One for each output that has a loss, and then its sample weights, if any.


class DataSource(Protocol):
    def batch(self, step: int) -> Batch:
        """Return the same batch for the same step, whatever was asked for before."""


class ArraySource:
    """Goes through arrays epoch by epoch. A batch runs on into the next epoch, so all have one size."""

    def __init__(
        self, inputs: Sequence[Array], targets: Sequence[Array], batch_size: int, seed: int, shuffle: bool
    ) -> None:
        self._inputs, self._targets = inputs, targets
        self._seed, self._shuffle = seed, shuffle
        self.examples = next(len(array) for array in inputs if array.ndim)
        self.batch_size = min(batch_size, self.examples)
        self._last_order: tuple[int, Array] | None = None

    def rows(self, step: int) -> Array:
        epoch, start = divmod(step * self.batch_size, self.examples)
        rows = self._order(epoch)[start : start + self.batch_size]
        if len(rows) < self.batch_size:
            rows = np.concatenate([rows, self._order(epoch + 1)[: self.batch_size - len(rows)]])
        return rows

    def batch(self, step: int) -> Batch:
        return self.take(self.rows(step))

    def take(self, rows: Array) -> Batch:
        inputs = [array[rows] if array.ndim else array for array in self._inputs]  # As `keep_prob` is.
        return Batch(inputs, [array[rows] for array in self._targets])

    def _order(self, epoch: int) -> Array:
        if self._last_order is None or self._last_order[0] != epoch:
            order = np.arange(self.examples)
            if self._shuffle:
                np.random.default_rng([self._seed, epoch]).shuffle(order)
            self._last_order = epoch, order
        return self._last_order[1]
