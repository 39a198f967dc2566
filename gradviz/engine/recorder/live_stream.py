"""A stream's step count and its measurements on their way to the recording."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.quantities import Axis, Cell
from gradviz.core.statistics import GRAD_NORM, LOSS, Array
from gradviz.core.stream_info import StreamInfo
from gradviz.core.variables import Variable
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, is_same_device, new_buffer, read
from gradviz.engine.recorder.late_scale import unscaled
from gradviz.engine.recorder.non_finite_steps import NonFiniteSteps
from gradviz.engine.recorder.ring import Ring, SampleRing
from gradviz.engine.recorder.row import NONE, Columns, Reading, RowLayout
from gradviz.engine.recorder.stream_writer import StreamWriter
from gradviz.recording.writer import Writer

_NO_LIMIT = 2**62
_STEPS_KEPT_IN_RESERVE = 256
_SHORTEST_WAIT, _FIRST_WAIT = 0.02, 0.1


class LiveStream:
    """It enters the recording with its first step: a trace that never runs leaves nothing there."""

    def __init__(self, writer: Writer, name: str) -> None:
        self.name = name
        self.id: int | None = None
        self.variables: list[Variable] = []  # By column.
        self.info: StreamInfo = {}
        self.on_recorded: list[Callable[[int], None]] = []  # Called once each, with the stream's id.
        self.on_readings: Callable[[LiveStream, list[tuple[Array, Reading]]], None] = lambda *_: None
        # Set while the recording has no room for it. Given what went wrong, it says whether there is now.
        self.asks_for_room: Callable[[str], bool] | None = None
        self.is_scaled_by_hand = False
        self.writer = writer
        self._stream_writer: StreamWriter | None = None
        self._columns: dict[str, int] = {}
        self._lock = threading.RLock()
        self._steps = 0  # Counted here until a graph needs the count on its device.
        self._counter: Any | None = None
        self._rings: dict[tuple[RowLayout, int], Ring] = {}
        self._readings: list[tuple[int, list[Reading]]] = []
        self._last_drain = time.monotonic(), 0
        self._wait = math.inf

    @property
    def non_finite(self) -> NonFiniteSteps:
        return self._stream_writer.non_finite if self._stream_writer else NonFiniteSteps()

    @property
    def has_moved(self) -> bool:
        return self._stream_writer is not None and self._stream_writer.has_moved

    def describe(self, info: StreamInfo) -> None:
        """Add to `info`, in time for the rules' next look."""
        self.info |= info
        if self.id is not None:
            self.writer.describe_stream(self.id, self.info.copy())

    def put_sample(self, name: str, axes: tuple[Axis, ...], step: int, values: Mapping[Cell, float]) -> None:
        """From any thread."""
        known = {cell: value for cell, value in values.items() if not math.isnan(value)}
        with self._lock:
            if self.id is None:
                self.on_recorded.append(
                    lambda number: self.writer.put_sample(number, name, axes, step, known)
                )
                return
        self.writer.put_sample(self.id, name, axes, step, known)

    def column(self, variable: Variable) -> int:
        with self._lock:
            if variable.name not in self._columns:
                self._columns[variable.name] = len(self.variables)
                self.variables.append(variable)
            return self._columns[variable.name]

    def steps_begun(self) -> int:
        if self._counter is None:
            return self._steps
        with tf_private.eager_mode(), tf_private.stop_recording(), tf.device(self._counter.device):
            return int(tf_private.host_array(read(self._counter)))

    def steps_without_gradient(self, name: str) -> tuple[int, bool] | None:
        """For how many steps a variable's gradient has been None, and whether it ever had one here."""
        if self._stream_writer is None or name not in self._columns:
            return None
        return self._stream_writer.steps_without_gradient(self._columns[name])

    def changes_without_updates(self, name: str) -> bool:
        """Whether a variable whose gradient is None is set in some other way, as a moving average is."""
        column = self._columns.get(name)
        return (
            column is not None
            and self._stream_writer is not None
            and self._stream_writer.changes_without_updates(column)
        )

    def can_be_counted_on(self, device: str) -> bool:
        """Compiled code cannot reach a count that is kept on another device."""
        return self._counter is None or is_same_device(self._counter.device, device)

    def counter_on(self, device: str) -> Any:
        """The variable that counts its steps, from the first graph on that needs one."""
        with self._lock:
            if self._counter is None:
                self._counter = new_buffer(device, (), tf.int64, self._steps)
            return self._counter

    def ring(self, kind: type[Ring], layout: RowLayout, device: str, capacity: int) -> Ring:
        with self._lock:
            if (layout, capacity) not in self._rings:
                self._rings[layout, capacity] = kind(layout, device, capacity)
            return self._rings[layout, capacity]

    def begin(self, readings: list[Reading]) -> int:
        """Count and record a step that was measured on the host."""
        with self._lock:
            if self._counter is None:
                number, self._steps = self._steps, self._steps + 1
            else:
                number = int(self.count_up(atomically=True))
            self._readings.append((number, readings))
        return number

    def amend(self, number: int, readings: list[Reading]) -> None:
        with self._lock:
            self._readings.append((number, readings))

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
        if self.asks_for_room and not self._is_given_room(rings, ready, begun):
            return self._safe_wait(rings, begun)
        if self.id is None or self._stream_writer is None:
            self.id = self.writer.add_stream(self.name)
            self.name = self.writer.stream_name(self.id)
            self._stream_writer = StreamWriter(self.writer, self.id)
        while self.on_recorded:
            self.on_recorded.pop(0)(self.id)
        self.writer.columns(self.id, variables)
        self.describe({})
        for ring in rings if self.is_scaled_by_hand else ():
            ring.read_again()  # A step's samples may have come before its scale.
        with tf_private.eager_mode():
            from_rings = [
                reading for ring in rings for reading in ring.read(self._stream_writer.settled, begun)
            ]
        readings = [*unscaled(from_rings, self.is_scaled_by_hand), *_batched(ready)]
        self._stream_writer.enter(readings, begun, final)
        self.on_readings(self, readings)
        return self._safe_wait(rings, begun)

    def take_scale_out(self) -> None:
        """The multiplier that its rows hold has proved to be a loss scale, in the steps so far too."""
        self.is_scaled_by_hand = True

    def take_back(self) -> None:
        """Let the next step replace the last one, which is drained. Do not drain again until it has run."""
        with self._lock:
            step = self._steps = self.steps_begun() - 1
            if self._counter is not None:
                tf.raw_ops.AssignVariableOp(resource=self._counter.handle, value=tf.constant(step, tf.int64))
            for ring in self._rings.values():
                ring.erase(step)
            if self._stream_writer is not None:
                self._stream_writer.erase(step, len(self.variables))

    def release(self) -> None:
        """Free the device's memory, once nothing can add a step."""
        with self._lock:
            self._steps = self.steps_begun()
            self._counter = None
            self._rings.clear()

    def _is_given_room(self, rings: list[Ring], ready: list[tuple[int, list[Reading]]], begun: int) -> bool:
        """A stream in reserve is only looked over. It keeps its latest steps, in case one goes wrong."""
        with tf_private.eager_mode():
            start = self._last_drain[1] - 1
            readings = [reading for ring in rings for _, reading in ring.read(max(start, 0), begun)]
        readings += [reading for number, of_step in ready if number >= start for reading in of_step]
        faults = {NONE for name, _, _ in readings if name == NONE}
        faults |= {
            GRAD_NORM
            for name, _, values in readings
            if name in (GRAD_NORM, LOSS) and not np.isfinite(values).all()
        }
        if self.asks_for_room and any(map(self.asks_for_room, sorted(faults))):
            self.asks_for_room = None
            for ring in rings:
                ring.read_again()
            return True
        with self._lock:
            self._readings[:0] = [entry for entry in ready if entry[0] >= begun - _STEPS_KEPT_IN_RESERVE]
        return False

    def count_up(self, atomically: bool) -> Tensor:
        counter: Any = self._counter
        if atomically and is_same_device(counter.device, HOST):  # No other device has this op.
            with tf.device(counter.device):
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


def _batched(entries: list[tuple[int, list[Reading]]]) -> Iterator[tuple[Array, Reading]]:
    """Join single steps' readings of the same cells."""
    groups: dict[tuple[str, Columns], dict[int, Array]] = {}
    for number, readings in entries:
        for name, columns, values in readings:
            groups.setdefault((name, columns), {})[number] = values
    for (name, columns), by_step in groups.items():
        steps = sorted(by_step)
        yield np.array(steps), (name, columns, np.concatenate([by_step[step] for step in steps]))
