"""Hooks on TensorFlow 1 Sessions. Fetches are added only to runs that compute gradients anyway."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from gradviz.engine.ops.walks import executed, upstream
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.listener import ExtraFetches, SessionRun
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.retracing import is_backward
from gradviz.engine.watch.tracker import Tracker
from gradviz.engine.watch.training_step import Attachment

_UNWATCHED_RUN = "A Session's run is not watched"


def install(patches: Patches, tracker: Tracker) -> None:
    hooks = _SessionHooks(tracker)
    patches.install(hook_places.SESSION_RUN, hooks.run)
    patches.install(hook_places.SESSION_CALLABLE, hooks.make_callable)
    patches.install(hook_places.SESSION_CALLABLE_FROM_OPTIONS, hooks.callable_from_options)


class _Plans(Attachment):
    """A graph's first step keeps them."""

    def __init__(self) -> None:
        self.by_run: dict[Hashable, list[ExtraFetches]] = {}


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

        plan: list[ExtraFetches] = []
        with self._tracker.recorder.attempt(_UNWATCHED_RUN, unwatched=True):
            if not (handle or (self._tracker.differentiating and not steps_of(session.graph))):
                plan = self._plan(session.graph, [*targets, *fetches], [feed.deref() for feed in feeds])
        return self._run_measured(session, plan, run_with) if plan else run_with([])

    def make_callable(
        self, original: Any, session: Any, fetches: Any, feed_list: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if feed_list is None and steps_of(session.graph):
            feed_list = []  # With a list, the callable goes through `run`.
        return original(session, fetches, feed_list, *args, **kwargs)

    def callable_from_options(
        self, original: Any, session: Any, options: Any, *more: Any, **named: Any
    ) -> Any:
        """This is how Keras trains in a TensorFlow 1 graph."""
        graph, plain = session.graph, original(session, options, *more, **named)
        plan: list[ExtraFetches] = []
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
        self, session: Any, plan: list[ExtraFetches], run_with: Callable[[list[Tensor]], Any]
    ) -> Any:
        tracker = self._tracker
        tracker.before_step(session)
        prepared = []
        with tracker.attempt(_UNWATCHED_RUN, unwatched=True):
            prepared = [prepare(session.run) for prepare in plan] if tracker.recorder.recording else []
        extra = list(dict.fromkeys(tensor.ref() for fetches, _ in prepared for tensor in fetches))
        results = list(run_with([reference.deref() for reference in extra]))
        own = len(results) - len(extra)
        values = dict(zip(extra, results[own:], strict=True))
        with tracker.attempt(_UNWATCHED_RUN, unwatched=True):
            for fetches, take in prepared:
                take([values[fetch.ref()] for fetch in fetches])
        return results[:own]

    def _plan(self, graph: Any, wanted: Sequence[Any], feeds: Iterable[Tensor]) -> list[ExtraFetches]:
        if (held := steps_of(graph)) is None:
            self._check_unprobed(graph, wanted, feeds)
            return []
        with self._lock:
            steps = self._tracker.router.session_steps(held)
        if not steps:
            return []
        fed = frozenset(tensor.name for tensor in feeds)
        key = tuple(element.name for element in wanted), fed, len(steps)
        plans = (steps[0].attached(_Plans) or steps[0].attach(_Plans())).by_run
        if key not in plans:
            with self._lock, self._tracker.attempt(_UNWATCHED_RUN, unwatched=True):
                plans[key] = []
                run = SessionRun(graph, upstream(wanted, lambda tensor: tensor.name in fed), fed)
                with graph.as_default(), tf_private.unfinalized(graph), graph.control_dependencies(None):
                    asked = [listener.plan_session_run(steps, run) for listener in self._tracker.listeners]
                plans[key] = list(filter(None, asked))
        return plans[key]

    def _check_unprobed(self, graph: Any, wanted: Sequence[Any], feeds: Iterable[Tensor]) -> None:
        tracker, key = self._tracker, tuple(element.name for element in wanted)
        if not tracker.streams.users_code or graph in tracker.session_graphs:
            return
        if graph not in self._checked:
            has_gradients = any(is_backward(op.name) for op in graph.get_operations())
            self._checked[graph] = set() if has_gradients else None
        if (checked := self._checked[graph]) is None or key in checked:
            return
        checked.add(key)
        if any(is_backward(op.name) for op in executed(wanted, feeds)):
            self._checked[graph] = None
            tracker.leave_unwatched(
                "A Session's gradients are not watched: its graph was built beforehand, or imported."
            )
