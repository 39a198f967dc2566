"""A log of eager ops, and of when each tape was recording.

Inside a tape the log holds the ops' tensors, so that a NaN can be named in the step that made it. Outside
tapes it holds only their outlines, and only for the first steps or once a gradient is None.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.describe import locations
from gradviz.engine.describe.locations import Location
from gradviz.engine.explain.origins import Place, place_of
from gradviz.engine.explain.reads import unseen_reads
from gradviz.engine.hooks.patches import Patches

_LONGEST = 100_000
_OPS_OUTSIDE_TAPES = 20_000  # Logged before a gradient, at most.
_FIRST_GRADIENTS = 8
_MOST_HELD_BYTES = 2**30


class Outline(NamedTuple):
    """A tensor without its values."""

    number: int
    dtype: Any
    shape: Any


class Differentiated(NamedTuple):
    """The forward op whose gradient is being computed. The tape keeps only the tensors that it needs."""

    type: str
    tensors: tuple[Any, ...]
    scope: str


class Entry(NamedTuple):
    position: int
    type: str
    inputs: Any
    outputs: Any
    place: Place
    backward_of: Differentiated | None = None
    callee: Any = None  # The graph of a tf.function.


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
        self.entries: deque[Entry] = deque(maxlen=_LONGEST)
        self.exits: deque[tuple[int, Location | None]] = deque(maxlen=1000)  # Tensors that NumPy was given.
        self.tapes: weakref.WeakSet[Any] = weakref.WeakSet()
        self.position = 0
        self.last_gradient = 0
        self.listening = False
        self.pauses = 0
        self.open_tapes = 0  # A backward pass counts as one.
        self.backward_of: Differentiated | None = None
        self.outside_allowance = 0
        self.whole_since = 0  # No op after this position is missing.
        self.gradients_to_trace = _FIRST_GRADIENTS


class Log:
    def __init__(self, deep: bool) -> None:
        self.thread = _ThreadLog()
        self.holds_values = True
        self._deep = deep
        self._histories: weakref.WeakKeyDictionary[Any, TapeHistory] = weakref.WeakKeyDictionary()
        self._active = False

    def install(self, patches: Patches) -> None:
        self._active = True
        patches.hook(*private.TAPE_START, self._tape_starts)
        patches.hook(*private.TAPE_STOP, self._tape_stops)
        patches.hook(*private.TAPE_WATCH, self._tape_watches)
        patches.hook(*private.TENSOR_TO_NUMPY, self._to_numpy)
        private.set_tape_backward_function(self._differentiate)
        patches.on_removal(self._uninstall)
        self.trace_outside_tapes(_FIRST_GRADIENTS)

    def history(self, tape: Any) -> TapeHistory:
        return self._histories.setdefault(tape, TapeHistory())

    def trace_outside_tapes(self, gradients: int) -> None:
        """Log all of this thread's ops up to that many more gradients."""
        self.thread.gradients_to_trace = max(self.thread.gradients_to_trace, gradients)
        self.thread.outside_allowance = _OPS_OUTSIDE_TAPES
        self._listen(True)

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
            if thread.gradients_to_trace and not self._deep and self.holds_values:
                self.holds_values = _bytes_held(thread.entries) <= _MOST_HELD_BYTES
            thread.gradients_to_trace = max(0, thread.gradients_to_trace - 1)
            thread.outside_allowance = _OPS_OUTSIDE_TAPES if thread.gradients_to_trace else 0
            thread.last_gradient = thread.position
            self._forget(lambda tape: not private.is_spent(tape))
        self._listen_if_needed()

    def call(self, original: Any, function: Any, inputs: Any, captures: Any) -> Any:
        """Run a concrete function as one op that knows its body."""
        if not self.thread.listening and tf.executing_eagerly():
            return original(function, inputs, captures)
        with self.paused():
            result = original(function, inputs, captures)
        outputs = [
            one for one in tf.nest.flatten(result, expand_composites=True) if isinstance(one, tf.Tensor)
        ]
        if tf.executing_eagerly():
            self._on_op(function.graph.name, [*inputs, *captures], None, outputs, callee=function.graph)
        elif outputs and tf.is_symbolic_tensor(outputs[0]) and outputs[0].op.type.endswith("PartitionedCall"):
            private.keep_function_graph(outputs[0].op, function.graph)
        return result

    def _on_op(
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
        if thread.pauses or not self._active or outputs is None:
            return outputs
        if thread.backward_of is None:
            for handle, value in unseen_reads(op_type, inputs, sys._getframe(1)):
                self._add("ReadVariableOp", (handle,), (value,))
        self._add(op_type, inputs, outputs, callee)
        return outputs

    def _add(self, op_type: Any, inputs: Any, outputs: Any, callee: Any = None) -> None:
        thread = self.thread
        thread.position += 1
        if not thread.open_tapes:
            if not thread.outside_allowance:
                thread.whole_since = thread.position
                return
            thread.outside_allowance -= 1
        if not (thread.open_tapes and self.holds_values):
            inputs, outputs = _outlines(inputs), _outlines(outputs)
        if thread.backward_of is None:
            place = place_of(_stack(sys._getframe(2)), private.name_scope_now())
        else:
            place = _NOWHERE
        thread.entries.append(
            Entry(thread.position, op_type, inputs, outputs, place, thread.backward_of, callee)
        )

    def _differentiate(
        self, op_type: str, attrs: Any, count: int, inputs: Any, outputs: Any, *rest: Any
    ) -> Any:
        forward = Differentiated(op_type, (*(outputs or ()), *(inputs or ())), rest[-1] or "")
        thread, graph = self.thread, None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        start = 0 if graph is None else graph.num_operations()
        before, thread.backward_of = (
            thread.backward_of,
            forward if self.holds_values else forward._replace(tensors=()),
        )
        try:
            return private.TAPE_BACKWARD_FUNCTION(op_type, attrs, count, inputs, outputs, *rest)
        finally:
            thread.backward_of = before
            if graph is not None:
                backward_spans(graph).append((start, graph.num_operations(), forward))

    def _tape_starts(self, original: Any, tape: Any) -> None:
        original(tape)
        thread = self.thread
        if tf.executing_eagerly():
            if not thread.open_tapes:
                self._forget(lambda other: not self.history(other).was_used or other is tape)
            thread.open_tapes += 1
            thread.tapes.add(tape)
            self._listen(True)
        self.history(tape).spans.append([self._now(), float("inf")])

    def _tape_stops(self, original: Any, tape: Any) -> None:
        original(tape)
        if spans := self.history(tape).spans:
            spans[-1][1] = self._now()
            self.thread.open_tapes -= tf.executing_eagerly()

    def _tape_watches(self, original: Any, tape: Any, tensor: Any) -> None:
        original(tape, tensor)
        for one in tf.nest.flatten(tensor):
            one = private.plain_variable(one) if not isinstance(one, tf.Tensor) else one
            self.history(tape).watched.append((identity(one), self._now()))

    def _to_numpy(self, original: Any, tensor: Any) -> Any:
        thread = self.thread
        if thread.listening and not thread.pauses:
            thread.exits.append((private.tensor_id(tensor), locations.innermost(_stack(sys._getframe(1)))))
        return original(tensor)

    def _now(self) -> int:
        return (
            self.thread.position
            if tf.executing_eagerly()
            else int(tf.compat.v1.get_default_graph().num_operations())
        )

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

    def _listen_if_needed(self) -> None:
        self._listen(bool(self.thread.open_tapes or self.thread.outside_allowance))

    def _listen(self, wanted: bool) -> None:
        thread = self.thread
        if wanted != thread.listening:
            thread.listening = wanted
            thread.whole_since = thread.position = thread.position + 1
            private.set_op_callback(self._on_op, wanted)

    def _uninstall(self) -> None:
        self._active = False
        private.set_tape_backward_function(private.TAPE_BACKWARD_FUNCTION)
        self._listen(False)
        self.thread.entries.clear()


_NOWHERE = Place(None)


def backward_spans(graph: Any) -> list[tuple[int, int, Differentiated]]:
    """The positions of a graph's backward ops, by forward op. The graph holds them, so they go with it."""
    spans: list[tuple[int, int, Differentiated]] = getattr(graph, "gradviz_backward_spans", [])
    graph.gradviz_backward_spans = spans
    return spans


def identity(tensor: Any) -> Any:
    """What tells a tensor, outline or variable from all others, without holding eager values."""
    if isinstance(tensor, Outline):
        return tensor.number
    if isinstance(tensor, tf.Variable):
        return identity(tensor.handle if hasattr(tensor, "handle") else tensor.op.outputs[0])
    if isinstance(tensor, private.EagerTensor):
        return private.tensor_id(tensor)
    return (id(tensor.op), tensor.value_index) if tf.is_symbolic_tensor(tensor) else None


def _outlines(tensors: Any) -> list[Any]:
    return [
        Outline(private.tensor_id(one), one.dtype, one.shape)
        if isinstance(one, private.EagerTensor)
        else None
        for one in tensors
    ]


def _stack(frame: Any) -> Iterator[tuple[str, int]]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _bytes_held(entries: deque[Entry]) -> int:
    outputs = (one for entry in entries if entry.type != "ReadVariableOp" for one in entry.outputs)
    return sum(4 * (one.shape.num_elements() or 0) for one in outputs if isinstance(one, private.EagerTensor))
