"""Hooks on `tf.function`: finish steps as a trace ends, and prepare each call of one that holds a probe."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.retracing import Retracer
from gradviz.engine.watch.tracker import Tracker


def install(patches: Patches, tracker: Tracker) -> None:
    hooks = _FunctionHooks(tracker)
    patches.install(hook_places.TRACE_END, hooks.trace_end)
    patches.install(hook_places.FUNCTION_CALL, hooks.call)
    patches.install(hook_places.FUNCTION_DEFINE, hooks.define)


class _FunctionHooks:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._retracer = Retracer(tracker)
        self._watch = tracker.streams.watch

    def trace_end(self, original: Any, manager: Any, kind: Any, *args: Any, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():
            graph = tf.compat.v1.get_default_graph()
            self._retracer.saw_traced(graph)
            with self._tracker.attempt("A step is not watched", unwatched=True):
                self._tracker.steps.trace_ended(graph, failed=kind is not None)
        return original(manager, kind, *args, **kwargs)

    def define(
        self, original: Any, args: Any, kwargs: Any, tracing_options: Any, *more: Any, **named: Any
    ) -> Any:
        function = original(args, kwargs, tracing_options, *more, **named)
        if self._is_direct(function.graph):
            return function

        def trace(options: Any) -> Any:
            return original(args, kwargs, options, *more, **named)

        if self._hides_gradients(function.graph):
            stand_in = self._retracer.stand_in(function, trace, tracing_options)
        else:
            stand_in = self._retracer.fitting_the_caller(function, trace, tracing_options)
        return function if stand_in is None else stand_in

    def call(
        self,
        original: Any,
        function: Any,
        tensor_inputs: Any,
        captured_inputs: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        tracker, graph = self._tracker, function.graph
        if was_direct := self._is_direct(graph):
            tracker.before_step()  # Which may ask for a look at this call.
            if self._is_direct(graph) and not tf_private.has_op_callbacks():
                return original(function, tensor_inputs, captured_inputs, *args, **kwargs)
        if self._hides_gradients(graph):
            why = self._retracer.why_unwatched(graph)
            tracker.leave_unwatched(f"The gradients in {graph.name} are not watched: {why}.")

        def run() -> Any:
            return original(function, tensor_inputs, captured_inputs, *args, **kwargs)

        held, eager = steps_of(graph), tf.executing_eagerly()
        if held is None or (not eager and tf_private.is_saving()):
            return tracker.log.call(run, graph, tensor_inputs, captured_inputs)
        if eager and not was_direct:
            tracker.before_step()
        if not self._is_direct(graph):
            with tracker.attempt("A function's gradients are not watched", unwatched=True):
                captured_inputs = tracker.router.captures_for(graph, held, tensor_inputs, captured_inputs)
        return tracker.log.call(run, graph, tensor_inputs, captured_inputs)

    def _is_direct(self, graph: Any) -> bool:
        """Whether this call can be left as it is. Most can, and every Python call slows a short step."""
        held = steps_of(graph)
        return (
            held is not None and held.direct_during is self._watch.round_of_looks and tf.executing_eagerly()
        )

    def _hides_gradients(self, graph: Any) -> bool:
        if self._tracker.differentiating or not self._retracer.hides_gradients(graph):
            return False
        return not tf_private.is_saving()
