"""Finds what breaks the path between a source and the loss. It says `unknown` rather than guess."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core.locations import Location
from gradviz.engine.ops.graph import Key, Op, OpGraph, key_of
from gradviz.engine.ops.op_types import ASSIGNMENTS, PYTHON_ON_ARRAYS, READS, assigns_or_adds
from gradviz.engine.private import tf_private
from gradviz.engine.watch.op_log import TapeHistory

_COMPARISONS = {"Greater", "GreaterEqual", "Less", "LessEqual", "Equal", "NotEqual", "IsNan", "IsFinite"}
# Gives the line at which a chain of tensors left TensorFlow, if the loss starts again from there.
FindExit = Callable[[set[Key], set[Key]], Location | None]


@dataclass(frozen=True)
class Cut:
    cause: str
    op: Op | None = None
    location: Location | None = None  # Where that is not the op's line.
    detail: str = ""  # Picks the wording, where a cause has several.


class GradientPaths:
    def __init__(
        self,
        trace: OpGraph,
        targets: Sequence[Any],
        tape: Any,
        history: TapeHistory | None,
        find_exit: FindExit,
    ) -> None:
        self._trace = trace
        self._tape = tape
        self._history = history if history and history.spans else None
        self._find_exit = find_exit
        targets = [key_of(target) for target in targets]
        self.upstream = trace.reach(targets, _is_computation, forward=False)
        self._upstream_by_copy = trace.reach(targets, lambda op: not op.is_backward, forward=False)
        # From here on, nothing but the tape's span stands in a gradient's way.
        self._clear = trace.reach(targets, passes_gradients, forward=False)

    def cut(self, source: Any, was_variable: bool) -> Cut:
        key, variable = key_of(source), tf_private.plain_variable(source)
        if not _is_differentiable((source if variable is None else variable).dtype.base_dtype):
            return Cut("integer_cast", detail="source")
        if tf_private.is_result_of_assignment(source):
            writes = [op for op in self._trace.consumers.get(key, ()) if assigns_or_adds(op.type)]
            return Cut("variable_rebound", writes[-1] if writes else None, detail="assignment")
        if variable is None and not self._is_watched(key, None):
            overwritten = self._arithmetic_on_a_variable(key)
            if overwritten or was_variable:
                return Cut(
                    "variable_rebound",
                    overwritten or next(iter(self._trace.producers.get(key, ())), None),
                    detail="tensor",
                )
        if key in self.upstream:
            return self._blocked(key, variable, self.upstream)
        if key in self._upstream_by_copy:
            return self._blocked(key, variable, self._upstream_by_copy)
        downstream = self._trace.reach([key], lambda op: _is_computation(op) and not op.is_backward)
        if location := self._find_exit(downstream, self.upstream):
            copy = self._assignment_like(variable)
            return (
                Cut("variable_rebound", copy, detail="copy")
                if copy
                else Cut("left_tensorflow", location=location)
            )
        used = [
            op
            for op in self._trace.ops
            if op.type not in READS and any(tensor in downstream for tensor in op.outputs) and op.inputs
        ]
        return Cut("unused", used[-1] if used else None)

    def _blocked(self, key: Key, variable: Any, upstream: set[Key]) -> Cut:
        def obstacle(op: Op) -> str | None:
            outside = self._history is not None and not self._history.recorded(op.position)
            return _blocks(op) or ("outside_tape" if outside else None)

        live = self._trace.reach([key], lambda op: obstacle(op) is None)
        stops = [
            op
            for op in self._trace.ops
            if obstacle(op) and not live.isdisjoint(op.inputs) and not upstream.isdisjoint(op.outputs)
        ]
        whole = [op for op in stops if not self._clear.isdisjoint(op.outputs)]
        is_clear = key in self._clear and all(obstacle(op) != "outside_tape" for op in whole)
        if is_clear or not stops:
            if self._is_watched(key, variable):
                return Cut("unknown")
            return Cut("not_watched", detail="tensor" if variable is None else "variable")
        # Best is an op without which the gradient would flow. A comparison is rarely the only path meant.
        op = min(whole or stops, key=lambda op: op.type in _COMPARISONS)
        cause = obstacle(op) or "unknown"
        if cause == "outside_tape":
            op = self._first_real_op(op, upstream)
            return Cut(cause, op, op.place.location)
        return Cut(cause, op, detail="copy" if cause == "variable_rebound" else "")

    def _assignment_like(self, variable: Any) -> Op | None:
        """`copy.set_weights(model.get_weights())` goes through NumPy, but what matters is the copy."""
        for op in reversed(self._trace.ops) if variable is not None else ():
            if op.type in ASSIGNMENTS and op.outputs[0] in self.upstream:
                makers = (maker for key in op.inputs for maker in self._trace.producers.get(key, ()))
                given = (self._trace.leaves[key].shape for key in op.inputs if key in self._trace.leaves)
                if any(
                    shape == variable.shape for shape in (*map(_shape, makers), *given) if shape is not None
                ):
                    return op
        return None

    def _first_real_op(self, op: Op, upstream: set[Key]) -> Op:
        while op.type in READS:
            after = [consumer for key in op.outputs for consumer in self._trace.consumers.get(key, ())]
            after = [consumer for consumer in after if not upstream.isdisjoint(consumer.outputs)]
            if not after:
                break
            op = after[0]
        return op

    def _is_watched(self, key: Key, variable: Any) -> bool:
        if self._history is None:
            return True
        if variable is not None and variable.trainable and tf_private.watches_variables(self._tape):
            return True
        uses = [
            op.position
            for op in self._trace.consumers.get(key, ())
            if not self.upstream.isdisjoint(op.outputs)
        ]
        if any(
            watched == key and since < max(uses, default=since + 1)
            for watched, since in self._history.watched
        ):
            return True
        # A tape also follows what it saw being computed from something that it watches.
        history = self._history
        ancestors = self._trace.reach(
            [key], lambda op: history.recorded(op.position) and not _blocks(op), forward=False
        )
        reads = any(
            op.type == "ReadVariableOp" and history.recorded(op.position)
            for ancestor in ancestors
            for op in self._trace.producers.get(ancestor, ())
        )
        return variable is None and (
            reads or any(watched in ancestors - {key} for watched, _ in history.watched)
        )

    def _arithmetic_on_a_variable(self, key: Key, reach: int = 4) -> Op | None:
        """The op that made this tensor, if it is a variable changed element by element."""
        for op in self._trace.producers.get(key, ()) if reach else ():
            if op.type == "ReadVariableOp":
                return op
            for earlier in (producer for key in op.inputs for producer in self._trace.producers.get(key, ())):
                alike = op.type in ("Mul", "Sub", "AddV2", "RealDiv") and _shape(earlier) == _shape(op)
                if alike and self._arithmetic_on_a_variable(earlier.outputs[0], reach - 1):
                    return op
        return None


def passes_gradients(op: Op) -> bool:
    return _blocks(op) is None


def _is_computation(op: Op) -> bool:
    return op.type not in ASSIGNMENTS


def _shape(op: Op) -> Any:
    return op.results[0].shape if op.results and op.results[0] is not None else None


def _is_differentiable(dtype: Any) -> bool:
    return bool(dtype.is_floating or dtype.is_complex or dtype in (tf.resource, tf.variant))


def _blocks(op: Op) -> str | None:
    """Why no gradient passes back through an op, if none does."""
    if op.type in ASSIGNMENTS:
        return "variable_rebound"
    if op.type == "StopGradient":
        return "stop_gradient"
    if op.type in PYTHON_ON_ARRAYS:
        return "left_tensorflow"
    results = [result for result in op.results if result is not None]
    if results and not any(_is_differentiable(result.dtype.base_dtype) for result in results):
        return "integer_cast" if op.type == "Cast" else "non_differentiable_op"
    return "non_differentiable_op" if _has_no_gradient(op.type) else None


@functools.cache
def _has_no_gradient(op_type: str) -> bool:
    """`Round` has a registered gradient, which returns None whatever it is given. So ask it."""
    try:
        function = tf_private.gradient_function(op_type)
    except LookupError:
        return False  # TensorFlow raises for such an op; it does not give None.
    if function is None:
        return True
    try:
        result = function(object(), object())
    except Exception:
        return False
    return all(gradient is None for gradient in tf.nest.flatten(result))
