"""Follows each gradient from where it is computed, through clipping, to the optimizer."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.model.catalog import Source
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.watch.calls import GradientCall, here
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.graph_steps import add_steps, steps_of
from gradviz.engine.watch.lineage import LooseClips
from gradviz.engine.watch.listener import StepEnd, StepListener
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.same_step import CallMark
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import TrainingStep, Update

_MOST_EAGER_STEPS = 32  # Each holds its gradients.
Pairs = Sequence[tuple[Any, Any]]  # Gradients, each with its variable.
OwnClips = Sequence[tuple[Clip, Any] | None]  # An optimizer's clip of each gradient, and what it was given.


@dataclass
class _OpenStep:
    step: TrainingStep
    columns: dict[int, tuple[Any, int]] = field(default_factory=dict)  # (gradient, column) by its id.


class OpenSteps:
    """The steps whose clipping and update may still come."""

    def __init__(self, program: WatchedProgram, listeners: Sequence[StepListener]) -> None:
        self._program = program
        self._listeners = listeners
        self._open: dict[tuple[Site, Any], _OpenStep] = {}  # By site, and graph or thread.
        self._latest_site: dict[Source, Site] = {}
        self._loose_clips = LooseClips()

    def computed(self, call: GradientCall, strategy: Any | None) -> None:
        variables = [tf_private.plain_variable(source) for source in call.sources]
        placement = Placement.here([variable for variable in variables if variable is not None])
        graph, context = placement.graph, _context(placement.graph)
        mark = CallMark.of(call, self._program.log)
        site, sources = self._program.streams.identify(
            call, variables, placement, mark, lambda site: self._was_updated((site, context))
        )
        positions = {site.columns[source]: at for at, source in enumerate(sources) if source in site.columns}
        step = TrainingStep(site, sources, placement, strategy=None if graph is None else strategy)
        site.has_optimizer |= call.scale is not None
        if graph is None:
            self._finish((site, context))
            self._thin_out_eager_steps(site)
        elif positions:
            self.finish_around({site}, graph)
            add_steps(graph, [step])
        gradients = {column: call.gradients[at] for column, at in positions.items()}
        for listener in self._listeners:
            listener.gradients_computed(step, call, gradients)
        if positions:
            replicas = call.replicas or [call.gradients]
            columns = {id(own[at]): (own[at], column) for own in replicas for column, at in positions.items()}
            self._open[site, context] = _OpenStep(step, columns)
            self.expect_update(step)

    def expect_update(self, step: TrainingStep) -> None:
        """An optimizer that is given these variables next applies this step's gradients."""
        self._latest_site.update(dict.fromkeys(step.sources, step.site))

    def clipped(self, clip: Clip, outputs: Sequence[Any]) -> None:
        for given, output in zip(clip.inputs, outputs, strict=True):
            opened = next((step for step in list(self._open.values()) if id(given) in step.columns), None)
            if opened is None:
                self._loose_clips.add(output, clip, given)
            else:
                _, column = opened.columns[id(given)]
                opened.columns[id(output)] = output, column
                self._add_clip(opened.step, column, clip, given)

    def applying(self, pairs: Pairs) -> None:
        """An optimizer was handed these."""
        for listener in self._listeners:
            listener.handed_to_optimizer(pairs)
        for step, column, position in self._locate(pairs):
            step.site.has_optimizer = True
            for clip, given in self._loose_clips.take(pairs[position][0]):
                self._add_clip(step, column, clip, given)

    def applied(
        self, pairs: Pairs, optimizer: Any, own_clips: OwnClips, rate: Any, global_step: Any, op: Any
    ) -> None:
        """The update receives these, summed over replicas and clipped."""
        received: dict[TrainingStep, dict[int, Any]] = {}
        for step, column, position in self._locate(pairs):
            received.setdefault(step, {})[column] = pairs[position][0]
            if len(own_clips) == len(pairs) and (own := own_clips[position]) is not None:
                self._add_clip(step, column, *own)
        for step, gradients in received.items() if tf_private.replica_number() == 0 else ():
            site, step.is_applied = step.site, True
            site.stream.info |= {"optimizer": type(optimizer).__name__}
            site.point_to("optimizer", self._program.origins.of(optimizer))
            if "update" not in site.stream.info.get("places", {}):
                site.point_to("update", here())
            site.optimizer, site.has_optimizer = weakref.ref(optimizer), True
            for listener in self._listeners:
                listener.gradients_applied(step, Update(gradients, rate, global_step, op))

    def updated(self) -> None:
        """An optimizer has finished, so its eager steps are whole."""
        for key, opened in list(self._open.items()):
            if key[1] == _context(None) and opened.step.is_applied:
                self._finish(key)

    def finish_around(self, sites: Collection[Site], graph: Any) -> None:
        """More steps of these sites begin in this graph, so those before them must be written first."""
        while graph is not None:
            for key in [(site, graph) for site in sites if (site, graph) in self._open]:
                with graph.as_default():
                    self._finish(key, StepEnd.BEFORE_MORE)
            graph = getattr(graph, "outer_graph", None)

    def trace_ended(self, graph: Any, failed: bool) -> None:
        if held := steps_of(graph):
            held.is_compiled = tf_private.is_compiled(graph)
        for key in [key for key in list(self._open) if key[1] is graph]:
            if failed:
                del self._open[key]
                continue
            try:
                self._finish(key)
            finally:
                tf_private.order_inputs(graph)

    def forget(self, site: Site) -> None:
        for source in list(site.members):
            if self._latest_site.get(source) is site:
                self._latest_site.pop(source, None)

    def close(self) -> None:
        for key, opened in list(self._open.items()):
            if opened.step.is_eager:
                self._finish(key)
        self._open.clear()

    def _was_updated(self, key: tuple[Site, Any]) -> bool:
        return key not in self._open or bool(self._has_changed_weights(self._open[key].step))

    def _has_changed_weights(self, step: TrainingStep) -> bool | None:
        answers = (listener.has_changed_weights(step) for listener in self._listeners)
        return next((answer for answer in answers if answer is not None), None)

    def _thin_out_eager_steps(self, site: Site) -> None:
        """A line that has moved on to new variables is done with the old ones."""
        others = [(key, opened.step) for key, opened in list(self._open.items()) if key[1] == _context(None)]
        for age, (key, step) in enumerate(reversed(others)):
            is_succeeded = site.calls == 1 and step.site.location == site.location
            if is_succeeded and self._has_changed_weights(step) is not False:
                self._finish(key)
            elif age >= _MOST_EAGER_STEPS:
                self._finish(key, StepEnd.CUT_SHORT)

    def _locate(self, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[TrainingStep, int, int]]:
        """Find each gradient's step and column. Also gives its position among the pairs."""
        found: list[tuple[Site, int, int]] = []
        waiting = list(self._open.values())
        for position, (gradient, variable) in enumerate(pairs):
            source = self._program.streams.catalog.find(tf_private.plain_variable(variable))
            if gradient is None or source is None or (latest := self._latest_site.get(source)) is None:
                continue
            holder = next((opened.step.site for opened in waiting if id(gradient) in opened.columns), None)
            site = holder if holder and source in holder.columns else latest
            if source in site.columns:
                found.append((site, site.columns[source], position))
        sites = dict.fromkeys(site for site, *_ in found)
        steps = {
            site: self._reopen(site, {match[1] for match in found if match[0] is site}) for site in sites
        }
        return [(steps[site], column, position) for site, column, position in found]

    def _reopen(self, site: Site, columns: set[int]) -> TrainingStep:
        """The site's step in this graph or thread, which is new if the gradient was computed elsewhere."""
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        if opened := self._open.get((site, _context(graph))):
            return opened.step
        outer = graph
        while outer is not None and (site, outer) not in self._open:
            outer = getattr(outer, "outer_graph", None)
        around = self._open[site, outer].step if outer is not None else None
        if (around and around.is_in_session) or (
            graph is not None and not tf_private.orders_side_effects(graph)
        ):
            raise KnownLimit("it is made inside TensorFlow 1 control flow")
        weights = site.weights(columns)
        sources = [source for source, column in site.columns.items() if column in weights]
        step = TrainingStep(site, sources, Placement.here(list(weights.values())))
        add_steps(graph, [step])
        for listener in self._listeners:
            listener.update_begins(step, around)
        self._open[site, _context(graph)] = _OpenStep(step)
        return step

    def _add_clip(self, step: TrainingStep, column: int, clip: Clip, given: Any) -> None:
        step.site.stream.info |= {"clip_kind": clip.kind}
        step.site.point_to("clip", clip.location)
        for listener in self._listeners:
            listener.gradient_clipped(step, column, clip, given)

    def _finish(self, key: tuple[Site, Any], end: StepEnd = StepEnd.WHOLE) -> None:
        if (opened := self._open.pop(key, None)) and not opened.step.is_in_session:
            for listener in self._listeners:
                listener.step_finished(opened.step, end)


def _context(graph: Any | None) -> Any:
    """Steps in different graphs or threads are apart, but replicas' threads share theirs."""
    return graph or (0 if tf.distribute.has_strategy() else threading.get_ident())
