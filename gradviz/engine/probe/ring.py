"""A ring of rows on the device. Steps write to it and the recorder reads it, and neither waits."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.private import Tensor
from gradviz.engine.probe.placement import HOST, new_buffer
from gradviz.engine.probe.row import Layout, Reading

_BYTES = 4 * 2**20
_FEWEST_ROWS, _MOST_ROWS = 256, 32768


class Ring:
    def __init__(self, layout: Layout, device: str) -> None:
        self.capacity = int(np.clip(_BYTES // (8 * layout.width), _FEWEST_ROWS, _MOST_ROWS))
        self._layout = layout
        self._rows = new_buffer(device, (self.capacity, layout.width), tf.float64, -1)
        self._last_read = b""

    def write(self, step: Tensor, row: Tensor, counter_device: str = HOST) -> None:
        with tf.device(counter_device):
            slot = step % self.capacity
        tf.raw_ops.ResourceScatterUpdate(resource=self._rows.handle, indices=slot, updates=row)

    def read(self, start: int, stop: int) -> Iterator[tuple[Array, Reading]]:
        """Yield what the ring holds of these steps, unless nothing changed since the last read."""
        steps = np.arange(max(start, stop - self.capacity), stop)
        slots = tf.constant(steps % self.capacity)
        rows = tf.raw_ops.ResourceGather(resource=self._rows.handle, indices=slots, dtype=tf.float64).numpy()
        whole = (rows[:, 0] == steps) & (rows[:, -1] == steps)
        rows, steps = rows[whole], steps[whole]
        if len(rows) and not self._last_read.endswith(content := rows.tobytes()):
            self._last_read = content
            for reading in self._layout.unpack(rows):
                yield steps, reading
