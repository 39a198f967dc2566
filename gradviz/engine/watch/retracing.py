"""Watches a function that was traced before the watch began, and so has no probe.

It is traced again, apart from its cache, and that trace stands in while the watch lasts: but only if it is
sure to do the same. Python may have changed since, and a seeded random op would start its sequence again.
"""

from __future__ import annotations

import contextlib
import copy
import random
import re
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from gradviz.core.locations import frames
from gradviz.engine.ops.walks import all_nodes
from gradviz.engine.private import tf_private
from gradviz.engine.watch.fingerprint import fingerprint
from gradviz.engine.watch.graph_steps import steps_of

if TYPE_CHECKING:
    from gradviz.engine.watch.tracker import Tracker

_REWRITERS = ("parallel_for", "structured_function")  # `tf.vectorized_map` and `tf.data`.
_BACKWARD_OP = re.compile(r"(^|/)(gradient_tape|gradients)(_\d+)?/")


def is_backward(op_name: str) -> bool:
    return bool(_BACKWARD_OP.search(op_name))


class Retracer:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._hides: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()  # By graph.
        self._stand_ins: weakref.WeakKeyDictionary[Any, Any | None] = weakref.WeakKeyDictionary()
        self._for_callers = weakref.WeakKeyDictionary[Any, dict[bool, Any]]()
        self._reasons: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # By graph.

    def saw_traced(self, graph: Any) -> None:
        self._hides[graph] = False

    def hides_gradients(self, graph: Any) -> bool:
        """Whether a graph computes gradients that no probe of its own can give to this watch."""
        hides = self._hides.get(graph)
        if hides is None:
            hides = self._hides[graph] = False
            with self._tracker.attempt("A function could not be examined", unwatched=True):
                if held := steps_of(graph):
                    hides = not self._tracker.router.covers_selection(held)
                else:
                    hides = any(is_backward(node.name) for node in all_nodes(graph.as_graph_def()))
                self._hides[graph] = hides
        return hides

    def why_unwatched(self, graph: Any) -> str:
        return self._reasons.get(graph, "it was traced or loaded beforehand, and cannot be traced again")

    def stand_in(self, function: Any, trace: Callable[[Any], Any], options: Any) -> Any | None:
        """`trace` takes tracing options, and traces the call that found `function` in its cache."""
        if function not in self._stand_ins:
            self._stand_ins[function] = None
            if _has_seeded_state(function.graph):
                self._reasons[function.graph] = (
                    "it was traced beforehand, and a new trace would start its seeded random numbers again"
                )
            else:
                self._stand_ins[function] = self._try(function, lambda: trace(_uncached(options, function)))
        return self._stand_ins[function]

    def fitting_the_caller(self, function: Any, trace: Callable[[Any], Any], options: Any) -> Any | None:
        """A trace for a caller that cannot hold the probe that `function` has, or None if it can."""
        if tf.executing_eagerly() or (held := steps_of(function.graph)) is None or tf_private.is_saving():
            return None
        is_compiled = tf_private.is_compiled(tf.compat.v1.get_default_graph())
        is_rewritten = any(part in frame.f_code.co_filename for frame in frames() for part in _REWRITERS)
        if not is_rewritten and (not is_compiled or all(step.placement.compiled for step in held.steps)):
            return None
        traces = self._for_callers.setdefault(function, {})
        if is_rewritten not in traces:
            with _leaving_no_mark():
                traces[is_rewritten] = trace(_uncached(options, function))
        return traces[is_rewritten]

    def _try(self, function: Any, trace: Callable[[], Any]) -> Any | None:
        with self._tracker.on_trial() as keep:
            again = None
            with contextlib.suppress(Exception), _leaving_no_mark():
                again = trace()
            with self._tracker.attempt("A function could not be examined", unwatched=True):
                if again is not None and fingerprint(again) == fingerprint(function):
                    keep()
                    if steps_of(again.graph):
                        return again
                    self._hides[function.graph] = False
                    return None
        self._reasons[function.graph] = (
            "it was traced beforehand, and a new trace would train differently, as after freezing a layer"
        )
        return None


class _NoCache:
    """Has a function traced for the same types as the one in the real cache."""

    def __init__(self, function_type: Any) -> None:
        self._function_type = function_type

    def lookup(self, *_: Any) -> None:
        return None

    def generalize(self, *_: Any) -> Any:
        return self._function_type

    def add(self, *_: Any) -> None:
        return None


def _uncached(options: Any, function: Any) -> Any:
    options = copy.copy(options)
    options.function_cache, options.reduce_retracing = _NoCache(function.function_type), True
    return options


@contextlib.contextmanager
def _leaving_no_mark() -> Iterator[None]:
    """The program's Python runs once more than it would have. It must make no variable and use up no seed."""

    def refuse(*_: Any, **__: Any) -> None:
        raise ValueError("the first trace made its variables already")

    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with tf.variable_creator_scope(refuse), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _has_seeded_state(graph: Any) -> bool:
    """Such an op keeps its place in the sequence inside the running function."""
    nodes = (node for node in all_nodes(graph.as_graph_def()) if "seed2" in node.attr)
    return any(node.attr["seed"].i or node.attr["seed2"].i for node in nodes)
