"""Writes the ops of one eager step down, from its tape's start to the next's, and makes a graph of them."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.cut import holds_an_array
from gradviz.engine.ops import op_types
from gradviz.engine.ops.backward import forward_op_in_log
from gradviz.engine.ops.eager_ops import EagerOp, identity, outline, value_of
from gradviz.engine.ops.places import give_places
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

_MOST_OPS = 100_000
_MOST_GIVEN = 2**28  # Elements. An evaluation between two steps would else be held whole.


@dataclass
class WrittenGraph:
    graph: Any = field(default_factory=tf.Graph)
    tensors: dict[int, Tensor] = field(default_factory=dict)  # By the eager tensor's number.
    values: dict[str, Any] = field(default_factory=dict)  # Of the inputs and variables, by name.
    handles: dict[str, Tensor] = field(default_factory=dict)  # The eager ones, likewise.

    def counterpart(self, tensor: Any) -> Tensor | None:
        """For one that the step did not compute, such as a sparse gradient's shape, a constant."""
        if (known := self.tensors.get(identity(tensor))) is not None or tensor is None:
            return known
        if tensor.dtype.is_floating:
            return None
        value = tensor.numpy()
        with self.graph.as_default():
            return tf.constant(value)


class EagerWindow:
    def __init__(self, with_state: bool, earlier: Iterable[EagerOp] = ()) -> None:
        """`earlier` are the step's ops so far, if it is known only now that it is wanted."""
        self.is_full, self.has_state = False, with_state
        self._entries: list[EagerOp] = []
        self._made: set[int] = set()
        self._computed: set[int] = set()  # Those of them that are no inputs of the step.
        self._new: set[int] = set()  # Variables that have no value yet.
        self._given = 0
        # An op is seen only once it has run, and nothing tells beforehand which variables it will change.
        objects = gc.get_objects() if with_state else ()
        variables = (one for one in objects if type(one) is tf_private.ResourceVariable or _is_lifted(one))
        with tf_private.stop_recording():
            self._state = {identity(one): read(one) for one in variables if _is_readable(one)}
        for entry in reversed(earlier := list(earlier)):
            if entry.type == "ReadVariableOp" and (value := value_of(entry.outputs[0])) is not None:
                self._state[identity(entry.inputs[0])] = value
        for entry in earlier:
            self.add(entry)

    def add(self, entry: EagerOp) -> None:
        """Of its tensors, only those that no op here made are held."""
        if entry.type == "VarHandleOp":  # As when an optimizer makes its slots on its first step.
            self._new.add(identity(entry.outputs[0]))
            return
        if entry.type == "AssignVariableOp" and (handle := identity(entry.inputs[0])) in self._new:
            self._new.remove(handle)
            self._state[handle] = value_of(entry.inputs[1])
            return
        is_source = self._is_source(entry)
        inputs = [outline(one) if identity(one) in self._made else value_of(one) for one in entry.inputs]
        outputs = [*map(value_of if is_source else outline, entry.outputs)]
        self._made.update(map(identity, entry.outputs))
        self._computed.update(() if is_source else map(identity, entry.outputs))
        held = (one for one in (*inputs, *outputs) if isinstance(one, tf_private.EagerTensor))
        self._given += sum(map(tf_private.element_count, held))
        self._entries.append(entry._replace(inputs=inputs, outputs=outputs))
        self.is_full = self._given > _MOST_GIVEN or len(self._entries) >= _MOST_OPS

    def value_before(self, handle: Tensor) -> Any | None:
        return self._state.get(identity(handle))

    def as_graph(self) -> WrittenGraph:
        written, ops = WrittenGraph(), dict[int, Any]()
        earlier_uses: dict[str, list[Any]] = {}  # Of each variable: its last write, and the reads since.
        places, forward_ops = {}, {}
        for index, entry in enumerate(self._entries):
            if (op := self._write(entry, written)) is None:
                continue
            ops[index], places[op.name] = op, entry.place
            if entry.backward_of and (forward := forward_op_in_log(self._entries, index)) in ops:
                forward_ops[op.name] = ops[forward].name
            for handle in {tensor.name for tensor in op.inputs if tensor.dtype == tf.resource}:
                uses, is_read = earlier_uses.setdefault(handle, []), op.type in op_types.VALUE_OR_SHAPE_READS
                for other in uses:
                    if not (is_read and other.type in op_types.VALUE_OR_SHAPE_READS):
                        tf_private.run_after(op, other)
                earlier_uses[handle] = [*uses, op] if is_read else [op]
        give_places(written.graph, places, forward_ops)
        return written

    def _is_source(self, entry: EagerOp) -> bool:
        """Python counts only if it was given nothing that the step computed."""
        if entry.type in op_types.PYTHON:
            return self._computed.isdisjoint(map(identity, entry.inputs))
        return entry.type == "_EagerConst" or op_types.has_hidden_state(entry.type)

    def _write(self, entry: EagerOp, written: WrittenGraph) -> Any | None:
        if self._is_source(entry):
            for output in entry.outputs:
                self._tensor(output, written)
            return None
        inputs = [self._tensor(one, written) for one in entry.inputs]
        if entry.callee is not None or entry.type in op_types.PYTHON or any(one is None for one in inputs):
            for output in entry.outputs:
                self._unknown(entry, output, written)
            return None
        attributes = dict(zip((entry.attributes or ())[::2], (entry.attributes or ())[1::2], strict=True))
        with written.graph.as_default():
            op = tf_private.add_op(entry.type, f"{entry.place.scope}{entry.type}", inputs, attributes)
        written.tensors.update(zip(map(identity, entry.outputs), op.outputs, strict=False))
        return op

    def _unknown(self, entry: EagerOp, output: Any, written: WrittenGraph) -> None:
        """What the step goes on from cannot be computed again. That matters only if it is needed."""
        what = f"the tf.function {entry.type}" if entry.callee is not None else entry.type
        where = f" at {entry.place.location}" if entry.place.location else ""
        with written.graph.as_default():
            tensor = written.tensors[identity(output)] = tf.compat.v1.placeholder(output.dtype, output.shape)
        written.values[tensor.name] = KnownLimit(f"{what}{where} cannot be written down from an eager step")

    def _tensor(self, kept: Any, written: WrittenGraph) -> Tensor | None:
        if (known := written.tensors.get(identity(kept))) is not None or (tensor := value_of(kept)) is None:
            return known
        value = self._state.get(identity(tensor)) if tensor.dtype == tf.resource else tensor
        if tensor.dtype == tf.variant or (tensor.dtype == tf.resource and not holds_an_array(tensor)):
            return None
        with written.graph.as_default():
            if tensor.dtype == tf.resource:
                dtype, shape = tf_private.resource_dtype(tensor), tf_private.resource_shape(tensor)
                made = tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, name="variable")
                written.handles[made.name] = tensor
            else:
                made = tf.compat.v1.placeholder(tensor.dtype, [None] * tensor.shape.rank, "input")
        written.tensors[identity(tensor)], written.values[made.name] = made, value
        return made


def _is_lifted(value: Any) -> bool:
    """Made in a tf.function."""
    return type(value).__name__ == "UnliftedInitializerVariable"


def _is_readable(variable: Any) -> bool:
    handle = getattr(variable, "handle", None)
    return isinstance(handle, tf_private.EagerTensor) and holds_an_array(handle)
