"""A stream's step count and its measurements on their way to the recording."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.core.variables import Variable
from gradviz.engine import private
from gradviz.engine.private import Tensor
from gradviz.engine.probe.ledger import Ledger
from gradviz.engine.probe.placement import HOST, Placement, new_buffer, read
from gradviz.engine.probe.ring import Ring, SampleRing
from gradviz.engine.probe.row import Columns, Layout, Reading, Row
from gradviz.engine.probe.step import Step
from gradviz.recording.writer import Writer

_NO_LIMIT = 2**62
_SHORTEST_WAIT, _FIRST_WAIT = 0.02, 0.1


class Stream:
    """It enters the recording with its first step: a trace that never runs leaves nothing there."""

    def __init__(self, writer: Writer, name: str) -> None:
        self.name = name
        self.id: int | None = None
        self.variables: list[Variable] = []  # By column.
        self.info: dict[str, Any] = {}
        self.on_recorded: list[Callable[[int], None]] = []  # Called once each, with the stream's id.
        self.on_readings: Callable[[Stream, list[tuple[Array, Reading]]], None] = lambda *_: None
        self._writer = writer
        self._ledger: Ledger | None = None
        self._columns: dict[str, int] = {}
        self._lock = threading.RLock()
        self._steps = 0  # Counted here until a graph needs the count on its device.
        self._counter: Any | None = None
        self._rings: dict[Layout, Ring] = {}
        self._readings: list[tuple[int, list[Reading]]] = []
        self._last_drain = time.monotonic(), 0
        self._wait = math.inf

    @property
    def first_non_finite_time(self) -> float | None:
        return self._ledger.first_non_finite_time if self._ledger else None

    @property
    def ends_non_finite(self) -> bool:
        return self._ledger is not None and self._ledger.ends_non_finite

    def column(self, variable: Variable) -> int:
        with self._lock:
            if variable.name not in self._columns:
                self._columns[variable.name] = len(self.variables)
                self.variables.append(variable)
            return self._columns[variable.name]

    def steps_begun(self) -> int:
        if self._counter is None:
            return self._steps
        with private.eager_mode(), private.stop_recording(), tf.device(self._counter.device):
            return int(private.host_array(read(self._counter)))

    def steps_without_gradient(self, name: str) -> tuple[int, bool] | None:
        """For how many steps a variable's gradient has been None, and whether it ever had one here."""
        if self._ledger is None or name not in self._columns:
            return None
        return self._ledger.steps_without_gradient(self._columns[name])

    def changes_without_updates(self, name: str) -> bool:
        """Whether a variable whose gradient is None is set in some other way, as a moving average is."""
        column = self._columns.get(name)
        return (
            column is not None and self._ledger is not None and self._ledger.changes_without_updates(column)
        )

    def accepts(self, placement: Placement) -> bool:
        """Compiled code cannot reach a count that is kept on another device."""
        if self._counter is None or not placement.compiled:
            return True
        return _kind(self._counter.device) == _kind(placement.counter_device)

    def next_number(self, placement: Placement, after: list[Tensor]) -> Tensor:
        """In a graph, count a step once `after` is computed, and return its number."""
        self._count_on_device(placement)
        # A call that fails before it has gradients, as at the end of the data, is not a step.
        with placement.measuring(), tf.control_dependencies(after):
            return self._count_up(placement.compiled)

    def latest_number(self, placement: Placement) -> Tensor | int:
        """The number of the step that was begun last, for an update made apart from it."""
        if placement.graph is None:
            return self.steps_begun() - 1
        self._count_on_device(placement)
        with placement.measuring(), tf.device(placement.counter_device):
            return read(self._counter) - 1

    def begin(self, readings: list[Reading]) -> int:
        """Count and record a step that was measured on the host."""
        with self._lock:
            if self._counter is None:
                number, self._steps = self._steps, self._steps + 1
            else:
                number = int(self._count_up(compiled=False))
            self._readings.append((number, readings))
        return number

    def amend(self, number: int, readings: list[Reading]) -> None:
        with self._lock:
            self._readings.append((number, readings))

    def emit(self, step: Step) -> None:
        """Finish a step, and send what it measured on its way."""
        step.finish()
        if not step.row:
            return
        if isinstance(step.number, int):
            self.amend(step.number, step.row.take_readings())
            return
        with step.placement.measuring():
            self._write(Ring, step, step.row)

    def emit_sample(self, step: Step, row: Row) -> None:
        """In a graph, send what is too wide to go with every step's row."""
        self._write(SampleRing, step, row)

    def drain(self, final: bool) -> float:
        """Record what is new. Return how long the rings can be left before a fast loop laps them."""
        on_device = self._counter is not None
        begun = self.steps_begun() if on_device else 0  # Outside the lock: this waits for compiled code.
        with self._lock:
            begun = begun if on_device else self._steps
            ready = [entry for entry in self._readings if entry[0] < begun]
            self._readings = [entry for entry in self._readings if entry[0] >= begun]
            rings, variables = list(self._rings.values()), list(self.variables)
        if begun == 0:
            self._last_drain = time.monotonic(), 0
            return _FIRST_WAIT if rings else math.inf
        if self.id is None or self._ledger is None:
            self.id = self._writer.add_stream(self.name)
            self.name = self._writer.stream_name(self.id)
            self._ledger = Ledger(self._writer, self.id)
        while self.on_recorded:
            self.on_recorded.pop(0)(self.id)
        self._writer.columns(self.id, variables)
        self._writer.describe_stream(self.id, **dict(self.info))
        with private.eager_mode():
            from_rings = [reading for ring in rings for reading in ring.read(self._ledger.settled, begun)]
        readings = [*from_rings, *_batched(ready)]
        self._ledger.enter(readings, begun, final)
        self.on_readings(self, readings)
        return self._safe_wait(rings, begun)

    def take_back(self) -> None:
        """Let the next step replace the last one, which is drained. Do not drain again until it has run."""
        with self._lock:
            step = self._steps = self.steps_begun() - 1
            if self._counter is not None:
                tf.raw_ops.AssignVariableOp(resource=self._counter.handle, value=tf.constant(step, tf.int64))
            for ring in self._rings.values():
                ring.erase(step)
            if self._ledger is not None:
                self._ledger.erase(step, len(self.variables))

    def release(self) -> None:
        """Free the device's memory, once nothing can add a step."""
        with self._lock:
            self._steps = self.steps_begun()
            self._counter = None
            self._rings.clear()

    def _write(self, kind: type[Ring], step: Step, row: Row) -> None:
        layout, packed = row.pack(tf.cast(step.number, tf.float64))
        with self._lock:
            if layout not in self._rings:
                self._rings[layout] = kind(layout, step.placement.device)
        self._rings[layout].write(step.number, packed, step.placement.counter_device)

    def _count_on_device(self, placement: Placement) -> None:
        with self._lock:
            if self._counter is None:
                self._counter = new_buffer(placement.counter_device, (), tf.int64, self._steps)

    def _count_up(self, compiled: bool) -> Tensor:
        counter: Any = self._counter
        with tf.device(counter.device):
            if not compiled and _kind(counter.device) == _kind(HOST):  # Atomic, for steps on several threads.
                return tf.raw_ops.ResourceCountUpTo(resource=counter.handle, limit=_NO_LIMIT, T=tf.int64)
            number = read(counter)
            tf.raw_ops.AssignVariableOp(resource=counter.handle, value=number + 1)
            return number

    def _safe_wait(self, rings: list[Ring], begun: int) -> float:
        (then, begun_then), now = self._last_drain, time.monotonic()
        self._last_drain = now, begun
        rings = [ring for ring in rings if not isinstance(ring, SampleRing)]
        if rings and begun > begun_then:  # After a rest, the loop may well go on as fast as before.
            seconds_per_lap = min(ring.capacity for ring in rings) * (now - then) / (begun - begun_then)
            self._wait = max(_SHORTEST_WAIT, seconds_per_lap / 8)
        return self._wait if rings else math.inf


def _kind(device: str) -> tuple[str, int]:
    spec = tf.DeviceSpec.from_string(device)
    return spec.device_type, spec.device_index or 0


def _batched(entries: list[tuple[int, list[Reading]]]) -> Iterator[tuple[Array, Reading]]:
    """Join single steps' readings of the same cells."""
    groups: dict[tuple[str, Columns], dict[int, Array]] = {}
    for number, readings in entries:
        for name, columns, values in readings:
            groups.setdefault((name, columns), {})[number] = values
    for (name, columns), by_step in groups.items():
        steps = sorted(by_step)
        yield np.array(steps), (name, columns, np.concatenate([by_step[step] for step in steps]))
