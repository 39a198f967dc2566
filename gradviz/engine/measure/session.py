"""A step of a TensorFlow 1 graph. It adds ops only once a run shows which of its parts are computed."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import statistics as series
from gradviz.engine.measure.sampling import readable
from gradviz.engine.measure.step import StepProbe
from gradviz.engine.measure.stream_probe import StreamProbe
from gradviz.engine.measure.updates import UpdatesBetweenSteps
from gradviz.engine.ops import reductions
from gradviz.engine.ops.op_types import VARIABLES
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder import schedule
from gradviz.engine.recorder.buffers import read
from gradviz.engine.recorder.row import RowLayout, StepRow
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.listener import ExtraFetches, Fetch, SessionRun
from gradviz.engine.watch.training_step import Attachment, SessionSuspicion, Update

STEP_MARK = "gradviz_step"  # A run with an op of this name is a step, even if every gradient is None.
_SAMPLED_STEP, _PLAIN_STEP = 0, 3
_WRITES = (
    "Assign",
    "Apply",
    "Scatter",
    "ResourceApply",
    "ResourceScatter",
    "ResourceSparseApply",
    "SparseApply",
)


class SessionProbe(Attachment):
    def __init__(
        self,
        stream: StreamProbe,
        gradients: dict[int, Any],
        weights: dict[int, Any],
        loss: Tensor | None,
        scale: Any,
        guard: SessionSuspicion | None,
    ) -> None:
        self.stream = stream
        self.gradients = gradients
        self.weights = readable(weights)
        self.loss = loss
        self.scale = scale
        self.example_losses: Tensor | None = None
        self.guard = guard
        self.before_first_run: Callable[[], None] = lambda: None
        self.between = UpdatesBetweenSteps(stream.stream.amend)
        self.clips: list[tuple[int, int, Clip, Any]] = []
        self.updates: list[Update] = []

    def for_stream(
        self, stream: StreamProbe, columns: Mapping[int, int], guard: SessionSuspicion | None
    ) -> SessionProbe:
        """The same step, measured for another stream. Columns that it does not have are left out."""

        def moved(by_column: dict[int, Any]) -> dict[int, Any]:
            return {columns[at]: value for at, value in by_column.items() if at in columns}

        self.before_first_run()
        step = SessionProbe(stream, moved(self.gradients), moved(self.weights), self.loss, self.scale, guard)
        step.example_losses = self.example_losses
        step.clips = [(replica, columns[at], *rest) for replica, at, *rest in self.clips if at in columns]  # type: ignore[misc]
        step.updates = [replace(update, gradients=moved(update.gradients)) for update in self.updates]
        return step

    def add_clip(self, replica: int, column: int, clip: Clip, gradient: Any) -> None:
        self.clips.append((replica, column, clip, gradient))

    def measure_applied(self, update: Update) -> None:
        self.updates.append(replace(update, op=getattr(update.op, "op", update.op)))


class Measurement:
    """The fetches that measure a `SessionProbe` in one kind of run."""

    def __init__(self, planned: SessionProbe, graph: Any, ops: set[Any], fed: Collection[str]) -> None:
        """`ops` are those that the run executes. Nothing is measured that would make it run others."""

        def computed(value: Any) -> bool:
            tensor = value.values if isinstance(value, tf.IndexedSlices) else value
            return tf.is_symbolic_tensor(tensor) and tensor.op in ops and tensor.name not in fed

        planned.before_first_run()
        self.stream, self._search = planned.stream.stream, planned.stream.search
        self._planned = planned
        self._placement = Placement(graph)
        self._fed = fed
        self._gradients = {
            at: gradient
            for at, gradient in planned.gradients.items()
            if gradient is None or computed(gradient)
        }
        self.is_step = any(gradient is not None for gradient in self._gradients.values()) or (
            len(self._gradients) == len(planned.gradients)
            and any(op.type == "NoOp" and op.name.startswith(STEP_MARK) for op in ops)
        )
        self._updates = [
            update
            for update in planned.updates
            if update.op in ops or (update.op is None and all(map(computed, update.gradients.values())))
        ]
        self._clips = [entry for entry in planned.clips if any(map(computed, _results(entry[3])))]
        loss = planned.example_losses if planned.loss is None else planned.loss
        self._loss = loss if computed(loss) or _needs_only(loss, ops, fed) else None
        self._has_update = bool(self._updates) or any(op.type.startswith(_WRITES) for op in ops)
        self._variants: dict[bool, tuple[RowLayout, list[Tensor]]] = {}
        self._reads: list[Tensor] = []

    def __bool__(self) -> bool:
        return self.is_step or bool(self._updates)

    def build(self) -> None:
        if self._loss is not None and self._loss is self._planned.example_losses:
            with self._placement.measuring():
                self._loss = tf.reduce_mean(self._loss)
        for sampled in (True, False):
            self._variants[sampled] = self._build(sampled)
        with self._placement.measuring():
            self._reads = [read(variable) for variable in self._planned.weights.values()]

    def before(self, run: Fetch, steps_ahead: int) -> tuple[bool, list[Any] | None]:
        """Return whether this step is sampled, and the weights if they or their update are."""
        number = self.stream.steps_begun() + steps_ahead - (not self.is_step)
        sampled, between = schedule.is_due(number), self._planned.between
        if not (self._reads and (sampled or between.is_waiting or self._search.is_on(number))):
            return sampled, None
        weights = [np.array(value) for value in run(self._reads)]
        if self.is_step and between.is_waiting:
            self._search.saw(number - 1, between.measure(number - 1, weights))
        return sampled, weights if sampled or self._search.is_on(number) else None

    def fetches(self, sampled: bool) -> list[Tensor]:
        return self._variants[sampled][1]

    def after(self, run: Fetch, sampled: bool, weights: list[Any] | None, values: list[Any]) -> None:
        layout, fetches = self._variants[sampled]
        extra, columns = StepRow(), tuple(self._planned.weights)
        stream = self.stream
        if weights is not None:
            extra.put(series.WEIGHT_NORM, columns, [reductions.norm(weight) for weight in weights])
            change = np.zeros(len(columns))
            if self._has_update:
                change = np.array(list(map(reductions.difference_norm, run(self._reads), weights)))
                extra.put(series.UPDATE_NORM, columns, change)
                self._search.saw(stream.steps_begun() - (not self.is_step), change)
            if not (change.any() or self._planned.updates):  # A later run may make the update, by hand.
                self._planned.between.keep(columns, weights)
        if not self.is_step:
            stream.amend(stream.steps_begun() - 1, [*layout.unpack(values[0][None]), *extra.take_readings()])
            return
        extra.put(series.WALL_TIME, None, time.time())
        number = stream.begin([*layout.unpack(values[0][None]), *extra.take_readings()])
        if self._planned.guard and len(fetches) > 1:
            self._planned.guard.inspect(fetches[1:], values[1:], number)

    def _build(self, sampled: bool) -> tuple[RowLayout, list[Tensor]]:
        planned, guarding = self._planned, []
        step = StepProbe(
            self._placement, _SAMPLED_STEP if sampled else _PLAIN_STEP, {}, planned.stream.emit_sample
        )

        def guard(norms: Tensor, loss: Tensor | None) -> None:
            if planned.guard:
                guarding.extend(planned.guard.fetches(list(self._gradients.values()), norms, loss, self._fed))

        if self.is_step:
            step.measure_gradients(self._gradients, self._loss, planned.scale, guard)
        for entry in self._clips:
            step.add_clip(*entry)
        for update in self._updates:
            step.measure_applied(update)
        step.finish()
        with self._placement.measuring():
            layout, row = step.row.pack(tf.constant(0, tf.float64))
        return layout, [row, *guarding]


def plan_fetches(steps: Sequence[SessionProbe], run: SessionRun) -> ExtraFetches | None:
    plan = [found for step in steps if (found := Measurement(step, run.graph, run.ops, run.fed))]
    for measurement in plan:
        measurement.build()

    def prepare(fetch: Fetch) -> tuple[list[Tensor], Callable[[list[Any]], None]]:
        prepared, earlier = [], Counter[Any]()
        for measurement in plan:
            prepared.append((measurement, *measurement.before(fetch, earlier[measurement.stream])))
            earlier[measurement.stream] += measurement.is_step

        def take(values: list[Any]) -> None:
            rest = iter(values)
            for measurement, sampled, weights in prepared:
                measurement.after(fetch, sampled, weights, [next(rest) for _ in measurement.fetches(sampled)])

        return [
            tensor for measurement, sampled, _ in prepared for tensor in measurement.fetches(sampled)
        ], take

    return prepare if plan else None


def _results(gradient: Any) -> list[Tensor]:
    tensor = gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
    return [output for op in tensor.consumers() for output in op.outputs]


def _needs_only(tensor: Tensor | None, ops: set[Any], fed: Collection[str], reach: int = 12) -> bool:
    """Gradients do not need the loss's last ops, such as its mean. Those are safe to add to the run."""
    if tensor is None or not reach:
        return False
    if tensor.name in fed or tensor.op in ops:
        return True
    reads = tensor.op.type in VARIABLES | {"ReadVariableOp"}
    if tensor.op.type == "Placeholder" or (tensor.op.op_def.is_stateful and not reads):
        return False
    waits_for = all(op in ops or not (op.op_def.is_stateful or op.inputs) for op in tensor.op.control_inputs)
    return waits_for and all(_needs_only(tensor, ops, fed, reach - 1) for tensor in tensor.op.inputs)
