"""Cuts one step out of a graph: the ops that can be run again, and the tensors that they start from."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.ops import op_types
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.placement import SCOPE, outermost
from gradviz.engine.ops.places import place_in_graph
from gradviz.engine.ops.walks import downstream, in_dependency_order, needed_for, reach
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
    "_EagerConst",
)
_READINGS = op_types.REFERENCE_VARIABLES | {"ReadVariableOp"}
_GIVEN = (
    op_types.REFERENCE_VARIABLES | op_types.V1_FLOW_ENDS_WITH_REFERENCES | op_types.PYTHON | {"Placeholder"}
)
_LOGITS = ("BiasAdd", "AddV2", "MatMul", "Cast")
_SQUASHES = ("Softmax", "Sigmoid")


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
        extras: Sequence[Tensor] = (),
        fed: Collection[str] = (),
        keeps_draws: bool = True,
        in_session: bool = False,
    ) -> StepCut:
        """`results` are the loss and the gradients. The updates are looked for among `ops`.

        `extras` are kept too, if they need no other input.
        """

        def is_source(op: Any) -> bool:
            if op.type == "Placeholder":
                return bool(op.outputs[0].dtype != tf.resource)
            if op.type in op_types.IFS:  # A distributed dataset unpacks its batch in a branch.
                return any(tensor.op.type == "IteratorGetNextAsOptional" for tensor in op.inputs)
            is_redrawn = (
                not keeps_draws and op_types.has_hidden_state(op.type) and op.type not in op_types.PYTHON
            )
            return is_a_source(op.type) and not is_redrawn and not tf_private.in_v1_control_flow(op)

        def is_given(tensor: Tensor) -> bool:
            return tensor.name in fed or (tensor.dtype != tf.resource and is_source(tensor.op))

        def needs(op: Any) -> list[Any]:
            waits_for = op.control_inputs if in_session else ()  # A function orders all that has state.
            earlier = [*(tensor.op for tensor in op.inputs if not is_given(tensor)), *waits_for]
            return [other for other in earlier if not (is_probe(other) or is_source(other))]

        updates = [op for op in ops if not is_probe(op) and _changes_a_variable(op)]
        kept = set(reach([*(result.op for result in results if not is_given(result)), *updates], needs))
        kept.update(reach((op for parts in sums_among(kept) for op in parts), needs))

        def is_new(op: Any) -> bool:
            return op not in kept

        known = {tensor.name for op in kept for tensor in op.inputs}
        # Keras's losses reach back to the logits, which leaves out the model's own last op.
        last_ops = [
            after
            for op in kept
            if op.type in _LOGITS
            for after in op.outputs[0].consumers()
            if after.type in _SQUASHES
        ]
        for extra in (*last_ops, *(tensor.op for tensor in extras if not is_given(tensor))):
            more = set(reach([extra], lambda op: [*filter(is_new, needs(op))]))
            starts = (
                tensor
                for op in more
                for tensor in op.inputs
                if is_given(tensor) or tensor.dtype == tf.resource or _is_variable(tensor)
            )
            # An eager step is also given its axes and Python numbers.
            if known.issuperset(start.name for start in starts if in_session or not _may_be_a_literal(start)):
                kept.update(more)
        ordered = in_dependency_order(sorted(kept, key=tf_private.op_position), needs)
        read = {
            tensor.name: tensor for tensor in (*results, *(tensor for op in ordered for tensor in op.inputs))
        }.values()
        given, handles = [*filter(is_given, read)], [*filter(_is_variable, read)]
        _check(
            given,
            handles,
            [tensor for tensor in read if tensor.dtype == tf.resource and tensor.op.type == "Placeholder"],
        )
        return cls._with(ordered, updates, handles, given)

    @classmethod
    def up_to_state(
        cls, results: Sequence[Any], fed: Collection[str] = (), whole_tables: bool = False
    ) -> StepCut:
        """Only the ops that can be run again at will. All else gives an input, so this never fails.

        Each reading of a variable counts as one. Without `whole_tables`, an embedding's rows are inputs.
        """

        def is_given(op: Any) -> bool:
            if _looks_up(op):
                return not whole_tables
            return op.type in _GIVEN or (op.op_def.is_stateful and not function_attributes(op))

        parts = (result.values if isinstance(result, tf.IndexedSlices) else result for result in results)
        tensors = [part for part in parts if tf.is_symbolic_tensor(part)]
        repeatable: set[Any] = set()
        for op in needed_for(tensors, is_given):
            if not is_given(op) and all(
                tensor.op in repeatable or kept_type(tensor) is not None for tensor in op.inputs
            ):
                repeatable.add(op)

        def is_leaf(tensor: Tensor) -> bool:
            return tensor.op not in repeatable or tensor.name in fed

        def needs(op: Any) -> list[Any]:
            return [tensor.op for tensor in op.inputs if not is_leaf(tensor)]

        kept = sorted(
            reach((tensor.op for tensor in tensors if not is_leaf(tensor)), needs), key=tf_private.op_position
        )
        read = {
            tensor.name: tensor for tensor in (*(tensor for op in kept for tensor in op.inputs), *tensors)
        }.values()
        leaves = [*filter(is_leaf, read)]
        handles = [leaf for leaf in leaves if leaf.dtype == tf.resource or leaf.op.type in _READINGS]
        names = {handle.name for handle in handles}
        return cls._with(
            in_dependency_order(kept, needs), [], handles, [leaf for leaf in leaves if leaf.name not in names]
        )

    @classmethod
    def _with(cls, ops: list[Any], updates: list[Any], handles: list[Tensor], given: list[Tensor]) -> StepCut:
        inputs = [tensor for tensor in given if tf.is_symbolic_tensor(outermost(tensor))]
        constants = [tensor for tensor in given if not tf.is_symbolic_tensor(outermost(tensor))]
        return cls(ops, updates, handles, inputs, constants)

    @property
    def leaves(self) -> list[Tensor]:
        """What differs from step to step."""
        return [*self.handles, *self.inputs]

    @property
    def signature(self) -> str:
        """The same for two traces whose inputs play the same parts, such as for a batch of another size."""
        kinds = [op.type for op in self.ops if op.type != "Const"]
        inputs = [(tensor.dtype.name, tensor.shape.rank) for tensor in self.inputs]
        return hashlib.sha256(repr((kinds, inputs)).encode()).hexdigest()


def is_probe(op: Any) -> bool:
    """A capture takes its name from whoever asked for it first."""
    return op.name.startswith(SCOPE) and op.type not in ("Placeholder", "Const")


def is_a_source(op_type: str) -> bool:
    """Whether it brings in what cannot be computed again: a batch, random numbers or Python's results."""
    is_data = op_type.startswith(_SOURCES) and op_type != "ReadVariableOp"
    return is_data or op_type in op_types.PYTHON or op_types.has_hidden_state(op_type)


def kept_type(tensor: Tensor) -> Any | None:
    """The type of the value that would have to be kept for a tensor, or None if none can be."""
    dtype = tf_private.resource_dtype(tensor) if tensor.dtype == tf.resource else tensor.dtype.base_dtype
    return dtype if dtype is not None and (dtype.is_numeric or dtype.is_bool) else None


def _may_be_a_literal(tensor: Tensor) -> bool:
    rank = tensor.shape.rank
    return bool(tensor.dtype.is_numeric and (rank == 0 or (rank == 1 and tensor.dtype == tf.int32)))


def sums_among(ops: Collection[Any]) -> list[list[Any]]:
    """Each sum over replicas that these ops take part in, with all its parts in their graph.

    Its key is made only at the call. But every device takes part in the sums in the same order.
    """
    own = {op for op in ops if op.type == "CollectiveReduceV2"}
    by_device: dict[str, list[Any]] = {}
    for op in next(iter(own)).graph.get_operations() if own else ():
        if op.type == "CollectiveReduceV2":
            by_device.setdefault(op.device, []).append(op)
    sums = ([op for op in parts if op is not None] for parts in zip_longest(*by_device.values()))
    return [parts for parts in sums if not own.isdisjoint(parts)]


def _looks_up(op: Any) -> bool:
    if op.type in ("Gather", "GatherV2"):
        table = op.inputs[0].op
        return (
            table.inputs[0].op if table.type == "Identity" else table
        ).type in op_types.REFERENCE_VARIABLES
    return bool(op.type == "ResourceGather")


def _is_variable(tensor: Tensor) -> bool:
    if tensor.op.type in op_types.VARIABLES:
        return True
    return tensor.dtype == tf.resource and tensor.op.type == "Placeholder" and holds_an_array(tensor)


def holds_an_array(handle: Tensor) -> bool:
    return kept_type(handle) is not None


def _changes_a_variable(op: Any) -> bool:
    if any(argument.is_ref for argument in op.op_def.input_arg):
        return bool(op.type.startswith(("Assign", "Apply", "SparseApply", "Scatter")))
    if not op.op_def.is_stateful or is_a_source(op.type) or op.type in op_types.VALUE_OR_SHAPE_READS:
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
