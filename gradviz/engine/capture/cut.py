"""Cuts one step out of a graph: the ops that can be run again, and the tensors that they start from."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.ops import op_types
from gradviz.engine.ops.placement import SCOPE, outermost
from gradviz.engine.ops.places import place_in_graph
from gradviz.engine.ops.walks import downstream, in_dependency_order
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

_SOURCES = (
    "Iterator",
    "MultiDeviceIterator",
    "Optional",
    "Queue",
    "Unstage",
    "Reader",
    "LookupTable",
    "Read",
)


@dataclass(frozen=True)
class StepCut:
    ops: list[Any]  # Each after its inputs.
    updates: list[Any]
    handles: list[Tensor]  # Of its variables.
    inputs: list[Tensor]
    constants: list[Tensor]  # Eager tensors that a function has captured.

    @classmethod
    def of(
        cls,
        results: Sequence[Tensor],
        ops: Iterable[Any],
        fed: Collection[str] = (),
        keeps_draws: bool = True,
        in_session: bool = False,
    ) -> StepCut:
        """`results` are the loss and the gradients. The updates are looked for among `ops`."""

        def is_given(tensor: Tensor) -> bool:
            return tensor.name in fed or (tensor.dtype != tf.resource and _is_source(tensor.op, keeps_draws))

        def needs(op: Any) -> list[Any]:
            waits_for = op.control_inputs if in_session else ()  # A function orders all that has state.
            earlier = [*(tensor.op for tensor in op.inputs if not is_given(tensor)), *waits_for]
            return [other for other in earlier if not (is_probe(other) or _is_source(other, keeps_draws))]

        updates = [op for op in ops if not is_probe(op) and _changes_a_variable(op)]
        kept = in_dependency_order([*(one.op for one in results if not is_given(one)), *updates], needs)
        read = {one.name: one for one in (*results, *(one for op in kept for one in op.inputs))}.values()
        given = [tensor for tensor in read if is_given(tensor)]
        handles = [tensor for tensor in read if _is_variable(tensor)]
        _check(
            given, handles, [one for one in read if one.dtype == tf.resource and one.op.type == "Placeholder"]
        )
        inputs = [tensor for tensor in given if tf.is_symbolic_tensor(outermost(tensor))]
        constants = [tensor for tensor in given if not tf.is_symbolic_tensor(outermost(tensor))]
        return cls(kept, updates, handles, inputs, constants)

    @property
    def signature(self) -> str:
        """The same for two traces whose inputs play the same parts, such as for a batch of another size."""
        kinds = [op.type for op in self.ops if op.type != "Const"]
        inputs = [(tensor.dtype.name, tensor.shape.rank) for tensor in self.inputs]
        return hashlib.sha256(repr((kinds, inputs)).encode()).hexdigest()


def is_probe(op: Any) -> bool:
    """A capture takes its name from whoever asked for it first."""
    return op.name.startswith(SCOPE) and op.type not in ("Placeholder", "Const")


def _is_source(op: Any, keeps_draws: bool) -> bool:
    if op.type == "Placeholder":
        return bool(op.outputs[0].dtype != tf.resource)
    if op.type == "ReadVariableOp" or tf_private.in_v1_control_flow(op):
        return False
    return (
        op.type.startswith(_SOURCES)
        or op.type in op_types.PYTHON
        or (keeps_draws and op_types.has_hidden_state(op.type))
    )


def _is_variable(tensor: Tensor) -> bool:
    if tensor.op.type in op_types.VARIABLES:
        return True
    return tensor.dtype == tf.resource and tensor.op.type == "Placeholder" and holds_an_array(tensor)


def holds_an_array(handle: Tensor) -> bool:
    dtype = tf_private.resource_dtype(handle)
    return dtype is not None and (dtype.is_numeric or dtype.is_bool)


def _changes_a_variable(op: Any) -> bool:
    if any(argument.is_ref for argument in op.op_def.input_arg):
        return bool(op.type.startswith(("Assign", "Apply", "SparseApply", "Scatter")))
    if not op.op_def.is_stateful or op.type.startswith(_SOURCES) or op.type in op_types.VALUE_OR_SHAPE_READS:
        return False
    return any(map(_is_variable, tf_private.written_handles(op)))


def _check(given: list[Tensor], handles: list[Tensor], resources: list[Tensor]) -> None:
    python = [tensor.op for tensor in given if tensor.op.type in op_types.PYTHON]
    for op in set(python) & downstream(handles) if python else ():
        raise KnownLimit(f"{describe(op)} runs Python on what the model computes")
    for tensor in given:
        if tensor.dtype == tf.variant:
            raise KnownLimit(f"{describe(tensor.op)} gives a value that cannot be stored")
    for handle in resources:
        if not holds_an_array(handle):
            raise KnownLimit(f"{describe(handle.consumers()[0])} uses a table, an iterator or a queue")


def describe(op: Any) -> str:
    location = place_in_graph(op).location
    return f"{op.type} at {location}" if location else str(op.type)
