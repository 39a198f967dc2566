"""Follows each gradient from where it is computed, through clipping, to the optimizer."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.locations import Location
from gradviz.engine.debugging.script import ScriptDebugger
from gradviz.engine.explain.explainer import Explainer
from gradviz.engine.measure.clips import Clip
from gradviz.engine.measure.session import SessionProbe
from gradviz.engine.measure.step import StepProbe
from gradviz.engine.measure.unscaling import Unscaling
from gradviz.engine.model.catalog import Source
from gradviz.engine.ops.devices import describe_device, versions
from gradviz.engine.ops.placement import Placement, is_argument
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.recorder.run_control import Stopped
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.lineage import LooseClips
from gradviz.engine.watch.probes import Probe, add_probes, probes_of
from gradviz.engine.watch.routing import Router
from gradviz.engine.watch.same_step import CallMark
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.streams import Streams

_MOST_OPEN_STEPS = 32  # Eager ones, each of which holds its gradients.


class ThreadState(threading.local):
    differentiating = False  # A gradient inside another, as in a custom gradient, is not a step.
    clipping = False
    applying = 0
    is_on_trial = False  # In a trace that may be thrown away.
    # Of the optimizer that is running: its rate, and its clip of each gradient.
    learning_rate: Any = None
    own_clips: Sequence[tuple[Clip, Any] | None] = ()

    def __init__(self) -> None:
        self.scaled_losses: list[tuple[Any, Any, Any, bool]] = []  # Scaled, loss, scale, whether it adapts.


@dataclass
class _Open:
    """A step whose clipping and update may still come."""

    site: Site
    step: StepProbe | SessionProbe
    gradients: dict[int, Any] = field(default_factory=dict)  # By column.
    unscaling: Unscaling | None = None
    columns: dict[int, tuple[Any, int]] = field(default_factory=dict)  # (gradient, column) by its id.

    @property
    def eager_step(self) -> StepProbe | None:
        return self.step if isinstance(self.step, StepProbe) and self.step.placement.graph is None else None


class Tracker:
    def __init__(self, recorder: Recorder, users_code: bool) -> None:
        self.recorder = recorder
        self.users_code = users_code
        self.state = ThreadState()
        self.streams = Streams(recorder, users_code, self._forget)
        self.explainer = Explainer(recorder, self.streams)
        self.router = Router(self)
        self.saw_a_gradient = False
        self.met_a_gradient = False  # Also one that could not be watched.
        self.session_graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        # Set where a hook on loss scaling is missing. It says whether the program may use that.
        self.hides_a_scale: Callable[[], bool] | None = None
        self._has_hidden_scale: dict[Location | None, bool] = {}
        self._open: dict[tuple[Site, Any], _Open] = {}  # By site, and graph or thread.
        self._latest_site: dict[Source, Site] = {}
        self._loose_clips = LooseClips()
        self._debugger = ScriptDebugger(self) if users_code and recorder.options.debug else None
        recorder.add_drain(self._drain)

    @contextmanager
    def attempt(self, consequence: str, unwatched: bool = False) -> Iterator[None]:
        """Guard our own ops and arithmetic in the user's program."""
        with self.recorder.attempt(consequence, unwatched), self._unchecked():
            yield

    def safe_point(self, session: Any = None) -> None:
        """Before a step of the user's: wait while paused, and end the program once stopped."""
        if self.users_code:
            goes_on = self._debugger.wait(session) if self._debugger else self.recorder.control.wait()
            if not goes_on:
                raise Stopped

    @contextmanager
    def on_trial(self) -> Iterator[Callable[[], None]]:
        """Around a trace that leaves no site behind, unless the function that this gives is called."""
        before, kept = set(self.streams.sites), threading.Event()
        was_on_trial, self.state.is_on_trial = self.state.is_on_trial, True
        try:
            yield kept.set
        finally:
            self.state.is_on_trial = was_on_trial
            for site in () if kept.is_set() else set(self.streams.sites) - before:
                if not site.stream.steps_begun():
                    self.streams.retire(site)

    def start(self) -> None:
        """On the first gradient. By now the program has set its devices and cluster up."""
        if self.saw_a_gradient:
            return
        self.saw_a_gradient = self.met_a_gradient = True
        resolver = getattr(tf.distribute.get_strategy(), "cluster_resolver", None)
        cluster = None
        if resolver is not None and resolver.task_type:
            task = {"type": resolver.task_type, "index": resolver.task_id}
            cluster = {"task": task, "cluster": resolver.cluster_spec().as_dict()}
        if self.users_code:
            self.recorder.writer.set_meta(device=asdict(describe_device()), versions=versions())
        self.recorder.open(cluster)

    def computed(self, call: GradientCall, strategy: Any | None = None) -> None:
        self.start()
        self._check_scale(call)
        variables = [tf_private.plain_variable(source) for source in call.sources]
        placement = Placement.here([variable for variable in variables if variable is not None])
        graph, context = placement.graph, _context(placement.graph)
        if graph is not None and not graph.building_function:
            self.session_graphs.add(graph)
        mark = CallMark.of(call, self.explainer.log)
        site, sources = self.streams.identify(
            call, variables, placement, mark, lambda site: self._was_updated((site, context))
        )
        positions = {
            site.columns[one]: position for position, one in enumerate(sources) if one in site.columns
        }
        gradients = {column: call.gradients[position] for column, position in positions.items()}
        with self.recorder.attempt("A gradient could not be explained"):
            self.explainer.computed(call, site, sources)
        if not gradients:
            return
        if graph is None:
            self._finish((site, context))
            self._look_over_eager_steps(site)
        else:
            self.finish_steps_around({site}, graph)
        opened = self._open[site, context] = self._measure(call, site, sources, gradients, placement)
        if isinstance(opened.step, StepProbe) and strategy and graph is not None:
            opened.step.strategy = strategy
        for replica in call.replicas or [call.gradients]:
            opened.columns.update(
                (id(replica[at]), (replica[at], column)) for column, at in positions.items()
            )
        self.expect_update(site, sources)

    def expect_update(self, site: Site, sources: Iterable[Source]) -> None:
        """An optimizer that is given these variables next applies this site's gradients."""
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
            opened.site.has_optimizer = True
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
        if tf_private.replica_number() == 0:
            for opened, gradients in received.values():
                opened.site.stream.info |= {"optimizer": type(optimizer).__name__}
                opened.site.point_to("optimizer", self.explainer.origins.of(optimizer))
                opened.step.measure_applied(gradients, rate, global_step, update)
                opened.site.optimizer, opened.site.has_optimizer = weakref.ref(optimizer), True

    def updated(self) -> None:
        """An optimizer has finished, so its eager steps are whole."""
        for key, opened in list(self._open.items()):
            if (
                key[1] == _context(None)
                and isinstance(opened.step, StepProbe)
                and opened.step.updates_weights
            ):
                self._finish(key)

    def finish_steps_around(self, sites: Collection[Site], graph: Any) -> None:
        """More steps of these sites begin in this graph, so those before them must be written first."""
        while graph is not None:
            for key in [(site, graph) for site in sites if (site, graph) in self._open]:
                with graph.as_default():
                    self._finish(key, before_more=True)
            graph = getattr(graph, "outer_graph", None)

    def trace_ended(self, graph: Any, failed: bool) -> None:
        if held := probes_of(graph):
            held.is_compiled = tf_private.is_compiled(graph)
        for key in [key for key in list(self._open) if key[1] is graph]:
            if failed:
                del self._open[key]
                continue
            try:
                self._finish(key)
            finally:
                tf_private.order_inputs(graph)

    def close(self, error: BaseException | None) -> None:
        with self.attempt("The last step is incomplete"), tf_private.eager_mode():
            for key, opened in list(self._open.items()):
                if opened.eager_step:
                    self._finish(key)
            self.router.finish_calls()
        self._open.clear()
        self.streams.watch.has_ended = True
        with self.recorder.attempt("The error could not be explained"):
            self.explainer.close(error)
        self.streams.explain_empty_selection()
        if self._debugger:
            self._debugger.close()

    @contextmanager
    def _unchecked(self) -> Iterator[None]:
        """The program's checks for NaN and overflow are not meant for us. They reach every thread."""
        log = self.explainer.log
        with tf_private.only_op_callback(log.on_op), log.paused(), np.errstate(all="ignore"):
            yield

    def _check_scale(self, call: GradientCall) -> None:
        if self.hides_a_scale and call.scale is None:
            if call.location not in self._has_hidden_scale:
                self._has_hidden_scale[call.location] = self.hides_a_scale()
            if self._has_hidden_scale[call.location]:
                raise KnownLimit("its loss may be scaled, and this version hides by how much")

    def _measure(
        self,
        call: GradientCall,
        site: Site,
        sources: list[Source],
        gradients: dict[int, Any],
        placement: Placement,
    ) -> _Open:
        stream, weights, graph = site.stream, site.weights(set(gradients)), placement.graph
        unscaling, probe = Unscaling(call, site, self.explainer.log), Probe(site, sources, placement)
        if graph is not None:
            probe.missing = self.explainer.missing_at(site, sources, call)
        site.has_optimizer |= call.scale is not None
        if graph is not None and not graph.building_function:
            planned = probe.session_step = SessionProbe(stream, gradients, weights, call.loss, call.scale)
            planned.before_first_run = lambda: unscaling.settle_session(planned, graph)
            self.explainer.nans.guard_session(call, probe)
            add_probes(graph, [probe])
            return _Open(site, planned)
        loss, scale = unscaling.loss_and_scale(placement)
        step = stream.new_step(placement, weights, _any_result(call))
        if graph is not None:
            probe.storage = step.storage
            step.storage.is_one_of_many = any(is_argument(one.handle, graph) for one in weights.values())
            add_probes(graph, [probe])
        step.measure_gradients(gradients, loss, scale, self.explainer.nans.guard(call, probe, step))
        if graph is None:
            step.number = stream.begin(step.row.take_readings())
        return _Open(site, step, gradients, unscaling)

    def _was_updated(self, key: tuple[Site, Any]) -> bool:
        opened = self._open.get(key)
        return opened is None or (
            isinstance(opened.step, StepProbe) and bool(opened.step.has_changed_weights())
        )

    def _look_over_eager_steps(self, site: Site) -> None:
        """Before the log forgets what came after them, and before too many are held."""
        others = [(key, one, step) for key, one in list(self._open.items()) if (step := one.eager_step)]
        for age, (key, opened, step) in enumerate(reversed(others)):
            if key[1] != _context(None):
                continue
            if opened.unscaling:
                opened.unscaling.settle(step, opened.gradients, is_last_chance=False)
            is_succeeded = site.calls == 1 and opened.site.location == site.location
            if is_succeeded and step.has_changed_weights() is not False:
                self._finish(key)
            elif age >= _MOST_OPEN_STEPS:
                step.forget_weights()
                self._finish(key)

    def _locate(self, pairs: Iterable[tuple[Any, Any]]) -> list[tuple[_Open, int, Any, int]]:
        """Find each gradient's step and column. Also gives the gradient and its position."""
        found: list[tuple[Site, int, Any, int]] = []
        waiting = list(self._open.values())
        for position, (gradient, variable) in enumerate(pairs):
            source = self.streams.catalog.find(tf_private.plain_variable(variable))
            if gradient is None or source is None or (latest := self._latest_site.get(source)) is None:
                continue
            holder = next((one for one in waiting if id(gradient) in one.columns), None)
            site = holder.site if holder and source in holder.site.columns else latest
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
            if isinstance(around, SessionProbe) or (
                graph is not None and not tf_private.orders_side_effects(graph)
            ):
                raise KnownLimit("it is made inside TensorFlow 1 control flow")
            if around is not None:  # A branch, as with loss scaling or accumulation.
                around.updates_weights = True
                step = site.stream.step(placement, around.number, {})
            else:
                step = site.stream.latest_step(placement, weights)
                step.keep_weights()
            if graph is not None:
                sources = [source for source, column in site.columns.items() if column in weights]
                add_probes(graph, [Probe(site, sources, placement, step.storage)])
            self._open[site, _context(graph)] = _Open(site, step)
        return self._open[site, _context(graph)]

    def _add_clip(self, opened: _Open, column: int, clip: Clip, given: Any) -> None:
        opened.site.stream.info |= {"clip_kind": clip.kind}
        opened.site.point_to("clip", clip.location)
        opened.step.add_clip(tf_private.replica_number(), column, clip, given)

    def _finish(self, key: tuple[Site, Any], before_more: bool = False) -> None:
        opened = self._open.pop(key, None)
        if opened is not None and isinstance(opened.step, StepProbe):
            if opened.unscaling:
                opened.unscaling.settle(opened.step, opened.gradients, is_last_chance=True)
            opened.site.stream.emit(opened.step, before_more)

    def _forget(self, site: Site) -> None:
        for source in list(site.members):
            if self._latest_site.get(source) is site:
                self._latest_site.pop(source, None)
        self.explainer.forget(site)

    def _drain(self, final: bool) -> float:
        with self._unchecked():
            wait, sites = self.streams.drain(final), list(self.streams.sites)
        self.recorder.judge.is_urgent |= any(site.stream.non_finite.is_at_the_end for site in sites)
        with self.attempt("A fault could not be explained"):
            self.explainer.drain(final)
        if final:
            self.router.close()
        return wait


def _context(graph: Any | None) -> Any:
    """Steps in different graphs or threads are apart, but replicas' threads share theirs."""
    return graph or (0 if tf.distribute.has_strategy() else threading.get_ident())


def _any_result(call: GradientCall) -> list[Any]:
    results = tf.nest.flatten([call.gradients, call.targets], expand_composites=True)
    return [tensor for tensor in results if tf.is_symbolic_tensor(tensor)][:1]
