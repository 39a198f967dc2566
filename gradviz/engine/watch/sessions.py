"""Hooks on TensorFlow 1 Sessions. Fetches are added only to runs that compute gradients anyway."""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from gradviz.engine.measure.session import Measurement
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.probes import probes_of
from gradviz.engine.watch.retracing import is_backward
from gradviz.engine.watch.tracker import Tracker

_UNWATCHED_RUN = "A Session's run is not watched"


def install(patches: Patches, tracker: Tracker) -> None:
    hooks = _SessionHooks(tracker)
    patches.install(hook_places.SESSION_RUN, hooks.run)
    patches.install(hook_places.SESSION_CALLABLE, hooks.make_callable)
    patches.install(hook_places.SESSION_CALLABLE_FROM_OPTIONS, hooks.callable_from_options)


class _SessionHooks:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._lock = threading.Lock()
        # By graph: the kinds of run that were looked over, or None once there is no need.
        self._checked = weakref.WeakKeyDictionary[Any, set[tuple[str, ...]] | None]()

    def run(
        self,
        original: Any,
        session: Any,
        handle: Any,
        targets: Any,
        fetches: Any,
        feeds: Any,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        def run_with(extra: list[Tensor]) -> Any:
            return original(
                session, handle, targets, [*fetches, *extra] if extra else fetches, feeds, *args, **kwargs
            )

        plan: list[Measurement] = []
        with self._tracker.recorder.attempt(_UNWATCHED_RUN, unwatched=True):
            if not handle:
                plan = self._plan(session.graph, [*targets, *fetches], [one.deref() for one in feeds])
        return self._run_measured(session, plan, run_with) if plan else run_with([])

    def make_callable(
        self, original: Any, session: Any, fetches: Any, feed_list: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if feed_list is None and probes_of(session.graph):
            feed_list = []  # With a list, the callable goes through `run`.
        return original(session, fetches, feed_list, *args, **kwargs)

    def callable_from_options(
        self, original: Any, session: Any, options: Any, *more: Any, **named: Any
    ) -> Any:
        """This is how Keras trains in a TensorFlow 1 graph."""
        graph, plain = session.graph, original(session, options, *more, **named)
        plan: list[Measurement] = []
        with self._tracker.recorder.attempt("A Session's callable is not watched", unwatched=True):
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
                variants[names] = original(session, extended, *more, **named)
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
        with tracker.attempt(_UNWATCHED_RUN, unwatched=True):
            for measurement in plan if tracker.recorder.recording else ():
                sampled, weights = measurement.before(session.run, earlier[measurement.stream])
                earlier[measurement.stream] += measurement.is_step
                prepared.append((measurement, sampled, weights, measurement.fetches(sampled)))
        extra = list(dict.fromkeys(tensor.ref() for *_, fetches in prepared for tensor in fetches))
        results = list(run_with([reference.deref() for reference in extra]))
        own = len(results) - len(extra)
        values = dict(zip(extra, results[own:], strict=True))
        with tracker.attempt(_UNWATCHED_RUN, unwatched=True):
            for measurement, sampled, weights, fetches in prepared:
                measurement.after(session.run, sampled, weights, [values[one.ref()] for one in fetches])
        return results[:own]

    def _plan(self, graph: Any, wanted: Sequence[Any], feeds: Iterable[Tensor]) -> list[Measurement]:
        if (held := probes_of(graph)) is None:
            self._check_unprobed(graph, wanted, feeds)
            return []
        with self._lock:
            steps = [
                probe.session_step
                for probe in self._tracker.router.session_probes(held)
                if probe.session_step
            ]
        if not steps:
            return []
        fed = frozenset(tensor.name for tensor in feeds)
        key = tuple(element.name for element in wanted), fed, len(steps)
        plans: dict[Any, list[Measurement]] = steps[0].plans
        if key not in plans:
            with self._lock, self._tracker.attempt(_UNWATCHED_RUN, unwatched=True):
                plans[key] = []
                ops = _executed(wanted, fed)
                plan = [found for step in steps if (found := Measurement(step, graph, ops, fed))]
                with graph.as_default(), tf_private.unfinalized(graph), graph.control_dependencies(None):
                    for measurement in plan:
                        measurement.build()
                plans[key] = plan
        return plans[key]

    def _check_unprobed(self, graph: Any, wanted: Sequence[Any], feeds: Iterable[Tensor]) -> None:
        tracker, key = self._tracker, tuple(element.name for element in wanted)
        if not tracker.users_code or graph in tracker.session_graphs:
            return
        if graph not in self._checked:
            has_gradients = any(is_backward(op.name) for op in graph.get_operations())
            self._checked[graph] = set() if has_gradients else None
        if (checked := self._checked[graph]) is None or key in checked:
            return
        checked.add(key)
        if any(is_backward(op.name) for op in _executed(wanted, frozenset(one.name for one in feeds))):
            self._checked[graph], tracker.met_a_gradient = None, True
            tracker.recorder.note(
                "A Session's gradients are not watched: its graph was built beforehand, or imported.",
                unwatched=True,
            )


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
