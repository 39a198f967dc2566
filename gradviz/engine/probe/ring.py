"""A ring of rows on the device. Steps write to it and the recorder reads it, and neither waits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.private import Tensor
from gradviz.engine.probe import sampling
from gradviz.engine.probe.placement import HOST, new_buffer
from gradviz.engine.probe.row import Layout, Reading

_BYTES = 4 * 2**20


class Ring:
    _ROWS = 256, 32768  # The fewest and the most.

    def __init__(self, layout: Layout, device: str) -> None:
        self.capacity = int(np.clip(_BYTES // (8 * layout.width), *self._ROWS))
        self._layout = layout
        self._rows = new_buffer(device, (self.capacity, layout.width), tf.float64, -1)
        self._last_read = b""

    def write(self, step: Tensor, row: Tensor, counter_device: str = HOST) -> None:
        with tf.device(counter_device):
            slot = self._count_before(step) % self.capacity
        tf.raw_ops.ResourceScatterUpdate(resource=self._rows.handle, indices=slot, updates=row)

    def erase(self, step: int) -> None:
        self.write(tf.constant(step, tf.int64), np.full(self._layout.width, -1.0))
        self._last_read = b""

    def read(self, start: int, stop: int) -> Iterator[tuple[Array, Reading]]:
        """Yield what the ring holds of these steps, unless nothing changed since the last read."""
        steps = self._steps(start, stop)[-self.capacity :]
        if not len(steps):
            return
        slots = self._count_before(steps) % self.capacity
        rows = tf.raw_ops.ResourceGather(resource=self._rows.handle, indices=slots, dtype=tf.float64).numpy()
        whole = (rows[:, 0] == steps) & (rows[:, -1] == steps)
        rows, steps = rows[whole], steps[whole]
        if len(rows) and not self._last_read.endswith(content := rows.tobytes()):
            self._last_read = content
            for reading in self._layout.unpack(rows):
                yield steps, reading

    def _steps(self, start: int, stop: int) -> Array:
        return np.arange(start, stop)

    def _count_before(self, step: Tensor) -> Tensor:
        return step


class SampleRing(Ring):
    """Has rows for the sampled steps only. Another step's row lands where the next sample replaces it."""

    _ROWS = 32, 1024

    def _steps(self, start: int, stop: int) -> Array:
        return sampling.due_steps(start, stop)

    def _count_before(self, step: Tensor) -> Tensor:
        return sampling.samples_before(step)
