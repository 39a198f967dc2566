"""The probe's branches, which can take in every gradient and weight at almost no cost to the trace.

`tf.cond` has Python make several ops for each tensor that a branch uses, and again for each branch inside it.
Here a branch asks for its tensors `joined`, and the ops that fetch, read and join them are written straight
into its definition.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from gradviz.engine.private import branch_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

Result = TypeVar("Result")
Part = Any  # A tensor, a variable, or a number of zeros.
_NUMBERS = itertools.count()


@dataclass
class _Pending:
    """What a traced branch still lacks, by the name of the op concerned."""

    joins: dict[str, Sequence[Part]] = field(default_factory=dict)
    inner_inputs: dict[str, list[Tensor]] = field(default_factory=dict)

    @property
    def tensors(self) -> list[Tensor]:
        parts = (part for parts in self.joins.values() for part in parts if not isinstance(part, int))
        return [*map(_tensor_of, parts), *itertools.chain(*self.inner_inputs.values())]


def joined(parts: Sequence[Part], dtype: Any) -> Tensor:
    """One flat tensor of this type."""
    pending = None if tf.executing_eagerly() else _pending_in(tf.compat.v1.get_default_graph())
    if pending is None or any(tf.is_symbolic_tensor(part) and _pending_in(part.graph) for part in parts):
        flats = [_flat(part, dtype) for part in parts]
        return flats[0] if len(flats) == 1 else tf.raw_ops.ConcatV2(values=flats, axis=0)
    sizes = [part if isinstance(part, int) else part.shape.num_elements() for part in parts]
    result = tf.raw_ops.Placeholder(dtype=dtype, shape=[None if None in sizes else sum(sizes)], name="joined")
    pending.joins[result.op.name] = parts
    return result


def branch(
    name: str,
    condition: Tensor,
    then: Callable[[], Result],
    other: Callable[[], Result],
    can_hold: Callable[[Tensor], bool],
    only_on_cpus: bool,
) -> Result:
    """It is kept whole if it `can_hold` all its inputs. Lowered, it would slow the whole graph's executor."""
    graph = tf.compat.v1.get_default_graph()
    if not graph.building_function:
        return _switched(condition, then, other)
    bodies = [_traced(name, then), _traced(name, other)]
    captured = _distinct(tensor for body in bodies for tensor in body.external_captures)
    inputs = _distinct([*captured, *(tensor for body in bodies for tensor in body.gradviz_pending.tensors)])
    names = [branch_private.add_function(_definition(body, inputs), body) for body in bodies]
    pending = _pending_in(graph)
    is_whole = all(map(can_hold, [condition, *inputs]))
    given = captured if pending else inputs
    op = branch_private.add_if(condition, given, names, bodies, is_whole, is_light=is_whole and only_on_cpus)
    if pending:
        pending.inner_inputs[op.name] = inputs[len(captured) :]
    structure = bodies[0].structured_outputs
    result: Result = tf.nest.pack_sequence_as(structure, op.outputs) if op.outputs else structure
    return result


def _switched(condition: Tensor, then: Callable[[], Result], other: Callable[[], Result]) -> Result:
    """Plain Switch and Merge ops, which leave no function and no mark in a TensorFlow 1 graph."""
    results = []
    for pivot, body in zip(tf.raw_ops.Switch(data=condition, pred=condition), (other, then), strict=True):
        with tf.control_dependencies([tf.identity(pivot)]):
            results.append(tf.nest.map_structure(tf.identity, body()))
    merged: Result = tf.nest.map_structure(lambda *pair: tf.raw_ops.Merge(inputs=pair)[0], *results)
    return merged


def _traced(name: str, body: Callable[[], Any]) -> Any:
    def with_pending() -> Any:
        tf.compat.v1.get_default_graph().gradviz_pending = _Pending()
        return body()

    return branch_private.trace(f"{name}_branch_{next(_NUMBERS)}", with_pending)


def _definition(body: Any, inputs: list[Tensor]) -> Any:
    """Both bodies of a branch have to take all of its inputs."""
    definition = branch_private.definition_of(body)
    own = [argument.name for argument in definition.signature.input_arg]
    names = dict(zip(map(id, body.external_captures), own, strict=True))
    definition.signature.ClearField("input_arg")
    for place, tensor in enumerate(inputs):
        name = names.setdefault(id(tensor), f"input_{place}")
        definition.signature.input_arg.add(name=name, type=tensor.dtype.base_dtype.as_datatype_enum)
    pending: _Pending = body.gradviz_pending
    for node in list(definition.node_def):
        if node.name in pending.joins:
            _write_join(definition, node, pending.joins[node.name], names)
        elif more := pending.inner_inputs.get(node.name):
            waits = [name for name in node.input if name.startswith("^")]
            node.input[len(node.input) - len(waits) :] = [*(names[id(tensor)] for tensor in more), *waits]
            node.attr["Tin"].list.type.extend(tensor.dtype.base_dtype.as_datatype_enum for tensor in more)
    definition.signature.is_stateful |= any(tensor.dtype == tf.resource for tensor in inputs)
    return definition


def _write_join(definition: Any, node: Any, parts: Sequence[Part], names: dict[int, str]) -> None:
    """Turn a placeholder into the op that joins the parts."""
    dtype, waits, constants = tf.as_dtype(node.attr["dtype"].type), list(node.input), {}

    def add(op_type: str, inputs: list[str], **types: Any) -> Any:
        added = definition.node_def.add(name=f"{node.name}_{len(definition.node_def)}_part", op=op_type)
        added.input.extend([*inputs, *waits])
        for attribute, listed in types.items():
            added.attr[attribute].type = listed.as_datatype_enum
        return added

    def constant(value: Any) -> str:
        if (key := (value.dtype, value.shape, value.tobytes())) not in constants:
            added = add("Const", [], dtype=tf.as_dtype(value.dtype))
            added.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
            constants[key] = f"{added.name}:output:0"
        return constants[key]

    one_axis = np.array([-1], np.int32)

    def flat(part: Part) -> str:
        if isinstance(part, int):
            return constant(np.zeros(part, dtype.as_numpy_dtype))
        name, own = names[id(_tensor_of(part))], part.dtype.base_dtype
        if isinstance(part, tf.Variable):
            name = f"{add('ReadVariableOp', [name], dtype=own).name}:value:0"
        if own != dtype:
            name = f"{add('Cast', [name], SrcT=own, DstT=dtype).name}:y:0"
        if part.shape.rank != 1:
            name = f"{add('Reshape', [name, constant(one_axis)], T=dtype, Tshape=tf.int32).name}:output:0"
        return name

    flats = list(map(flat, parts))
    node.ClearField("attr")
    node.attr["T"].type = dtype.as_datatype_enum
    if len(flats) == 1:
        node.op, node.input[:] = "Identity", [*flats, *waits]
    else:
        node.op, node.input[:] = "ConcatV2", [*flats, constant(np.array(0, np.int32)), *waits]
        node.attr["N"].i, node.attr["Tidx"].type = len(flats), tf.int32.as_datatype_enum


def _flat(part: Part, dtype: Any) -> Tensor:
    if isinstance(part, int):
        return tf.constant(np.zeros(part, dtype.as_numpy_dtype))
    value = read(part) if isinstance(part, tf.Variable) else part
    value = value if value.dtype.base_dtype == dtype else tf.cast(value, dtype)
    return value if value.shape.rank == 1 else tf.raw_ops.Reshape(tensor=value, shape=[-1])


def _tensor_of(part: Part) -> Tensor:
    return part.handle if isinstance(part, tf.Variable) else part


def _pending_in(graph: Any) -> _Pending | None:
    return getattr(graph, "gradviz_pending", None)


def _distinct(tensors: Iterable[Tensor]) -> list[Tensor]:
    return list({id(tensor): tensor for tensor in tensors}.values())
