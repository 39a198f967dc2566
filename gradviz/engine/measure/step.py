"""Measures one step of a stream: its gradients, their clipping and the update.

In a graph this adds ops that end in one row of a ring. Eagerly it measures at once.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import histograms
from gradviz.core import statistics as series
from gradviz.engine.measure import clock, counting, sampling
from gradviz.engine.measure.clips import clipped_fractions
from gradviz.engine.measure.norms import Norms, QuickNorms, elements
from gradviz.engine.measure.sampling import WeightCopy
from gradviz.engine.measure.stacks import Stacks
from gradviz.engine.measure.updates import UpdateSearch, writers
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder import schedule
from gradviz.engine.recorder.buffers import read
from gradviz.engine.recorder.ring import Ring
from gradviz.engine.recorder.row import NONE, StepRow
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.training_step import Attachment, OnSuspicion, Update


@dataclass
class Storage(Attachment):
    """The variables that a traced step measures into."""

    counter: Any = None
    rings: list[Ring] = field(default_factory=list)
    search: UpdateSearch | None = None
    is_one_of_many: bool = False  # Each variable that is passed to the function will get a storage like it.
    has_update: bool = False

    @property
    def buffers(self) -> list[Any]:
        searches = [self.search.state] if self.search else []
        return [self.counter, *self.rings, *searches]


class StepProbe:
    def __init__(
        self,
        placement: Placement,
        number: Tensor | int,
        weights: dict[int, Any],
        send_sample: Callable[[StepProbe, StepRow], None],
        search: UpdateSearch | None = None,
    ) -> None:
        """`weights` holds the variables, by column, whose values this step is to sample."""
        self.placement = placement
        self.number = number
        self.row = StepRow()
        self.updates_weights = False
        self.strategy: Any | None = None  # Set where replicas on other workers clip too.
        self.storage = Storage(search=search)
        self._handles = [getattr(variable, "handle", None) for variable in weights.values()]
        self._weights = sampling.readable(weights)
        self._first_op = 0 if placement.graph is None else placement.graph.num_operations()
        self._send_sample = send_sample
        self._changed: dict[int, Any] = {}  # What the update received, unless that is the gradient itself.
        self._copy = WeightCopy(weights, placement)
        self._before: list[Tensor] = []
        self._is_searching: Tensor | bool = False
        self._norms = Norms(placement)
        self._clips: dict[int, dict[int, list[tuple[Clip, Any]]]] = {}  # By replica, then column.

    def measure_gradients(
        self, gradients: dict[int, Any], loss: Tensor | None, scale: Tensor | None, on_suspicion: OnSuspicion
    ) -> None:
        present = {column: gradient for column, gradient in gradients.items() if gradient is not None}
        columns, missing = tuple(present), tuple(column for column in gradients if column not in present)
        with self.placement.measuring():
            self.row.put(NONE, missing, np.ones(len(missing)))
            if loss is not None:
                self.row.put(series.LOSS, None, reductions.number(loss))
            scale = None if scale is None else reductions.number(scale)
            self._ask_search()
            norms, samples, stamp = self._reduce(present, loss, scale, on_suspicion)
            self._norms.remember(list(present.values()), norms)
            self.row.put(series.GRAD_NORM, columns, norms if scale is None else norms / scale)
            if samples is not None:
                parts = [(series.MAX_ABS, columns), (series.ZERO_FRACTION, columns)]
                self.row.put_joined([*parts, (series.WEIGHT_NORM, tuple(self._weights))], samples)
            if scale is not None:
                self.row.put(series.LOSS_SCALE, None, scale)
            if stamp is not None:
                self.row.put(series.WALL_TIME, None, stamp)

    def remove_scale(self, gradients: dict[int, Any], loss: Tensor | None, scale: Tensor) -> None:
        """Correct an eager step that was measured before its loss scale was known."""
        present = {column: gradient for column, gradient in gradients.items() if gradient is not None}
        columns, scale = tuple(present), reductions.number(scale)
        with self.placement.measuring():
            if loss is not None:
                self.row.put(series.LOSS, None, reductions.number(loss))
            self.row.put(series.LOSS_SCALE, None, scale)
            self.row.put(series.GRAD_NORM, columns, self._norms.of(list(present.values())) / scale)
            if self._due():
                stacks = Stacks([elements(one, self.placement) for one in present.values()], self.placement)
                self._count(histograms.RAW, columns, stacks, scale)
                self.row.put(series.MAX_ABS, columns, stacks.each(reductions.max_abs) / scale)

    def is_finite(self, gradients: dict[int, Any]) -> bool:
        """For an eager step."""
        present = [gradient for gradient in gradients.values() if gradient is not None]
        return not present or bool(np.isfinite(self._norms.of(present)).all())

    def forget_weights(self) -> None:
        """For a step that is finished before its update may have come."""
        self._before = []

    def keep_weights(self) -> None:
        """For an update that is made apart from its gradients."""
        with self.placement.measuring():
            self._ask_search()
            self._before = self._keep_weights()

    def has_changed_weights(self) -> bool | None:
        """Whether an update has followed so far. Eagerly only a sampled step can tell."""
        if self.updates_weights or self.placement.graph is not None:
            return self._has_update()
        return bool(np.any(self._copy.change_since(self._before) != 0)) if self._before else None

    def add_clip(self, replica: int, column: int, clip: Clip, gradient: Any) -> None:
        self._clips.setdefault(replica, {}).setdefault(column, []).append((clip, gradient))

    def measure_applied(self, update: Update) -> None:
        gradients, learning_rate, global_step = update.gradients, update.learning_rate, update.global_step
        self.updates_weights = True
        if not all(map(self._norms.knows, gradients.values())):
            self._changed |= gradients
        with self.placement.measuring():
            self.row.put(series.APPLIED_NORM, tuple(gradients), self._norms.of(list(gradients.values())))
            if learning_rate is not None:
                self.row.put(series.LEARNING_RATE, None, reductions.number(learning_rate))
            if global_step is not None:
                with tf.control_dependencies([update.op] if self.placement.graph is not None else []):
                    self.row.put(series.GLOBAL_STEP, None, reductions.number(global_step))

    def finish(self) -> None:
        """Measure what is known only once the update is made."""
        with self.placement.measuring():
            if self._clips:
                self._measure_clips()
            self.storage.has_update = self._has_update()
            columns = self._copy.columns if self._before and self.storage.has_update else ()
            if columns and self.placement.compiled:  # It has the weights from before on every step.
                self.row.put(series.UPDATE_NORM, columns, self._copy.change_since(self._before))
                columns = ()
            search = self.storage.search
            if search and not columns and self.placement.graph is not None:
                search.give_up()

            def sample() -> Tensor:
                if not isinstance(self.number, int) or self._due():
                    tensors = [elements(gradient, self.placement) for gradient in self._changed.values()]
                    stacks = Stacks(tensors, self.placement)
                    self._count(histograms.APPLIED, tuple(self._changed), stacks, None)
                if not columns:
                    return _unsampled(0)
                change = self._copy.change_since(self._before)
                if search:
                    search.saw(self.number, change)
                return change

            if columns or self._changed:
                due = self._update_is_due() if columns else self._due()
                if (change := self._sampled(sample, len(columns), due)) is not None:
                    self.row.put(series.UPDATE_NORM, columns, change)
            self._changed = {}

    def _reduce(
        self, by_column: dict[int, Any], loss: Tensor | None, scale: Tensor | None, on_suspicion: OnSuspicion
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Return the norms, the samples and the time."""
        gradients = list(by_column.values())
        tensors = [elements(gradient, self.placement) for gradient in gradients]
        count = 2 * len(tensors) + len(self._weights)

        def sample() -> Tensor:
            stacks = Stacks(tensors, self.placement)
            self._count(histograms.RAW, tuple(by_column), stacks, scale)
            weights = [reductions.real(read(variable)) for variable in self._weights.values()]
            return sampling.samples(gradients, stacks, scale, Stacks(weights, self.placement))

        if not (self.placement.may_branch and tensors):
            norms = Stacks(tensors, self.placement).each(reductions.norm)
            on_suspicion(norms, loss)
            self._before = self._keep_weights()
            samples = self._sampled(sample, count, self._due()) if count else None
            return norms, samples, time.time() if self.placement.graph is None else None

        # One branch guards all that is rare: sampling, norms outside float32's range, and a NaN.
        limit = schedule.look_up(self.number, np.float32(-1), np.float32(reductions.SAFE_LOG_RANGE))
        quick = QuickNorms(tensors, self.placement, limit)
        copies = not self.placement.compiled  # XLA's branches must agree in shape.

        has_clock = clock.is_running() if copies else False

        def usually() -> list[Tensor]:
            stamp = clock.unknown if has_clock is False else clock.now
            rest = [stamp(), *self._copy.skip()] if copies else []
            return [quick.quick(), _unsampled(count), *rest]

        def rarely() -> list[Tensor]:
            norms = quick.careful()
            on_suspicion(norms, loss)
            samples = self._sampled(sample, count, self._due())
            if not copies:
                return [norms, samples]
            stamp = self.placement.when(has_clock, clock.now, clock.unknown)
            return [norms, samples, stamp, *self._keep_weights()]

        usual = quick.suffice if loss is None else quick.suffice & tf.math.is_finite(loss)
        if has_clock is not False:
            usual &= has_clock
        if self._is_searching is not False:
            usual &= ~self._is_searching
        norms, samples, *rest = self.placement.when(usual, usually, rarely)
        self._before = rest[1:] if copies else self._copy.take()
        return norms, samples, rest[0] if copies else None

    def _count(self, name: str, columns: tuple[int, ...], stacks: Stacks, scale: Tensor | None) -> None:
        if not columns:
            return
        row = self.row if isinstance(self.number, int) else StepRow()
        row.put(name, columns, counting.histograms(stacks, scale))
        if row is not self.row:
            self._send_sample(self, row)

    def _due(self) -> Tensor | bool:
        if isinstance(self.number, int):
            return schedule.is_due(self.number)
        with tf.device(self.placement.counter_device):
            return schedule.look_up(self.number, True, False)

    def _ask_search(self) -> None:
        if self.storage.search and self._copy.columns:
            self._is_searching = self.storage.search.is_on(self.number)

    def _update_is_due(self) -> Tensor | bool:
        return self._due() if self._is_searching is False else self._due() | self._is_searching

    def _sampled(self, measure: Callable[[], Tensor], count: int, due: Tensor | bool) -> Tensor | None:
        # On an accelerator XLA fuses these passes with the norm's, and a branch would stall it.
        if self.placement.compiled and not self.placement.may_branch:
            return measure()
        return self.placement.when(due, measure, lambda: None if due is False else _unsampled(count))

    def _keep_weights(self) -> list[Tensor]:
        if self.placement.compiled or not self._copy.columns:
            return self._copy.take()
        return self.placement.when(self._update_is_due(), self._copy.take, self._copy.skip)

    def _has_update(self) -> bool:
        """A graph that only computes gradients says nothing of what the update will be."""
        graph = self.placement.graph
        if graph is None or self.updates_weights:
            return True
        handles = self._handles
        return bool(handles and writers(graph.get_operations()[self._first_op :], handles))

    def _measure_clips(self) -> None:
        columns = tuple(sorted({column for clips in self._clips.values() for column in clips}))
        replicas: Sequence[Tensor] = [
            clipped_fractions([clips.get(column, []) for column in columns], self._norms)
            for clips in self._clips.values()
        ]
        if self.strategy is not None and self.strategy.num_replicas_in_sync > len(replicas):
            values = tf_private.per_replica([tf.convert_to_tensor(one) for one in replicas])
            fractions = tf.ensure_shape(self.strategy.reduce("MEAN", values, axis=None), [len(columns)])
        else:
            fractions = replicas[0] if len(replicas) == 1 else sum(replicas[1:], replicas[0]) / len(replicas)
        self.row.put(series.CLIPPED_FRACTION, columns, fractions)
        last_clip, _ = next(iter(next(iter(self._clips.values())).values()))[-1]
        if (bound := last_clip.scalar_bound) is not None:
            self.row.put(series.CLIP_BOUND, None, bound)
        self._clips.clear()


def _unsampled(count: int) -> Tensor:
    return tf.constant(np.full(count, np.nan))
