"""Hooks on `tf.function`: finish steps as a trace ends, pause between calls, and leave nothing behind.

Traces are cached. One made before the hooks went in would show them nothing, and one made with them
would keep its probe, so the cache gets a probed trace for the time being and its own back afterwards.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.hooks.patches import Patches
from gradviz.engine.hooks.tracker import Tracker


def install(patches: Patches, tracker: Tracker) -> None:
    hooks = _Hooks(tracker)
    patches.hook(*private.TRACE_END, hooks.trace_end)
    patches.hook(*private.FUNCTION_CALL, hooks.call)
    patches.hook(*private.FUNCTION_LOOKUP, hooks.look_up)
    patches.hook(*private.FUNCTION_ADD, hooks.add)
    patches.hook(*private.GET_CONCRETE, hooks.get_concrete)
    patches.hook(*private.SAVE_SIGNATURES, hooks.save_signatures)
    patches.hook(*private.SAVE_CHILDREN, hooks.save_children)
    patches.on_removal(hooks.restore_caches)


class _Hooks:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._examined: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()  # By graph.
        self._displaced: list[tuple[Any, Any, Any]] = []  # Cache, context, the trace that it held.

    def trace_end(self, original: Any, manager: Any, kind: Any, *error: Any) -> Any:
        if not tf.executing_eagerly():
            graph = tf.compat.v1.get_default_graph()
            self._examined[graph] = False
            with self._tracker.recorder.attempt("A step is not watched"):
                self._tracker.trace_ended(graph, failed=kind is not None)
        return original(manager, kind, *error)

    def call(self, original: Any, function: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
        tracker, graph = self._tracker, function.graph
        if graph in tracker.probed_graphs:
            if tf.executing_eagerly():
                tracker.safe_point()
            else:
                tracker.mark_probed(tf.compat.v1.get_default_graph())
        elif not tracker.state.differentiating and self._hides_gradients(graph) and not private.is_saving():
            tracker.met_a_gradient = True
            tracker.recorder.note(
                f"The gradients in {graph.name} are not watched: it was traced or loaded beforehand, and is "
                "called in a way that cannot be traced again."
            )
        return tracker.explainer.log.call(original, function, tensor_inputs, captured_inputs)

    def look_up(self, original: Any, cache: Any, function_type: Any, context: Any = None) -> Any:
        function = original(cache, function_type, context)
        if function is not None and self._hides_gradients(function.graph) and not private.is_saving():
            self._displaced.append((cache, context, function))
            cache.delete(function.function_type, context)
            return None
        return function

    def add(self, original: Any, cache: Any, function: Any, context: Any = None) -> Any:
        if function.graph in self._tracker.probed_graphs:
            function.graph.gradviz_cached_in = cache, context, weakref.ref(function)
        return original(cache, function, context)

    def get_concrete(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        concrete = original(function, *args, **kwargs)
        if concrete.graph in self._tracker.probed_graphs and not private.is_saving():
            concrete.gradviz_retrace = functools.cache(
                lambda: function.get_concrete_function(*args, **kwargs)
            )
        return concrete

    def save_signatures(self, original: Any, signatures: Any) -> Any:
        """Saving traces functions again, without the probe, but takes concrete ones as they are."""
        if isinstance(signatures, dict):
            return original({key: _unprobed(signature) for key, signature in signatures.items()})
        return original(_unprobed(signatures))

    def save_children(self, original: Any, view: Any, parent: Any) -> Any:
        for child in original(view, parent):
            unprobed = _unprobed(child.ref)
            yield child if unprobed is child.ref else type(child)(child.name, unprobed)

    def restore_caches(self) -> None:
        for graph in list(self._tracker.probed_graphs):
            if (place := getattr(graph, "gradviz_cached_in", None)) and (function := place[2]()) is not None:
                place[0].delete(function.function_type, place[1])
        for cache, context, function in self._displaced:
            cache.add(function, context)
        self._displaced.clear()

    def _hides_gradients(self, graph: Any) -> bool:
        """Whether a graph computes gradients, and was not traced under these hooks."""
        hides = self._examined.get(graph)
        if hides is None:
            hides = self._examined[graph] = False
            with self._tracker.recorder.attempt("A function could not be examined"):
                definition = graph.as_graph_def()
                bodies = [definition.node, *(body.node_def for body in definition.library.function)]
                hides = self._examined[graph] = any(
                    "gradient_tape/" in node.name for body in bodies for node in body
                )
        return hides


def _unprobed(saved: Any) -> Any:
    is_concrete = isinstance(saved, tf.types.experimental.ConcreteFunction)
    return saved.gradviz_retrace() if is_concrete and hasattr(saved, "gradviz_retrace") else saved
