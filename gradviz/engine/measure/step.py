"""Measures one step of a stream: its gradients, their clipping and the update.

Eagerly it measures at once. In a graph it adds ops that end in one row of a ring, and two branches for all
that is rare: one before the update, and one after it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import histograms
from gradviz.core import statistics as series
from gradviz.engine.measure import clock, counting, in_place
from gradviz.engine.measure.clips import clipped_by_norm, clipped_fractions
from gradviz.engine.measure.norms import Norms, QuickNorms
from gradviz.engine.measure.sampling import WeightSampler, sample_gradients
from gradviz.engine.measure.tensor_rows import TensorRows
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
    weight_copies: list[Any] = field(default_factory=list)
    is_one_of_many: bool = False  # Each variable that is passed to the function will get a storage like it.
    has_update: bool = False

    @property
    def buffers(self) -> list[Any]:
        searches = [self.search.state] if self.search else []
        return [self.counter, *self.rings, *searches, *self.weight_copies]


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
        self._sampler = WeightSampler(weights, placement)
        self.storage = Storage(search=search, weight_copies=self._sampler.buffers)
        self._handles = [getattr(variable, "handle", None) for variable in weights.values()]
        self._first_op = 0 if placement.graph is None else placement.graph.num_operations()
        self._send_sample = send_sample
        self._applied: list[dict[int, Any]] = []
        self._before: list[Tensor] | None = None  # The weights, once they are kept.
        self._opening: tuple[Tensor, int] | None = None  # The first branch's result, and the next op's place.
        self._is_plain: Tensor | bool | None = None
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
            measure = self._measure_now if isinstance(self.number, int) else self._measure_in_a_branch
            norms = measure(present, loss, scale, on_suspicion)
            self._norms.remember(list(present.values()), norms)
            self.row.put(series.GRAD_NORM, columns, norms if scale is None else norms / scale)
            if scale is not None:
                self.row.put(series.LOSS_SCALE, None, scale)

    def remove_scale(self, gradients: dict[int, Any], loss: Tensor | None, scale: Tensor) -> None:
        """Correct an eager step that was measured before its loss scale was known."""
        present = {column: gradient for column, gradient in gradients.items() if gradient is not None}
        columns, scale = tuple(present), reductions.number(scale)
        with self.placement.measuring():
            if loss is not None:
                self.row.put(series.LOSS, None, reductions.number(loss))
            self.row.put(series.LOSS_SCALE, None, scale)
            norms = self._norms.of(list(present.values()))
            self.row.put(series.GRAD_NORM, columns, norms / scale)
            if schedule.is_due(self.number):
                sample_gradients(
                    self.row, present, list(map(reductions.elements, present.values())), norms, scale
                )

    def is_finite(self, gradients: dict[int, Any]) -> bool:
        """For an eager step."""
        present = [gradient for gradient in gradients.values() if gradient is not None]
        return not present or bool(np.isfinite(self._norms.of(present)).all())

    def forget_weights(self) -> None:
        """For a step that is finished before its update may have come."""
        self._before = None

    def keep_weights(self) -> None:
        """For an update that is made apart from its gradients."""
        if not self._sampler.columns or (is_plain := self._ask_schedule()) is True:
            return
        with self.placement.measuring():
            self._before = self.placement.when(is_plain, self._sampler.skip, self._sampler.take)
            if self.placement.compiled:
                self._note_opening(read(self._sampler.buffers[0]))

    def has_changed_weights(self) -> bool | None:
        """Whether an update has followed so far. Eagerly only a sampled step can tell."""
        if self.updates_weights or self.placement.graph is not None:
            return self._has_update()
        return bool(np.any(self._sampler.change_since(self._before) != 0)) if self._before else None

    def add_clip(self, replica: int, column: int, clip: Clip, gradient: Any) -> None:
        self._clips.setdefault(replica, {}).setdefault(column, []).append((clip, gradient))

    def measure_applied(self, update: Update) -> None:
        learning_rate, global_step = update.learning_rate, update.global_step
        self.updates_weights = True
        self._applied.append(update.gradients)
        with self.placement.measuring():
            if learning_rate is not None:
                self.row.put(series.LEARNING_RATE, None, reductions.number(learning_rate))
            if global_step is not None:
                with tf.control_dependencies([update.op] if self.placement.graph is not None else []):
                    self.row.put(series.GLOBAL_STEP, None, reductions.number(global_step))

    def finish(self) -> None:
        """Measure what is known only once the update is made."""
        with self.placement.measuring():
            self.storage.has_update = self._has_update()
            if self._opening and self.placement.compiled:
                in_place.write_after(*self._opening)
            elif self._opening:
                in_place.consume_after(*self._opening)
            self._measure_update()
            for gradients in self._applied:
                self.row.put(series.APPLIED_NORM, tuple(gradients), self._norms.of(list(gradients.values())))
            self._applied = []
            if self._clips:
                self._measure_clips()

    def _measure_now(
        self, gradients: dict[int, Any], loss: Tensor | None, scale: Tensor | None, on_suspicion: OnSuspicion
    ) -> Tensor:
        """Where the host knows the step's number: eagerly, or in a Session."""
        elements = list(map(reductions.elements, gradients.values()))
        norms = QuickNorms(elements, self.placement).exact() if elements else np.zeros(0)
        on_suspicion(norms, loss)
        if is_due := schedule.is_due(self.number):
            sample_gradients(self.row, gradients, elements, norms, scale)
        if not self._ask_schedule():
            self._before = self._sampler.take(self.row if is_due else None)
        if self.placement.graph is None:
            self.row.put(series.WALL_TIME, None, time.time())
        return norms

    def _measure_in_a_branch(
        self, gradients: dict[int, Any], loss: Tensor | None, scale: Tensor | None, on_suspicion: OnSuspicion
    ) -> Tensor:
        """One branch guards all that is rare: norms outside float32's range, a NaN, and sampling."""
        elements = list(map(reductions.elements, gradients.values()))
        quick = QuickNorms(elements, self.placement) if elements else None
        is_plain = self._ask_schedule()
        has_clock = self.placement.is_on_host and not self.placement.compiled and clock.is_running()

        def sample(norms: Tensor) -> list[Tensor]:
            row = StepRow()
            with tf.control_dependencies(sample_gradients(row, gradients, elements, norms, scale)):
                before = self._sampler.take(row)
            if row:
                self._send_sample(self, row)
            return before

        def usually() -> list[Tensor]:
            stamp = [] if has_clock is False else [clock.now()]
            return [quick.quick() if quick else _unsampled(0), *stamp, *self._sampler.skip()]

        def rarely() -> list[Tensor]:
            norms = quick.careful() if quick else _unsampled(0)
            on_suspicion(norms, loss)
            stamp = [] if has_clock is False else [self.placement.when(has_clock, clock.now, clock.unknown)]
            return [norms, *stamp, *self.placement.when(is_plain, self._sampler.skip, partial(sample, norms))]

        usual = is_plain if has_clock is False else is_plain & has_clock
        if loss is not None:
            usual &= tf.math.is_finite(loss)
        norms, *rest = self.placement.when(usual & quick.suffice if quick else usual, usually, rarely)
        if has_clock is not False:
            self.row.put(series.WALL_TIME, None, rest.pop(0))
        self._before = rest
        self._note_opening(norms)
        return norms

    def _measure_update(self) -> None:
        """The second branch. Unless the update was given other tensors, it waits for no gradient."""
        applied = {column: gradient for gradients in self._applied for column, gradient in gradients.items()}
        changed = applied if self._norms.unknown(list(applied.values())) else {}
        chains = (chain for clips in self._clips.values() for chain in clips.values())
        new = self._norms.unknown([*changed.values(), *clipped_by_norm(chains)])
        columns = self._sampler.columns if self._before is not None and self.storage.has_update else ()
        search, before = self.storage.search, self._before or []
        if search and not columns and self.placement.graph is not None:
            search.give_up()
        if not (columns or new):
            return
        elements = {id(gradient): reductions.elements(gradient) for gradient in new}
        quick = QuickNorms(list(elements.values()), self.placement) if new else None

        def sample() -> Tensor:
            if changed and (not isinstance(self.number, int) or schedule.is_due(self.number)):
                gradients = list(changed.values())
                laid_out = TensorRows(
                    [reductions.elements(elements.get(id(gradient), gradient)) for gradient in gradients]
                )
                row = self.row if isinstance(self.number, int) else StepRow()
                row.put(histograms.APPLIED, tuple(changed), counting.histograms(laid_out, gradients, None))
                if row is not self.row:
                    self._send_sample(self, row)
            if not columns:
                return _unsampled(0)
            change = self._sampler.change_since(before)
            if search:
                search.saw(self.number, change)
            return change

        is_plain = self._ask_schedule()
        if isinstance(is_plain, bool):
            change, norms = None if is_plain else sample(), quick and quick.exact()
        else:
            unsampled = partial(_unsampled, len(columns))
            if quick is None:
                change, norms = self.placement.when(is_plain, unsampled, sample), None
            else:
                change, norms = self.placement.when(
                    is_plain & quick.suffice,
                    lambda: (unsampled(), quick.quick()),
                    lambda: (self.placement.when(is_plain, unsampled, sample), quick.careful()),
                )
        if change is not None:
            self.row.put(series.UPDATE_NORM, columns, change)
        if new:
            self._norms.remember(new, norms)

    def _ask_schedule(self) -> Tensor | bool:
        """Whether the step is neither sampled nor searched for an update. The first answer stands."""
        if self._is_plain is None:
            search = self.storage.search if self._sampler.columns else None
            if isinstance(self.number, int):
                self._is_plain = not (schedule.is_due(self.number) or (search and search.is_on(self.number)))
            else:
                with self.placement.measuring():
                    skipped = schedule.is_skipped(self.number)
                    self._is_plain = skipped & search.rests(self.number) if search else skipped
        return self._is_plain

    def _note_opening(self, result: Tensor) -> None:
        self._opening = result, result.graph.num_operations()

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
            values = tf_private.per_replica([tf.convert_to_tensor(replica) for replica in replicas])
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
