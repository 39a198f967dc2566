"""The `GraphDef` of a step's cut, which stands on its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.cut import StepCut, describe, is_probe, sums_among
from gradviz.engine.ops import walks
from gradviz.engine.ops.placement import SCOPE
from gradviz.engine.ops.scalars import scalar_value
from gradviz.engine.ops.without_probe import drop_probe
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.replica_sums import first_copies


def given_names(cut: StepCut) -> dict[str, str]:
    """The placeholder for each tensor that the step is given."""
    return {
        tensor.name: f"{tensor.op.name}:0"
        if tensor.op.type == "Placeholder"
        else f"given/{tensor.name.replace(':', '_')}:0"
        for tensor in (*cut.inputs, *cut.constants)
    }


def definition_of(graph: Any, cut: StepCut, handles: Sequence[Tensor]) -> Any:
    """`handles` are those of the step's state. A reading of a variable may stand for the variable."""
    definition, given = tf.compat.v1.GraphDef(), given_names(cut)
    names, variables = {op.name for op in cut.ops}, {handle.op for handle in handles}
    for tensor in (*cut.inputs, *cut.constants):
        _add_source(definition, walks.node_of(given[tensor.name]), "Placeholder", tensor)
    for handle in (handle for handle in handles if handle.op.name not in names):
        _add_source(
            definition, handle.op.name, "Placeholder" if handle.dtype == tf.resource else "VariableV2", handle
        )
    # A gradient that a trial or the trainer changes must reach every replica's weights.
    stand_ins = {copy.name: first.name for copy, first in first_copies(graph) if first.op.name in names}
    for op in cut.ops:
        if op.type == "Placeholder" and op not in variables:
            definition.node.append(_stand_in(op.name, op.outputs[0]))
            continue
        for tensor in op.inputs:
            if is_probe(tensor.op) and tensor.name not in stand_ins:
                stand_ins[tensor.name] = f"unused/{len(stand_ins)}"
                definition.node.append(_stand_in(stand_ins[tensor.name], tensor))
        definition.node.append(op.node_def)
        inputs = [given.get(tensor.name) or stand_ins.get(tensor.name, tensor.name) for tensor in op.inputs]
        definition.node[-1].input[:] = [
            *inputs,
            *(f"^{tensor.name}" for tensor in op.control_inputs if tensor.name in names),
        ]
    _add_up_replicas(definition, cut)
    whole = graph.as_graph_def()
    definition.versions.CopyFrom(whole.versions)
    whole.library.function.extend(getattr(graph, "gradviz_functions", {}).values())
    drop_probe(whole)
    functions = walks.functions_of(whole)
    called = walks.called_functions(walks.with_called_nodes(definition.node, functions), functions)
    definition.library.function.extend(functions[name] for name in dict.fromkeys(called))
    for node in walks.all_nodes(definition):
        node.device = ""
        node.attr.pop("_class", None)
    return definition


def _add_source(definition: Any, name: str, op_type: str, like: Tensor) -> None:
    node = definition.node.add(name=name, op=op_type)
    node.attr["dtype"].type = like.dtype.base_dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(like.shape.as_proto())


def _add_up_replicas(definition: Any, cut: StepCut) -> None:
    """On one device, what replicas sum between them is a plain sum."""
    for op in (op for op in cut.ops if op.type.startswith(("Collective", "Nccl"))):
        is_a_sum = op.type == "CollectiveReduceV2" and (op.get_attr("merge_op"), op.get_attr("final_op")) == (
            b"Add",
            b"Id",
        )
        if not is_a_sum:
            raise KnownLimit(f"{describe(op)} needs several devices")
    groups = sums_among(cut.ops)
    nodes = {node.name: node for node in definition.node} if groups else {}
    for ops in groups:
        if scalar_value(ops[0].inputs[1]) != len(ops):
            raise KnownLimit(f"{describe(ops[0])} needs the other workers")
        parts = [nodes[op.name].input[0] for op in ops]
        for op in ops:
            node = nodes[op.name]
            node.op, node.input[:] = "AddN", parts
            node.ClearField("attr")
            node.attr["T"].type, node.attr["N"].i = op.outputs[0].dtype.as_datatype_enum, len(ops)


def handle_stand_in() -> Tensor:
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name=SCOPE)


def is_a_stand_in(handle: Tensor) -> bool:
    return bool(handle.op.type == "VarHandleOp" and handle.op.get_attr("shared_name") == SCOPE.encode())


def _stand_in(name: str, tensor: Tensor) -> Any:
    """For what only the probe's ops in a branch were given."""
    with tf.Graph().as_default():
        made = handle_stand_in() if tensor.dtype == tf.resource else tf.constant(0, tensor.dtype)
    node = made.op.node_def
    node.name = name
    return node
