"""Turns a step's cut into a graph that stands on its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.variables import Variable
from gradviz.engine.capture.captured_step import CapturedClip, GradientNames, StateEntry, StepGraph
from gradviz.engine.capture.cut import StepCut, describe, is_probe
from gradviz.engine.capture.step_tensors import StepTensors, parts_of
from gradviz.engine.model.origins import Origins
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.backward import forward_op_of
from gradviz.engine.ops.places import place_in_graph
from gradviz.engine.ops.scalars import scalar_value
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

# A variable of the step: its handle in the graph, if it is used, its own object, and its description.
StateVariable = tuple[Tensor | None, Any, Variable | None]
_RATE_INPUTS = ("lr", "alpha")


def export(tensors: StepTensors, cut: StepCut, state: Sequence[StateVariable], origins: Origins) -> StepGraph:
    site, kept = tensors.site, set(cut.ops)
    given = {
        tensor.name: f"{tensor.op.name}:0"
        if tensor.op.type == "Placeholder"
        else f"given/{tensor.name.replace(':', '_')}:0"
        for tensor in (*cut.inputs, *cut.constants)
    }

    def name_of(value: Any) -> str | None:
        is_there = tf.is_symbolic_tensor(value) and value.graph is tensors.graph
        return given.get(value.name, value.name if value.op in kept else None) if is_there else None

    def by_variable(gradients: Mapping[int, Any]) -> dict[str, GradientNames]:
        """Empty unless the graph has them all."""
        names = {column: [*map(name_of, parts_of(gradient))] for column, gradient in gradients.items()}
        if not all(name for parts in names.values() for name in parts):
            return {}
        return {
            site.stream.variables[column].name: tuple(filter(None, parts)) for column, parts in names.items()
        }

    rate_variable = tf_private.plain_variable(tensors.rate)
    rate_place = next(
        (at for at, (_, own, _) in enumerate(state) if own is not None and own is rate_variable), None
    )
    rates = (
        [tensors.rate] if name_of(tensors.rate) else [one for op in cut.updates for one in _rate_inputs(op)]
    )
    clips = []
    for clip in dict.fromkeys(clip for clip, _, _ in tensors.clips):
        clipped = by_variable(
            {column: gradient for other, column, gradient in tensors.clips if other is clip}
        )
        if clipped and clip.axes is None and (bound := _number(clip.bound)) is not None:
            clips.append(CapturedClip(clip.kind, bound, _number(clip.low), clipped))
    places = ((op.name, origins.line_of(op.type, place_in_graph(op))) for op in cut.ops)
    pairs = ((op.name, forward_op_of(op)) for op in cut.ops)
    return StepGraph(
        _definition(tensors.graph, cut, given, {handle.op for handle, _, _ in state if handle is not None}),
        tuple(
            StateEntry(None if handle is None else handle.op.name, variable) for handle, _, variable in state
        ),
        tuple(given[tensor.name] for tensor in cut.inputs),
        tuple(given[tensor.name] for tensor in cut.constants),
        by_variable(tensors.gradients),
        name_of(tensors.target),
        name_of(tensors.loss),
        name_of(tensors.scale) or _number(tensors.scale),
        tensors.scale_adapts,
        tuple(op.name for op in cut.updates),
        site.stream.info.get("optimizer"),
        by_variable(tensors.applied),
        tuple(clips),
        () if rate_place is not None else tuple(dict.fromkeys(filter(None, map(name_of, rates)))),
        rate_place,
        site.location,
        {name: location for name, location in places if location},
        {name: forward.name for name, forward in pairs if forward is not None and forward in kept},
    )


def _rate_inputs(op: Any) -> list[Tensor]:
    if not op_types.OPTIMIZER_UPDATE.fullmatch(op.type):
        return []
    pairs = zip(op.op_def.input_arg, op.inputs, strict=False)
    return [tensor for argument, tensor in pairs if argument.name in _RATE_INPUTS]


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) else scalar_value(value)


def _definition(graph: Any, cut: StepCut, given: Mapping[str, str], variables: set[Any]) -> Any:
    definition, names = tf.compat.v1.GraphDef(), {op.name for op in cut.ops}
    for tensor in (*cut.inputs, *cut.constants):
        node = definition.node.add(name=walks.node_of(given[tensor.name]), op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tensor.shape.as_proto())
    stand_ins: dict[str, str] = {}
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
            *(f"^{one.name}" for one in op.control_inputs if one.name in names),
        ]
    _add_up_replicas(definition, cut)
    whole = graph.as_graph_def()
    definition.versions.CopyFrom(whole.versions)
    functions = walks.functions_of(whole)  # Exporting has left the probe out of them.
    called = walks.called_functions(walks.with_called_nodes(definition.node, functions), functions)
    definition.library.function.extend(functions[name] for name in dict.fromkeys(called))
    for node in walks.all_nodes(definition):
        if node.op in op_types.PYTHON:
            raise KnownLimit(f"{node.op} in '{node.name}' runs Python")
        node.device = ""
        node.attr.pop("_class", None)
    return definition


def _add_up_replicas(definition: Any, cut: StepCut) -> None:
    """On one device, what replicas sum between them is a plain sum."""
    groups: dict[Any, list[Any]] = {}
    for op in (op for op in cut.ops if op.type.startswith(("Collective", "Nccl"))):
        is_a_sum = op.type == "CollectiveReduceV2" and (op.get_attr("merge_op"), op.get_attr("final_op")) == (
            b"Add",
            b"Id",
        )
        if not is_a_sum:
            raise KnownLimit(f"{describe(op)} needs several devices")
        groups.setdefault(scalar_value(op.inputs[3]), []).append(op)
    nodes = {node.name: node for node in definition.node} if groups else {}
    for ops in groups.values():
        if scalar_value(ops[0].inputs[1]) != len(ops):
            raise KnownLimit(f"{describe(ops[0])} needs the other workers")
        parts = [nodes[op.name].input[0] for op in ops]
        for op in ops:
            node = nodes[op.name]
            node.op, node.input[:] = "AddN", parts
            node.ClearField("attr")
            node.attr["T"].type, node.attr["N"].i = op.outputs[0].dtype.as_datatype_enum, len(ops)


def _stand_in(name: str, tensor: Tensor) -> Any:
    """For what only the probe's ops in a branch were given."""
    with tf.Graph().as_default():
        is_handle = tensor.dtype == tf.resource
        made = tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[]) if is_handle else tf.constant(0, tensor.dtype)
    node = made.op.node_def
    node.name = name
    return node
