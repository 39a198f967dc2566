"""Numbers a stream's steps, and sends what each has measured on its way."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.engine.measure.step import StepProbe, Storage
from gradviz.engine.measure.updates import UpdateSearch
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import new_buffer, read
from gradviz.engine.recorder.live_stream import LiveStream
from gradviz.engine.recorder.ring import Ring, SampleRing
from gradviz.engine.recorder.row import StepRow


class StreamProbe:
    def __init__(self, stream: LiveStream) -> None:
        self.stream = stream
        self.search = UpdateSearch(Placement(None))  # For the steps that the host measures.
        self.function_calls = 0
        self.updates_once = weakref.WeakKeyDictionary[Any, bool]()  # By graph: in one call of it.
        self.scale_position: int | None = None  # Of a scale by hand, among the factors of an eager loss.
        self.looks_for_a_scale = 0

    def new_step(self, placement: Placement, weights: dict[int, Any], after: list[Tensor]) -> StepProbe:
        """In a graph, it is counted once `after` is computed. Eagerly, the stream's `begin` counts it."""
        if placement.graph is None:
            return self.step(placement, self.stream.steps_begun(), weights)
        self.stream.counter_on(placement.device)
        # A call that fails before it has gradients, as at the end of the data, is not a step.
        with placement.measuring(), tf.control_dependencies(after):
            number = self.stream.count_up(atomically=placement.is_on_host and not placement.compiled)
        return self.step(placement, number, weights)

    def latest_step(self, placement: Placement, weights: dict[int, Any]) -> StepProbe:
        """The step that was begun last, for an update made apart from it."""
        if placement.graph is None:
            return self.step(placement, self.stream.steps_begun() - 1, weights)
        counter = self.stream.counter_on(placement.device)
        with placement.measuring():
            number = read(counter) - 1
        return self.step(placement, number, weights)

    def step(self, placement: Placement, number: Tensor | int, weights: dict[int, Any]) -> StepProbe:
        search = None if not weights else self.search if placement.graph is None else UpdateSearch(placement)
        step = StepProbe(placement, number, weights, self.emit_sample, search)
        if placement.graph is not None:
            step.storage.counter = self.stream.counter_on(placement.device)
        return step

    def storage_like(self, other: Storage, columns: Mapping[int, int], placement: Placement) -> Storage:
        """Variables of this stream's own, for a step that was traced for another stream's `columns`."""
        counter = self.stream.counter_on(placement.device)
        rings = [
            self.stream.ring(type(ring), ring.layout.renumbered(columns), placement.device, ring.capacity)
            for ring in other.rings
        ]
        copies = [new_buffer(placement.device, copy.shape, copy.dtype, 0) for copy in other.weight_copies]
        search = other.search and other.search.anew(placement.device)
        return replace(other, counter=counter, rings=rings, search=search, weight_copies=copies)

    def emit(self, step: StepProbe, before_more: bool) -> None:
        """Finish a step, and send what it measured on its way: `before_more` steps may begin."""
        step.finish()
        if not step.row:
            return
        if isinstance(step.number, int):
            self.stream.amend(step.number, step.row.take_readings())
            return
        with step.placement.measuring():
            written = self._write(Ring, step, step.row)
            if before_more:  # The next to count a step has to wait for this reading.
                with tf.control_dependencies([written]):
                    read(step.storage.counter)

    def emit_sample(self, step: StepProbe, row: StepRow) -> None:
        """In a graph, send what is too wide to go with every step's row."""
        self._write(SampleRing, step, row)

    def _write(self, kind: type[Ring], step: StepProbe, row: StepRow) -> Any:
        layout, packed = row.pack(tf.cast(step.number, tf.float64))
        # Under op determinism, a GPU scatters by copying the whole ring to the host and back.
        is_copied = tf_private.is_deterministic() and not (
            step.placement.compiled or step.placement.is_on_host
        )
        capacity = kind.capacity_for(layout, is_small=step.storage.is_one_of_many or is_copied)
        ring = self.stream.ring(kind, layout, step.placement.device, capacity)
        step.storage.rings.append(ring)
        return ring.write(step.number, packed)
