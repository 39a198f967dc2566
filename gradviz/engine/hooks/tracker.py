"""Follows each gradient from where it is computed, through clipping, to the optimizer."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.debugging.script import ScriptDebugger
from gradviz.engine.describe.catalog import Source
from gradviz.engine.devices import describe_device, versions
from gradviz.engine.explain.explainer import Explainer
from gradviz.engine.gate import Stopped
from gradviz.engine.hooks.calls import GradientCall
from gradviz.engine.hooks.lineage import LooseClips
from gradviz.engine.hooks.streams import Site, Streams
from gradviz.engine.probe.clips import Clip
from gradviz.engine.probe.placement import Placement
from gradviz.engine.probe.session import SessionStep
from gradviz.engine.probe.step import Step
from gradviz.engine.recorder import Recorder


class ThreadState(threading.local):
    differentiating = False  # A gradient inside another, as in a custom gradient, is not a step.
    clipping = False
    applying = 0
    # Of the optimizer that is running: its rate, and its clip of each gradient.
    learning_rate: Any = None
    own_clips: Sequence[tuple[Clip, Any] | None] = ()

    def __init__(self) -> None:
        self.scaled_losses: list[tuple[Any, Any, Any, bool]] = []  # Scaled, loss, scale, whether it adapts.


@dataclass
class _Open:
    """A step whose clipping and update may still come."""

    site: Site
    step: Step | SessionStep
    columns: dict[int, tuple[Any, int]] = field(default_factory=dict)  # (gradient, column) by its id.


class Tracker:
    def __init__(self, recorder: Recorder, users_code: bool) -> None:
        self.recorder = recorder
        self.users_code = users_code
        self.state = ThreadState()
        self.streams = Streams(recorder, users_code)
        self.explainer = Explainer(recorder, self.streams)
        self.saw_a_gradient = False
        self.met_a_gradient = False  # Also one that could not be watched.
        self.probed_graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.session_steps: weakref.WeakKeyDictionary[Any, list[SessionStep]] = weakref.WeakKeyDictionary()
        self._open: dict[tuple[Site, Any], _Open] = {}  # By site, and graph or thread.
        self._latest_site: dict[Source, Site] = {}
        self._loose_clips = LooseClips()
        self._debugger = ScriptDebugger(self) if users_code and recorder.options.debug else None
        recorder.add_drain(self._drain)

    def safe_point(self, session: Any = None) -> None:
        """Before a step of the user's: wait while paused, and end the program once stopped."""
        if self.users_code:
            goes_on = self._debugger.wait(session) if self._debugger else self.recorder.gate.wait()
            if not goes_on:
                raise Stopped

    def mark_probed(self, graph: Any) -> None:
        while graph is not None:
            self.probed_graphs.add(graph)
            graph = getattr(graph, "outer_graph", None)

    def computed(self, call: GradientCall, strategy: Any | None = None) -> None:
        if not self.saw_a_gradient:
            self._first_gradient()
        variables = [private.plain_variable(source) for source in call.sources]
        placement = Placement.here([variable for variable in variables if variable is not None])
        site, sources = self.streams.identify(call, variables, placement)
        positions = {
            site.columns[one]: position for position, one in enumerate(sources) if one in site.columns
        }
        gradients = {column: call.gradients[position] for column, position in positions.items()}
        with self.recorder.attempt("A gradient could not be explained"):
            self.explainer.computed(call, site, sources)
        if not gradients:
            return
        self._finish((site, _context(placement.graph)))
        step = self._measure(call, site, sources, gradients, placement)
        if isinstance(step, Step) and strategy and placement.graph is not None:
            step.strategy = strategy
        opened = self._open[site, _context(placement.graph)] = _Open(site, step)
        for replica in call.replicas or [call.gradients]:
            opened.columns.update(
                (id(replica[at]), (replica[at], column)) for column, at in positions.items()
            )
        self._latest_site.update(dict.fromkeys(sources, site))

    def clipped(self, clip: Clip, outputs: Sequence[Any]) -> None:
        for given, output in zip(clip.inputs, outputs, strict=True):
            opened = next((one for one in list(self._open.values()) if id(given) in one.columns), None)
            if opened is None:
                self._loose_clips.add(output, clip, given)
            else:
                _, column = opened.columns[id(given)]
                opened.columns[id(output)] = output, column
                self._add_clip(opened, column, clip, given)

    def applying(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        """An optimizer was handed these gradients and variables."""
        self.explainer.handed_to_optimizer(pairs)
        for opened, column, gradient, _ in self._locate(pairs):
            for clip, given in self._loose_clips.take(gradient):
                self._add_clip(opened, column, clip, given)

    def applied(
        self, pairs: Sequence[tuple[Any, Any]], optimizer: Any, rate: Any, global_step: Any, update: Any
    ) -> None:
        """The update receives these, summed over replicas and clipped."""
        own_clips, self.state.own_clips = self.state.own_clips, ()
        received: dict[int, tuple[_Open, dict[int, Any]]] = {}
        for opened, column, gradient, position in self._locate(pairs):
            received.setdefault(id(opened), (opened, {}))[1][column] = gradient
            if len(own_clips) == len(pairs) and (own := own_clips[position]) is not None:
                self._add_clip(opened, column, *own)
        if private.replica_number() == 0:
            for opened, gradients in received.values():
                opened.site.stream.info |= {"optimizer": type(optimizer).__name__}
                opened.site.point_to("optimizer", self.explainer.origins.of(optimizer))
                opened.step.measure_applied(gradients, rate, global_step, update)
                opened.site.optimizer = weakref.ref(optimizer)

    def updated(self) -> None:
        """An optimizer has finished, so its eager steps are whole."""
        for key, opened in list(self._open.items()):
            if key[1] == _context(None) and isinstance(opened.step, Step) and opened.step.updates_weights:
                self._finish(key)

    def trace_ended(self, graph: Any, failed: bool) -> None:
        for key in [key for key in list(self._open) if key[1] is graph]:
            if failed:
                del self._open[key]
                continue
            try:
                self._finish(key)
            finally:
                private.order_inputs(graph)

    def close(self, error: BaseException | None) -> None:
        with self.recorder.attempt("The last step is incomplete"), private.eager_mode():
            for key, opened in list(self._open.items()):
                if isinstance(opened.step, Step) and opened.step.placement.graph is None:
                    self._finish(key)
        self._open.clear()
        with self.recorder.attempt("The error could not be explained"):
            self.explainer.close(error)
        self.streams.explain_empty_selection()
        if self._debugger:
            self._debugger.close()

    def _first_gradient(self) -> None:
        """By now the program has set its devices and cluster up."""
        self.saw_a_gradient = True
        resolver = getattr(tf.distribute.get_strategy(), "cluster_resolver", None)
        cluster = None
        if resolver is not None and resolver.task_type:
            task = {"type": resolver.task_type, "index": resolver.task_id}
            cluster = {"task": task, "cluster": resolver.cluster_spec().as_dict()}
        if self.users_code:
            self.recorder.writer.set_meta(device=asdict(describe_device()), versions=versions())
        self.recorder.open(cluster)

    def _measure(
        self,
        call: GradientCall,
        site: Site,
        sources: list[Source],
        gradients: dict[int, Any],
        placement: Placement,
    ) -> Step | SessionStep:
        stream, weights = site.stream, site.weights(set(gradients))
        if placement.graph is not None and not placement.graph.building_function:
            planned = SessionStep(stream, gradients, weights, call.loss, call.scale)
            planned.guard = self.explainer.nans.session_guard(call, site, sources)
            self.session_steps.setdefault(placement.graph, []).append(planned)
            return planned
        if placement.graph is None:
            step = Step(placement, stream.steps_begun(), weights, stream.emit_sample)
        else:
            self.mark_probed(placement.graph)
            step = Step(
                placement, stream.next_number(placement, _any_result(call)), weights, stream.emit_sample
            )
        step.measure_gradients(
            gradients, call.loss, call.scale, self.explainer.nans.guard(call, site, sources, step)
        )
        if placement.graph is None:
            step.number = stream.begin(step.row.take_readings())
        return step

    def _locate(self, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[_Open, int, Any, int]]:
        """Find each gradient's step and column. Also gives the gradient and its position."""
        found: list[tuple[Site, int, Any, int]] = []
        waiting = list(self._open.values())
        for position, (gradient, variable) in enumerate(pairs):
            source = self.streams.catalog.find(private.plain_variable(variable))
            if gradient is None or source not in self._latest_site:
                continue
            holder = next((one for one in waiting if id(gradient) in one.columns), None)
            site = holder.site if holder and source in holder.site.columns else self._latest_site[source]
            if source in site.columns:
                found.append((site, site.columns[source], gradient, position))
        sites = dict.fromkeys(site for site, *_ in found)
        steps = {site: self._reopen(site, {one[1] for one in found if one[0] is site}) for site in sites}
        return [(steps[site], column, gradient, position) for site, column, gradient, position in found]

    def _reopen(self, site: Site, columns: set[int]) -> _Open:
        """The site's step in this graph or thread, which is new if the gradient was computed elsewhere."""
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        if (site, _context(graph)) not in self._open:
            weights = site.weights(columns)
            placement = Placement.here(list(weights.values()))
            outer = graph
            while outer is not None and (site, outer) not in self._open:
                outer = getattr(outer, "outer_graph", None)
            around = self._open[site, outer].step if outer is not None else None
            if isinstance(around, SessionStep) or (
                graph is not None and not private.orders_side_effects(graph)
            ):
                raise NotImplementedError("it is made inside TensorFlow 1 control flow")
            if around is not None:  # A branch, as with loss scaling or accumulation.
                around.updates_weights = True
                step = Step(placement, around.number, {}, site.stream.emit_sample)
            else:
                step = Step(placement, site.stream.latest_number(placement), weights, site.stream.emit_sample)
                step.keep_weights()
            self.mark_probed(graph)
            self._open[site, _context(graph)] = _Open(site, step)
        return self._open[site, _context(graph)]

    def _add_clip(self, opened: _Open, column: int, clip: Clip, given: Any) -> None:
        opened.site.stream.info |= {"clip_kind": clip.kind}
        opened.site.point_to("clip", clip.location)
        opened.step.add_clip(private.replica_number(), column, clip, given)

    def _finish(self, key: tuple[Site, Any]) -> None:
        opened = self._open.pop(key, None)
        if opened is not None and isinstance(opened.step, Step):
            opened.site.stream.emit(opened.step)

    def _drain(self, final: bool) -> float:
        wait = self.streams.drain(final)
        self.recorder.judge.is_urgent |= any(site.stream.ends_non_finite for site in list(self.streams.sites))
        with self.recorder.attempt("A fault could not be explained"):
            self.explainer.drain(final)
        return wait


def _context(graph: Any | None) -> Any:
    """Steps in different graphs or threads are apart, but replicas' threads share theirs."""
    return graph or (0 if tf.distribute.has_strategy() else threading.get_ident())


def _any_result(call: GradientCall) -> list[Any]:
    results = tf.nest.flatten([call.gradients, call.targets], expand_composites=True)
    return [tensor for tensor in results if tf.is_symbolic_tensor(tensor)][:1]
