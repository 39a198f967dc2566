"""Hooks on TensorFlow 1 Sessions. Fetches are added only to runs that compute gradients anyway."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.hooks.patches import Patches
from gradviz.engine.hooks.tracker import Tracker
from gradviz.engine.private import Tensor
from gradviz.engine.probe.placement import SCOPE
from gradviz.engine.probe.session import Measurement


def install(patches: Patches, tracker: Tracker) -> None:
    hooks = _Hooks(tracker)
    patches.hook(*private.SESSION_RUN, hooks.run)
    patches.hook(*private.SESSION_CALLABLE, hooks.make_callable)
    patches.hook(*private.SESSION_CALLABLE_FROM_OPTIONS, hooks.callable_from_options)
    _hide_probe_from_exports()


@functools.cache
def _hide_probe_from_exports() -> None:
    """For good: a graph keeps its ops, and may be saved after the watch has ended."""
    Patches().hook(*private.GRAPH_EXPORT, _export_without_probe)


class _Hooks:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._lock = threading.Lock()

    def run(
        self, original: Any, session: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, *rest: Any
    ) -> Any:
        plan = (
            [] if handle else self._plan(session.graph, [*targets, *fetches], (one.deref() for one in feeds))
        )
        if not plan:
            return original(session, handle, targets, fetches, feeds, *rest)
        return self._run_measured(
            session, plan, lambda extra: original(session, handle, targets, [*fetches, *extra], feeds, *rest)
        )

    def make_callable(
        self, original: Any, session: Any, fetches: Any, feed_list: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if feed_list is None and session.graph in self._tracker.session_steps:
            feed_list = []  # With a list, the callable goes through `run`.
        return original(session, fetches, feed_list, *args, **kwargs)

    def callable_from_options(self, original: Any, session: Any, options: Any) -> Any:
        """This is how Keras trains in a TensorFlow 1 graph."""
        graph, plain = session.graph, original(session, options)
        plan: list[Measurement] = []
        with self._tracker.recorder.attempt("A Session's callable is not watched"):
            wanted = [*options.fetch, *options.target]
            fed = [*options.feed, *(connection.to_tensor for connection in options.tensor_connection)]
            plan = self._plan(
                graph, list(map(graph.as_graph_element, wanted)), map(graph.as_graph_element, fed)
            )
        variants: dict[tuple[str, ...], Any] = {(): plain}

        def variant(extra: list[Tensor]) -> Any:
            names = tuple(tensor.name for tensor in extra)
            if names not in variants:
                extended = type(options).FromString(options.SerializeToString())
                extended.fetch.extend(names)
                variants[names] = original(session, extended)
            return variants[names]

        def call(*args: Any, **kwargs: Any) -> Any:
            return self._run_measured(session, plan, lambda extra: variant(extra)(*args, **kwargs))

        return call if plan else plain

    def _run_measured(
        self, session: Any, plan: list[Measurement], run_with: Callable[[list[Tensor]], Any]
    ) -> Any:
        tracker = self._tracker
        tracker.safe_point(session)
        prepared, earlier = [], Counter[Any]()
        with tracker.recorder.attempt("A Session's run is not watched"):
            for measurement in plan if tracker.recorder.recording else ():
                sampled, weights = measurement.before(session.run, earlier[measurement.stream])
                earlier[measurement.stream] += measurement.is_step
                prepared.append((measurement, sampled, weights, measurement.fetches(sampled)))
        extra = list(dict.fromkeys(tensor.ref() for *_, fetches in prepared for tensor in fetches))
        results = list(run_with([reference.deref() for reference in extra]))
        own = len(results) - len(extra)
        values = dict(zip(extra, results[own:], strict=True))
        with tracker.recorder.attempt("A Session's run is not watched"):
            for measurement, sampled, weights, fetches in prepared:
                measurement.after(session.run, sampled, weights, [values[one.ref()] for one in fetches])
        return results[:own]

    def _plan(self, graph: Any, wanted: Sequence[Any], feeds: Iterable[Tensor]) -> list[Measurement]:
        steps = self._tracker.session_steps.get(graph)
        if not steps:
            return []
        fed = frozenset(tensor.name for tensor in feeds)
        key = tuple(element.name for element in wanted), fed, len(steps)
        plans: dict[Any, list[Measurement]] = steps[0].plans
        if key not in plans:
            with self._lock, self._tracker.recorder.attempt("A Session's run is not watched"):
                plans[key] = []
                ops = _executed(wanted, fed)
                plan = [found for step in steps if (found := Measurement(step, graph, ops, fed))]
                with graph.as_default(), private.unfinalized(graph), graph.control_dependencies(None):
                    for measurement in plan:
                        measurement.build()
                plans[key] = plan
        return plans[key]


def _executed(wanted: Sequence[Any], fed: frozenset[str]) -> set[Any]:
    waiting = [
        getattr(one, "op", one) for one in wanted if isinstance(one, tf.Operation) or one.name not in fed
    ]
    ops = set(waiting)
    while waiting:
        op = waiting.pop()
        needed = {*op.control_inputs, *(tensor.op for tensor in op.inputs if tensor.name not in fed)} - ops
        ops |= needed
        waiting += needed
    return ops


def _export_without_probe(original: Any, graph: Any, *args: Any, **kwargs: Any) -> Any:
    definition, version = original(graph, *args, **kwargs)
    if not graph.building_function:
        for index in reversed(range(len(definition.node))):
            node = definition.node[index]
            if node.name.startswith(f"{SCOPE}/"):
                del definition.node[index]
            elif any(name.startswith(f"^{SCOPE}/") for name in node.input):
                node.input[:] = [name for name in node.input if not name.startswith(f"^{SCOPE}/")]
    return definition, version
