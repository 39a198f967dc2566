"""A log of eager ops, and of when each tape was recording.

Inside a tape the log holds what the ops were given, up to a bound, so that a step with a NaN can be captured
afterwards. Outside tapes it holds only their outlines, and only for the first steps or once a gradient is
None.
"""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.ops.eager_ops import (
    Differentiated,
    EagerOp,
    backward_spans,
    function_definitions,
    identity,
    outline,
)
from gradviz.engine.ops.op_types import CALLS, SCALINGS
from gradviz.engine.ops.places import Place, place_of
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.held_values import HeldValues, cannot_be_repeated
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.reads import unseen_reads

_LONGEST = 100_000
_OPS_OUTSIDE_TAPES = 20_000  # Logged before a gradient, at most.
_FIRST_GRADIENTS = 8


@dataclass
class TapeHistory:
    """Positions count a graph's ops, or eagerly the log's entries."""

    spans: list[list[float]] = field(default_factory=list)
    watched: list[tuple[Any, int]] = field(default_factory=list)  # A tensor or its number, and from when.
    first_use: Location | None = None
    was_used: bool = False

    def recorded(self, position: int) -> bool:
        return any(start < position <= stop for start, stop in self.spans)


class _ThreadLog(threading.local):
    def __init__(self) -> None:
        self.entries: deque[EagerOp] = deque(maxlen=_LONGEST)
        self.exits: deque[tuple[int, Location | None]] = deque(maxlen=1000)  # Tensors that NumPy was given.
        self.tapes: weakref.WeakSet[Any] = weakref.WeakSet()
        self.held = HeldValues()
        self.held_since = 0  # No entry up to this position holds values.
        self.position = 0
        self.last_gradient = 0
        self.listening = False
        self.pauses = 0
        self.open_tapes = 0  # A backward pass counts as one.
        self.backward_of: Differentiated | None = None
        self.calling: Any = None  # The graph of the function that is being called...
        self.executed: list[EagerOp] = []  # ...and what really ran for it.
        self.outside_allowance = 0
        self.whole_since = 0  # No op after this position is missing.
        self.gradients_to_trace = _FIRST_GRADIENTS


class OpLog:
    def __init__(self) -> None:
        self.thread = _ThreadLog()
        self._histories: weakref.WeakKeyDictionary[Any, TapeHistory] = weakref.WeakKeyDictionary()
        self._active = False
        self._backward_function: Any = None

    def install(self, patches: Patches) -> None:
        if not (patches.find(hook_places.TAPE_START) and patches.find(hook_places.TAPE_STOP)):
            return
        self._active = True
        patches.install(hook_places.TAPE_START, self._tape_starts)
        patches.install(hook_places.TAPE_STOP, self._tape_stops)
        patches.install(hook_places.TAPE_WATCH, self._tape_watches)
        patches.install(hook_places.TENSOR_TO_NUMPY, self._to_numpy)
        if backward := patches.find(hook_places.TAPE_BACKWARD):
            self._backward_function = backward
            tf_private.set_tape_backward_function(self._differentiate)
        patches.on_removal(self._uninstall)
        self.trace_outside_tapes(_FIRST_GRADIENTS)

    def history(self, tape: Any) -> TapeHistory:
        return self._histories.setdefault(tape, TapeHistory())

    def trace_outside_tapes(self, gradients: int) -> None:
        """Log all of this thread's ops up to that many more gradients."""
        self.thread.gradients_to_trace = max(self.thread.gradients_to_trace, gradients)
        self.thread.outside_allowance = _OPS_OUTSIDE_TAPES
        self._listen(True)

    def now(self) -> int:
        if tf.executing_eagerly():
            return self.thread.position
        return int(tf.compat.v1.get_default_graph().num_operations())

    def outer_tape_start(self) -> float:
        """When the outermost tape that still records began."""
        spans = (self.history(tape).spans for tape in list(self.thread.tapes))
        return min((span[-1][0] for span in spans if span and span[-1][1] == math.inf), default=math.inf)

    def producer_of(self, tensor: Any) -> tuple[str, Sequence[Any]]:
        """The type and inputs of the op that made an eager tensor, if the log has it."""
        number = identity(tensor)
        for entry in reversed(self.thread.entries) if number is not None else ():
            if (
                entry.backward_of is None
                and entry.outputs
                and (made := identity(entry.outputs[0])) is not None
            ):
                if made == number:
                    return entry.type, entry.inputs
                if made < number and entry.type != "ReadVariableOp":
                    break
        return "", ()

    @contextmanager
    def paused(self) -> Iterator[None]:
        thread = self.thread
        thread.pauses += 1
        try:
            yield
        finally:
            thread.pauses -= 1

    @contextmanager
    def backward(self) -> Iterator[None]:
        eager = tf.executing_eagerly()
        self.thread.open_tapes += eager
        try:
            yield
        finally:
            self.thread.open_tapes -= eager

    def gradient_done(self, tape: Any, location: Location | None) -> None:
        thread = self.thread
        if tape is not None:
            history = self.history(tape)
            history.first_use, history.was_used = history.first_use or location, True
        if not tf.executing_eagerly():
            thread.gradients_to_trace = thread.outside_allowance = 0
        else:
            thread.gradients_to_trace = max(0, thread.gradients_to_trace - 1)
            thread.outside_allowance = _OPS_OUTSIDE_TAPES if thread.gradients_to_trace else 0
            thread.last_gradient = thread.position
            self._forget(lambda tape: not tf_private.is_spent(tape))
        self._listen_if_needed()

    def call(self, run: Callable[[], Any], graph: Any, inputs: Any, captures: Any) -> Any:
        """Run a concrete function as one op that knows its body."""
        thread, executed = self.thread, list[EagerOp]()
        outer, thread.calling, thread.executed = (thread.calling, thread.executed), graph, executed
        try:
            if not thread.listening and tf.executing_eagerly():
                return run()
            with self.paused():
                result = run()
        finally:
            thread.calling, thread.executed = outer
        outputs = [
            tensor
            for tensor in tf.nest.flatten(result, expand_composites=True)
            if isinstance(tensor, tf.Tensor)
        ]
        if tf.executing_eagerly():
            self.on_op(graph.name, [*inputs, *captures], executed, outputs, callee=graph)
        elif outputs and tf.is_symbolic_tensor(outputs[0]) and outputs[0].op.type in CALLS:
            tf_private.keep_function_graph(outputs[0].op, graph)
        return result

    def on_op(
        self,
        op_type: Any,
        inputs: Any,
        attrs: Any,
        outputs: Any,
        op_name: Any = None,
        graph: Any = None,
        callee: Any = None,
    ) -> Any:
        thread = self.thread
        if graph is not None and outputs is not None:
            return list(outputs)  # TensorFlow hands this to the program, which may change it.
        if thread.pauses == 1 and thread.calling is not None and thread.open_tapes and outputs is not None:
            for entry in self.describe(op_type, inputs, attrs, outputs, sys._getframe(1)):
                held_inputs, held_outputs = _held(thread.held, entry.type, entry.inputs, entry.outputs)
                thread.executed.append(entry._replace(inputs=held_inputs, outputs=held_outputs))
        if thread.pauses or not self._active or outputs is None:
            return outputs
        if thread.backward_of is None:
            for handle, value in unseen_reads(op_type, inputs, sys._getframe(1)):
                self._add("ReadVariableOp", (handle,), ("dtype", value.dtype.as_datatype_enum), (value,))
        self._add(op_type.decode() if isinstance(op_type, bytes) else op_type, inputs, attrs, outputs, callee)
        return outputs

    def describe(
        self, op_type: Any, inputs: Any, attrs: Any, outputs: Any, caller: FrameType
    ) -> list[EagerOp]:
        """An op with all its tensors, after the reads that it made unseen. For another op callback."""
        name, backward_of = (
            op_type.decode() if isinstance(op_type, bytes) else op_type,
            self.thread.backward_of,
        )
        place, position = place_of(_stack(caller), tf_private.name_scope_now()), self.thread.position + 1
        reads = [
            EagerOp(
                position, "ReadVariableOp", (handle,), (value,), place, None, None, ("dtype", value.dtype)
            )
            for handle, value in unseen_reads(op_type, inputs, caller)
        ]
        callee = None
        if tf_private.op_definition(name) is None:  # The program may let go of the function before long.
            callee, attrs = self.thread.calling, function_definitions(name)
        return [
            *reads,
            EagerOp(
                position, name, inputs, outputs, place, backward_of, callee, attrs, self.thread.open_tapes > 0
            ),
        ]

    def _add(self, op_type: str, inputs: Any, attributes: Any, outputs: Any, callee: Any = None) -> None:
        thread = self.thread
        thread.position += 1
        if not thread.open_tapes:
            if not thread.outside_allowance:
                thread.whole_since = thread.position
                return
            thread.outside_allowance -= 1
            inputs, outputs = _outlined(op_type, inputs, outputs)
        else:
            inputs, outputs = _held(thread.held, op_type, inputs, outputs)
        if thread.backward_of is None:
            place = place_of(_stack(sys._getframe(2)), tf_private.name_scope_now())
        else:
            place = _NOWHERE
        thread.entries.append(
            EagerOp(
                thread.position,
                op_type,
                inputs,
                outputs,
                place,
                thread.backward_of,
                callee,
                attributes,
                thread.open_tapes > 0,
            )
        )

    def _differentiate(
        self, op_type: str, attrs: Any, count: int, inputs: Any, outputs: Any, *rest: Any
    ) -> Any:
        thread, graph = self.thread, None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        tensors = (*(outputs or ()), *(inputs or ()))
        if graph is None:
            tensors = tuple(
                tf_private.tensor_id(tensor)
                for tensor in tensors
                if isinstance(tensor, tf_private.EagerTensor)
            )
        forward = Differentiated(op_type, tensors, rest[-1] if rest and isinstance(rest[-1], str) else "")
        start = 0 if graph is None else graph.num_operations()
        before, thread.backward_of = thread.backward_of, forward
        try:
            return self._backward_function(op_type, attrs, count, inputs, outputs, *rest)
        finally:
            thread.backward_of = before
            if graph is not None:
                backward_spans(graph).append((start, graph.num_operations(), forward))

    def _tape_starts(self, original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        result, thread = original(tape, *args, **kwargs), self.thread
        if tf.executing_eagerly():
            if not thread.open_tapes:
                self._forget(lambda other: not self.history(other).was_used or other is tape)
            thread.open_tapes += 1
            thread.tapes.add(tape)
            self._listen(True)
        self.history(tape).spans.append([self.now(), math.inf])
        return result

    def _tape_stops(self, original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tape, *args, **kwargs)
        if spans := self.history(tape).spans:
            spans[-1][1] = self.now()
            self.thread.open_tapes -= tf.executing_eagerly()
        return result

    def _tape_watches(self, original: Any, tape: Any, /, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(tape, tensor, *args, **kwargs)
        for part in tf.nest.flatten(tensor):
            part = tf_private.plain_variable(part) if not isinstance(part, tf.Tensor) else part
            self.history(tape).watched.append((identity(part), self.now()))
        return result

    def _to_numpy(self, original: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        thread = self.thread
        if thread.listening and not thread.pauses:
            thread.exits.append((tf_private.tensor_id(tensor), locations.innermost(_stack(sys._getframe(1)))))
        return original(tensor, *args, **kwargs)

    def _forget(self, is_needed: Any) -> None:
        """Drop the entries up to the last gradient, except those of tapes that may still be asked."""
        thread = self.thread
        starts = [
            self.history(tape).spans[0][0]
            for tape in list(thread.tapes)
            if is_needed(tape) and self.history(tape).spans
        ]
        stop = min([thread.last_gradient, *starts])
        if stop >= thread.position:
            thread.entries.clear()
        while thread.entries and thread.entries[0].position <= stop:
            thread.entries.popleft()
        self._let_go(int(min(starts, default=thread.position)))

    def _let_go(self, stop: int) -> None:
        """Keep only outlines up to this position, as for a tape that was never asked, and not too many."""
        thread, recent = self.thread, []
        if stop <= thread.held_since:
            return
        while thread.entries and thread.entries[-1].position > thread.held_since:
            recent.append(thread.entries.pop())
        thread.held, thread.held_since = HeldValues(), stop
        while len(thread.entries) > _OPS_OUTSIDE_TAPES:
            thread.whole_since = max(thread.whole_since, thread.entries.popleft().position)
        for entry in reversed(recent):
            if entry.is_taped:
                is_held, parts = entry.position > stop, (entry.type, entry.inputs, entry.outputs)
                inputs, outputs = _held(thread.held, *parts) if is_held else _outlined(*parts)
                attributes = entry.attributes if is_held or entry.callee is None else ()
                entry = entry._replace(
                    inputs=inputs, outputs=outputs, attributes=attributes, is_taped=is_held
                )
            thread.entries.append(entry)

    def _listen_if_needed(self) -> None:
        self._listen(bool(self.thread.open_tapes or self.thread.outside_allowance))

    def _listen(self, wanted: bool) -> None:
        thread = self.thread
        if (wanted := wanted and self._active) != thread.listening:
            thread.listening = wanted
            thread.whole_since = thread.position = thread.position + 1
            tf_private.set_op_callback(self.on_op, wanted)

    def _uninstall(self) -> None:
        self._active = False
        if self._backward_function:
            tf_private.set_tape_backward_function(self._backward_function)
        self._listen(False)
        self.thread.entries.clear()
        self.thread.held = HeldValues()


_NOWHERE = Place(None)


def _held(held: HeldValues, op_type: str, inputs: Any, outputs: Any) -> tuple[list[Any], list[Any]]:
    return held.keep(inputs, are_given=True), held.keep(outputs, cannot_be_repeated(op_type))


def _outlined(op_type: str, inputs: Any, outputs: Any) -> tuple[list[Any], list[Any]]:
    """A product keeps its scalars, which tell of a loss scale or a loss weight."""

    def is_a_factor(tensor: Any) -> bool:
        return op_type in SCALINGS and isinstance(tensor, tf_private.EagerTensor) and tensor.shape.rank == 0

    return [tensor if is_a_factor(tensor) else outline(tensor) for tensor in inputs], [*map(outline, outputs)]


def _stack(frame: Any) -> Iterator[tuple[str, int]]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
