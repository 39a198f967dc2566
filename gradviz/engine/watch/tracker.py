"""What all the hooks of one watch report to."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.devices import describe_device, versions
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.loss_scales import LossScales
from gradviz.engine.watch.open_steps import OpenSteps
from gradviz.engine.watch.program import Inside, WatchedProgram
from gradviz.engine.watch.routing import Router
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.streams import Streams

MakeListeners = Callable[[WatchedProgram], Sequence[StepListener]]


class Tracker:
    def __init__(self, recorder: Recorder, users_code: bool, make_listeners: MakeListeners) -> None:
        self.recorder = recorder
        self.streams = Streams(recorder, users_code, self._forget)
        self.program = WatchedProgram(recorder, self.streams)
        self.log, self.attempt = self.program.log, self.program.attempt
        self.listeners = make_listeners(self.program)
        self.steps = OpenSteps(self.program, self.listeners)
        self.router = Router(self.streams, self.steps, self.listeners, self._start)
        self.loss_scales = LossScales()
        self.differentiating = self.program.differentiating
        self.optimizer_clipping = Inside()
        self.applying = Inside()
        self.session_graphs: weakref.WeakSet[Any] = weakref.WeakSet()
        self.saw_a_gradient = False
        self.met_a_gradient = False  # Also one that could not be watched.
        self._on_trial = Inside()
        self._before_each_step = [
            listener.before_step
            for listener in self.listeners
            if type(listener).before_step is not StepListener.before_step
        ]
        recorder.add_drain(self._drain)

    def before_step(self, session: Any = None) -> None:
        for hear in self._before_each_step:
            hear(session)

    def announce_end(self, steps: int) -> None:
        for listener in self.listeners:
            listener.end_announced(steps)

    @contextmanager
    def meeting_a_gradient(self) -> Iterator[None]:
        self.met_a_gradient = True
        with self.attempt("A gradient is not watched", unwatched=True):
            yield

    def leave_unwatched(self, note: str) -> None:
        self.met_a_gradient = True
        self.recorder.note(note, unwatched=True)

    def computed(self, call: GradientCall, strategy: Any | None = None) -> None:
        self._start()
        if call.scale is None:
            self.loss_scales.check_unscaled(call.location)
        if not tf.compat.v1.executing_eagerly_outside_functions():
            self.session_graphs.add(tf.compat.v1.get_default_graph())
        self.steps.computed(call, strategy)

    def asked_for_nothing(self, call: GradientCall) -> None:
        for listener in () if self._on_trial else self.listeners:
            listener.asked_for_nothing(call)

    @contextmanager
    def on_trial(self) -> Iterator[Callable[[], None]]:
        """Around a trace that leaves no site behind, unless the function that this gives is called."""
        before, kept = set(self.streams.sites), threading.Event()
        try:
            with self._on_trial:
                yield kept.set
        finally:
            for site in () if kept.is_set() else set(self.streams.sites) - before:
                if not site.stream.steps_begun():
                    self.streams.retire(site)

    def close(self, error: BaseException | None) -> None:
        with self.attempt("The last step is incomplete"), tf_private.eager_mode():
            self.steps.close()
        for listener in self.listeners:
            with self.attempt("The run's end could not be looked into"):
                listener.close(error)
        self.streams.close()

    def _start(self) -> None:
        """On the first gradient. By now the program has set its devices and cluster up."""
        if self.saw_a_gradient:
            return
        self.saw_a_gradient = self.met_a_gradient = True
        resolver = getattr(tf.distribute.get_strategy(), "cluster_resolver", None)
        cluster = None
        if resolver is not None and resolver.task_type:
            task = {"type": resolver.task_type, "index": resolver.task_id}
            cluster = {"task": task, "cluster": resolver.cluster_spec().as_dict()}
        if self.streams.users_code:
            self.recorder.writer.set_meta(device=asdict(describe_device()), versions=versions())
        self.recorder.open(cluster)

    def _forget(self, site: Site) -> None:
        self.steps.forget(site)
        for listener in self.listeners:
            listener.site_retired(site)

    def _drain(self, final: bool) -> float:
        with self.program.unchecked():
            wait = self.streams.drain(final)
        if any(site.stream.non_finite.is_at_the_end for site in list(self.streams.sites)):
            self.recorder.judge_soon()
        for listener in self.listeners:
            with self.attempt("A fault could not be explained"):
                listener.drain(final)
        if final:
            self.router.close()
        return wait
