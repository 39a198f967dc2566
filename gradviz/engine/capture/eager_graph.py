"""Makes a graph of the eager ops that a window has written down."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.cut import StepCut, holds_an_array
from gradviz.engine.capture.definition import handle_stand_in
from gradviz.engine.capture.eager_window import EagerWindow
from gradviz.engine.capture.marks import marks_of
from gradviz.engine.ops import op_types
from gradviz.engine.ops.backward import forward_op_in_log
from gradviz.engine.ops.eager_ops import EagerOp, identity
from gradviz.engine.ops.places import Place, give_places
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

EAGER_INPUT = "_EagerConst"  # What a step's graph says made an input that the program simply had.
TOO_LARGE = "the step's inputs are too large to keep"


class EagerGraph:
    def __init__(self, window: EagerWindow) -> None:
        self.graph = tf.Graph()
        self.numbers: dict[str, int] = {}  # Of the eager inputs and handles, by their names here.
        self.positions: dict[Any, int] = {}  # Each op's in the log.
        self._window = window
        self._tensors: dict[int, Tensor] = {}  # By the eager tensor's number.
        self._limits: dict[str, str] = {}  # Why an input has no value.
        self._places: dict[str, Place] = {}
        self.graph.gradviz_input_ops, self.graph.gradviz_functions = {}, {}
        with self.graph.as_default():
            self._write_all()
        marks = marks_of(self.graph)
        marks.custom_gradients = [mark.moved(self._known) for mark in window.marks.custom_gradients]
        marks.added_losses = [(self._known(tensor), line) for tensor, line in window.marks.added_losses]

    def counterpart(self, tensor: Any) -> Tensor | None:
        """For one that the step did not compute, such as a sparse gradient's shape, a constant."""
        if (
            (known := self._known(tensor)) is not None
            or tensor is None
            or not (tensor.dtype.is_integer and isinstance(tensor, tf.Tensor))
        ):
            return known
        value = tensor.numpy()
        with self.graph.as_default():
            return tf.constant(value)

    def check(self, cut: StepCut, is_to_repeat: bool) -> None:
        """Raise KnownLimit unless the window has all that the cut starts from."""
        for tensor in cut.inputs:
            if tensor.name in self._limits:
                raise KnownLimit(self._limits[tensor.name])
            if is_to_repeat and self.numbers[tensor.name] in self._window.python_on_results:
                kind, location = (
                    self.graph.gradviz_input_ops[tensor.name],
                    self._places[tensor.op.name].location,
                )
                raise KnownLimit(
                    f"{kind}{f' at {location}' if location else ''} runs Python on what the model computes"
                )

    def _known(self, tensor: Any) -> Tensor | None:
        return self._tensors.get(identity(tensor))

    def _write_all(self) -> None:
        entries, ops = self._window.entries, dict[int, Any]()
        earlier_uses: dict[str, list[Any]] = {}  # Of each variable: its last write, and the reads since.
        forward_ops = {}
        for index, entry in enumerate(entries):
            if (op := self._write(entry)) is None:
                continue
            ops[index], self._places[op.name], self.positions[op] = op, entry.place, entry.position
            if entry.backward_of and (forward := forward_op_in_log(entries, index)) in ops:
                forward_ops[op.name] = ops[forward].name
            for handle in {tensor.name for tensor in op.inputs if tensor.dtype == tf.resource}:
                uses, is_read = earlier_uses.setdefault(handle, []), _only_reads(op)
                for other in uses:
                    if not (is_read and _only_reads(other)):
                        tf_private.run_after(op, other)
                earlier_uses[handle] = [*uses, op] if is_read else [op]
        give_places(self.graph, self._places, forward_ops)

    def _write(self, entry: EagerOp) -> Any | None:
        if entry.outputs and all(identity(tensor) in self._window.given for tensor in entry.outputs):
            for output in entry.outputs:
                if (made := self._tensor(output)) is not None:
                    self.graph.gradviz_input_ops[made.name], self._places[made.op.name] = (
                        entry.type,
                        entry.place,
                    )
            return None
        inputs = [*map(self._tensor, entry.inputs)]
        is_a_function = tf_private.op_definition(entry.type) is None
        if (
            entry.type in op_types.PYTHON
            or any(tensor is None for tensor in inputs)
            or (is_a_function and not entry.attributes)
        ):
            self._unknown(entry)
            return None
        if is_a_function:
            self.graph.gradviz_functions |= {
                attribute.signature.name: attribute for attribute in entry.attributes
            }
            op = tf_private.add_call(
                entry.type,
                f"{entry.place.scope}call",
                inputs,
                [tensor.dtype for tensor in entry.outputs],
                entry.callee,
            )
        else:
            kind = "Identity" if entry.type == EAGER_INPUT else entry.type
            attributes = dict(zip((entry.attributes or ())[::2], (entry.attributes or ())[1::2], strict=True))
            try:
                op = tf_private.add_op(kind, f"{entry.place.scope}{kind}", inputs, attributes)
            except (TypeError, ValueError):  # A graph checks more than eager execution does.
                self._unknown(entry)
                return None
        for output, tensor in zip(entry.outputs, op.outputs, strict=False):
            self._tensors[identity(output)] = tensor
            if is_a_function and output.dtype not in (tf.variant, tf.resource):
                tensor.set_shape([None] * output.shape.rank)
        return op

    def _unknown(self, entry: EagerOp) -> None:
        """What the step goes on from cannot be computed again. That matters only if it is needed."""
        where = f" at {entry.place.location}" if entry.place.location else ""
        is_lost = any(
            tensor is not None and tensor.dtype != tf.resource and self._known(tensor) is None
            for tensor in entry.inputs
        )
        for output in entry.outputs:
            tensor = self._tensors[identity(output)] = tf.compat.v1.placeholder(output.dtype, output.shape)
            self._limits[tensor.name] = TOO_LARGE if is_lost else f"{entry.type}{where} cannot be run again"

    def _tensor(self, kept: Any) -> Tensor | None:
        number = identity(kept)
        if number in self._tensors or (tensor := self._window.given.get(number)) is None:
            return self._tensors.get(number)
        if tf_private.is_ours(tensor):  # A function with a probe is given it.
            return self._tensors.setdefault(number, handle_stand_in())
        if tensor.dtype == tf.variant or (tensor.dtype == tf.resource and not holds_an_array(tensor)):
            return None
        if tensor.dtype == tf.resource:
            dtype, shape = tf_private.resource_dtype(tensor), tf_private.resource_shape(tensor)
            made = tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, name="variable")
        else:
            made = tf.compat.v1.placeholder(tensor.dtype, [None] * tensor.shape.rank, "input")
            self.graph.gradviz_input_ops[made.name] = EAGER_INPUT
        self._tensors[number], self.numbers[made.name] = made, number
        return made


def _only_reads(op: Any) -> bool:
    return op.type in op_types.VALUE_OR_SHAPE_READS or (
        op.type in op_types.CALLS and not tf_private.written_handles(op)
    )
