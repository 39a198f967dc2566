"""A ring of rows on the device. Steps write to it and the recorder reads it, and neither waits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder import schedule
from gradviz.engine.recorder.buffers import new_buffer
from gradviz.engine.recorder.row import Reading, RowLayout

_BYTES = 4 * 2**20


class Ring:
    _ROWS = 256, 32768  # The fewest and the most.

    def __init__(self, layout: RowLayout, device: str, capacity: int) -> None:
        self.capacity = capacity
        self.layout = layout
        self._rows = new_buffer(device, (capacity, layout.width), tf.float64, -1)
        self._last_read = b""

    @classmethod
    def capacity_for(cls, layout: RowLayout, is_small: bool) -> int:
        room = _BYTES // 16 if is_small else _BYTES
        return int(np.clip(room // (8 * layout.width), *cls._ROWS))

    @property
    def handle(self) -> Tensor:
        return self._rows.handle

    def write(self, step: Tensor, row: Tensor) -> Any:
        slot = self._count_before(step) % self.capacity
        return tf.raw_ops.ResourceScatterUpdate(resource=self._rows.handle, indices=slot, updates=row)

    def erase(self, step: int) -> None:
        self.write(tf.constant(step, tf.int64), np.full(self.layout.width, -1.0))
        self.read_again()

    def read_again(self) -> None:
        self._last_read = b""

    def read(self, start: int, stop: int) -> Iterator[tuple[Array, Reading]]:
        """Yield what the ring holds of these steps, unless nothing changed since the last read."""
        steps = self._steps(start, stop)[-self.capacity :]
        if not len(steps):
            return
        slots = self._count_before(steps) % self.capacity
        with tf.device(self._rows.device):
            rows = tf.raw_ops.ResourceGather(resource=self.handle, indices=slots, dtype=tf.float64).numpy()
        whole = (rows[:, 0] == steps) & (rows[:, -1] == steps)
        rows, steps = rows[whole], steps[whole]
        if len(rows) and not self._last_read.endswith(content := rows.tobytes()):
            self._last_read = content
            for reading in self.layout.unpack(rows):
                yield steps, reading

    def _steps(self, start: int, stop: int) -> Array:
        return np.arange(start, stop)

    def _count_before(self, step: Tensor) -> Tensor:
        return step


class SampleRing(Ring):
    """Has rows for the sampled steps only. Another step's row lands where the next sample replaces it."""

    _ROWS = 32, 1024

    def _steps(self, start: int, stop: int) -> Array:
        return schedule.due_steps(start, stop)

    def _count_before(self, step: Tensor) -> Tensor:
        return schedule.samples_before(step)
