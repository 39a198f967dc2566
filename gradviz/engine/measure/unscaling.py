"""Takes a loss scale that the program applies by hand out of what a step records.

The division that proves a scale comes after the gradient is measured. So a graph gets a factor of 1 that is
rewired once the division is seen, and the first eager step is corrected afterwards.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gradviz.core import statistics as series
from gradviz.engine.measure.hand_scale import MOST_LOOKS, Multiplier, multipliers, undone
from gradviz.engine.measure.returned_scale import ReturnedScale
from gradviz.engine.measure.session import SessionProbe
from gradviz.engine.measure.step import StepProbe
from gradviz.engine.measure.stream_probe import StreamProbe
from gradviz.engine.ops import reductions
from gradviz.engine.ops.graph import OpGraph
from gradviz.engine.ops.placement import Placement
from gradviz.engine.ops.scalars import is_scalar
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.late_scale import MULTIPLIER
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.op_log import OpLog
from gradviz.engine.watch.sites import Site


class Unscaling:
    """For one gradient call."""

    def __init__(self, call: GradientCall, site: Site, probe: StreamProbe, log: OpLog) -> None:
        self._site, self._log, self._loss, self._scale = site, log, call.loss, call.scale
        self._probe = probe
        is_decided = self._probe.scale_position is None and self._probe.looks_for_a_scale >= MOST_LOOKS
        self._candidates = [] if is_decided and tf.executing_eagerly() else multipliers(call, log)
        self._gradients = (call.replicas or [call.gradients])[0] if self._candidates else []
        self.returned: ReturnedScale | None = None
        if call.seed is not None and self._candidates:
            with tf_private.stop_recording():
                self._loss = reductions.number(call.targets[0]) * reductions.number(call.seed)
        self._is_seeded = call.seed is not None
        self._factors: dict[int, Tensor] = {}
        site.may_scale_by_hand |= any(candidate.is_large for candidate in self._candidates)

    @property
    def is_open(self) -> bool:
        return bool(self._candidates)

    def loss_and_scale(self, placement: Placement) -> tuple[Tensor | None, Tensor | None]:
        """What the step is to be measured with."""
        if self._candidates and placement.graph is not None:
            with placement.measuring():
                self._factors = {
                    candidate.position: tf.cast(candidate.scale, tf.float64) for candidate in self._candidates
                }
                self._scale = tf.identity(tf.constant(1, tf.float64))
                return None if self._loss is None else reductions.number(
                    self._loss
                ) / self._scale, self._scale
        if self._probe.scale_position is not None:
            candidates, self._candidates = self._candidates, []
            for known in (
                candidate for candidate in candidates if candidate.position == self._probe.scale_position
            ):
                return self._true_loss(known), known.scale
        return None if self._is_seeded else self._loss, self._scale

    def settle(self, step: StepProbe, gradients: dict[int, Any], is_last_chance: bool) -> None:
        if not self._candidates:
            return
        site, graph = self._site, step.placement.graph
        trace = OpGraph.of_log(self._log.thread.entries) if graph is None else OpGraph.of_graph(graph)
        found = undone(self._candidates, self._gradients, trace)
        if found is None and not is_last_chance:
            return
        possible, self._candidates = (
            [candidate for candidate in self._candidates if candidate.may_enlarge],
            [],
        )
        if self._scale is not None and graph is not None and found:
            tf_private.replace_input(self._scale.op, 0, self._factors[found.position])
        elif graph is not None:
            step.row.drop(series.LOSS_SCALE)
            if self._is_seeded:
                step.row.drop(series.LOSS)
            if possible and not step.has_changed_weights():  # Its caller may divide.
                step.row.put(MULTIPLIER, None, self._factors[possible[0].position])
                self.returned = ReturnedScale(graph, possible[0], self._gradients)
        elif found:
            self._probe.scale_position = found.position
            step.remove_scale(gradients, self._true_loss(found), found.scale)
        elif site.may_scale_by_hand and not step.is_finite(gradients):
            self._probe.looks_for_a_scale += 1
            self._log.trace_outside_tapes(2)
            return
        else:
            self._probe.looks_for_a_scale = MOST_LOOKS
        site.may_scale_by_hand |= found is not None

    def settle_session(self, step: SessionProbe, graph: Any) -> None:
        """A TensorFlow 1 graph is whole by its first run."""
        if self._candidates:
            found, self._candidates = undone(self._candidates, self._gradients, OpGraph.of_graph(graph)), []
            self._site.may_scale_by_hand |= found is not None
            if found:
                step.loss, step.scale = found.loss if is_scalar(found.loss) else None, found.scale

    def _true_loss(self, multiplier: Multiplier) -> Tensor | None:
        if self._loss is None or is_scalar(multiplier.loss):
            return None if self._loss is None else multiplier.loss
        return reductions.number(self._loss) / reductions.number(multiplier.scale)
