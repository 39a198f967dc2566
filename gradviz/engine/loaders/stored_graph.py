"""What a stored graph offers: its outputs, losses, train ops and tensors, and a graph to look at."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tensorflow as tf

from gradviz.core.formatting import format_shape
from gradviz.core.graph import Graph, Node
from gradviz.core.model import Role, TensorChoice
from gradviz.core.variables import Variable
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.model.graph_ports import as_floats, is_entrance, is_setting, needed_inputs
from gradviz.engine.ops.op_types import OPTIMIZER_UPDATE, PLUMBING_AND_LOOP_ENTRIES, assigns_or_adds
from gradviz.engine.ops.tensors import static_shape, tensor_name
from gradviz.engine.ops.walks import downstream, executed, in_flow_order, reach

_BACKWARD = re.compile(r"(^|/)gradients(_\d+)?/|(^|/)gradient_tape/")
_SEED = re.compile(r"((?:.*/)?gradients(?:_\d+)?/)(Fill|grad_ys_0)")
_LOSS_NAME = re.compile(r"loss|cost|entropy|xent|mse|objective|error", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"Assign|Apply|Scatter(Sub|Add|Update)|Summary|^Save|^Restore|^Queue(?!Dequeue)")


@dataclass(frozen=True)
class TrainOp:
    name: str
    loss: Any | None
    updates: list[Any]  # The optimizer's ops, such as ApplyAdam.


class StoredGraph:
    def __init__(self, model: GraphModel) -> None:
        self.model = model
        self._ops = in_flow_order(op for op in model.graph.get_operations() if op.name in model.nodes)
        entrances = [tensor for op in self._ops if is_entrance(op) for tensor in op.outputs]
        self._handles = {variable.op: model.weights[variable.op].op.outputs[0] for variable in model.stored}
        aside = {op for op in self._ops if _BACKWARD.search(op.name) or _BOOKKEEPING.search(op.type)}
        aside |= downstream(tensor for op in aside if _BACKWARD.search(op.name) for tensor in op.outputs)
        aside |= downstream(tensor for op in aside if "Restore" in op.type for tensor in op.outputs)
        self._aside = aside
        starts = [
            tensor for tensor in (*entrances, *model.inputs.values()) if set(tensor.consumers()) - aside
        ]
        weights = [self._handles[variable.op] for variable in model.stored if variable.trainable]
        self._of_inputs = downstream(starts) - aside
        flow = self._of_inputs | (downstream(weights) - aside) | {start.op for start in starts}
        self._forward = [op for op in self._ops if op in flow and op.outputs]

    @cached_property
    def variables(self) -> list[tuple[Variable, Any]]:
        """In the order of the forward pass. An optimizer's state is left out."""
        order = {op: place for place, op in enumerate(self._forward)}
        found = []
        for stored in self.model.stored:
            places = [order[op] for op in self._users(self._handles[stored.op]) if op in order]
            weight = self.model.weights[stored.op]
            if places or stored.trainable:
                described = Variable(
                    stored.name, static_shape(weight), weight.dtype.base_dtype.name, stored.trainable
                )
                found.append((min(places, default=len(order)), described, weight))
        return [(variable, weight) for _, variable, weight in sorted(found, key=lambda entry: entry[0])]

    @cached_property
    def train_ops(self) -> list[TrainOp]:
        found = []
        for item in self.model.collection("train_op"):
            ops = executed([item], ())
            updates = [op for op in self._ops if op in ops and OPTIMIZER_UPDATE.fullmatch(op.type)]
            found.append(TrainOp(tensor_name(item), self._differentiated(ops), updates))
        updates = [op for op in self._ops if OPTIMIZER_UPDATE.fullmatch(op.type)]
        if updates and not found:  # A bare graph has no collections.
            name = updates[0].name.partition("/update_")[0]
            found.append(TrainOp(name, self._differentiated(executed(updates[:1], ())), updates))
        return found

    @cached_property
    def losses(self) -> list[Any]:
        """The likeliest first."""
        scalars = [
            tensor for tensor in self._floats if tensor.shape.rank == 0 and _LOSS_NAME.search(tensor.name)
        ]
        listed = [tensor for tensor in self.model.collection("losses") if isinstance(tensor, tf.Tensor)]
        last = [
            scalar for scalar in scalars if not any(other.op in downstream([scalar]) for other in scalars)
        ]
        totals = [tensor for tensor in last if any(tensor.op in downstream([part]) for part in listed)]
        found = [*(op.loss for op in self.train_ops if op.loss is not None), *totals, *listed, *last[::-1]]
        return list({tensor.name: tensor for tensor in found}.values())

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """The signature's floats, or else the last tensors that are computed from the inputs."""
        if self.model.outputs:
            return {name: tensor for name, tensor in self.model.outputs.items() if tensor.dtype.is_floating}
        aside = {op for op in self._forward if _LOSS_NAME.search(op.name)}
        aside |= downstream(tensor for op in aside for tensor in op.outputs)
        floats = [
            tensor for tensor in self._floats if tensor.shape.rank != 0 and tensor.op not in aside
        ] or self._floats
        earlier = executed([source for tensor in floats for source in tensor.op.inputs], ())
        # What only leads to or from an assignment, as the statistics of a batch do, is no output.
        assignments = [op for op in self._ops if assigns_or_adds(op.type)]
        earlier |= downstream(tensor for op in assignments for tensor in op.outputs)
        earlier |= {tensor.op for op in assignments for tensor in op.inputs}
        last = [tensor for tensor in floats if tensor.op not in earlier and tensor.op.type != "Exit"]
        last.sort(key=lambda tensor: -len(executed([tensor], ())))
        return {tensor_name(tensor): tensor for tensor in last[:8]}

    @cached_property
    def inputs(self) -> dict[str, Any]:
        keys = {tensor.name: key for key, tensor in self.model.inputs.items()}
        needed = needed_inputs([*self.outputs.values(), *self.losses], self.model.inputs.values())
        return {keys.get(tensor.name) or tensor_name(tensor): tensor for tensor in needed}

    @cached_property
    def float_inputs(self) -> dict[str, Any]:
        """The batched inputs that have a gradient, by the name of the tensor to differentiate by."""
        floats = [
            (name, tensor, as_floats(tensor))
            for name, tensor in self.inputs.items()
            if not is_setting(tensor)
        ]
        return {
            name if cast is tensor else tensor_name(cast): tensor
            for name, tensor, cast in floats
            if cast is not None
        }

    @cached_property
    def tensors(self) -> dict[str, Any]:
        """Everything that has a name. A scope stands for its last tensor, as a layer for its output."""
        named = {}
        for tensor in self._floats:
            parts = tensor.op.name.split("/")
            named.update({"/".join(parts[:depth]): tensor for depth in range(1, len(parts))})
        constants = [op for op in self._ops if op.type == "Const" and op.outputs[0].dtype.is_floating]
        frozen = [op for op in constants if op.outputs[0].shape.rank and self._users(op.outputs[0])]
        named |= {tensor_name(tensor): tensor for op in (*self._forward, *frozen) for tensor in op.outputs}
        return named | self.model.inputs | self.inputs | self.model.outputs

    def choices(self) -> tuple[TensorChoice, ...]:
        shown, nodes = self._picture[1], {node.id for node in self._picture[0].nodes}
        roles: dict[str, Role] = dict.fromkeys(self.inputs, "input")
        roles.update(dict.fromkeys(self.outputs, "output"))
        roles.update(dict.fromkeys(map(tensor_name, self.losses), "loss"))
        nodes -= {tensor.op.name for tensor in self.inputs.values()}  # A signature has other names for them.
        return tuple(
            TensorChoice(
                name,
                roles.get(name, "layer" if f"{name}/" in nodes else "activation"),
                f"{name}/" if f"{name}/" in nodes and name not in roles else shown.get(tensor.op, [None])[0],
                static_shape(tensor),
            )
            for name, tensor in self.tensors.items()
            if tensor.dtype.is_floating and (name in roles or name in nodes or f"{name}/" in nodes)
        )

    @property
    def graph(self) -> Graph:
        return self._picture[0]

    @cached_property
    def _floats(self) -> list[Any]:
        """The first result of each op that follows an input. Tensors inside a TF1 loop cannot be fetched."""
        fetchable = (op for op in self._forward if op in self._of_inputs and op.graph.is_fetchable(op))
        ops = (op for op in fetchable if not op.type.startswith(("TensorArray", "Switch", "NextIteration")))
        return [op.outputs[0] for op in ops if op.outputs[0].dtype.is_floating]

    def _users(self, tensor: Any) -> set[Any]:
        """The ops where a weight first meets the inputs."""

        def consumers(tensors: Iterable[tf.Tensor]) -> list[tf.Operation]:
            return [op for tensor in tensors for op in tensor.consumers() if op not in self._aside]

        def further(op: tf.Operation) -> list[tf.Operation]:
            return [] if op in self._of_inputs and op.type != "Switch" else consumers(op.outputs)

        return self._of_inputs.intersection(reach(consumers([tensor]), further))

    def _differentiated(self, ops: set[Any]) -> Any | None:
        """The backward pass starts from ones, and its first op is named after the loss's."""
        for op in self._ops:
            if op in ops and (seed := _SEED.fullmatch(op.name)):
                for first in op.outputs[0].consumers():
                    name = first.name.removeprefix(seed[1]).partition("_grad/")[0]
                    if name in self.model.nodes and first.name != name:
                        return self.model.graph.get_operation_by_name(name).outputs[0]
        return None

    @cached_property
    def _picture(self) -> tuple[Graph, dict[Any, list[str]]]:
        """The graph, and for each op the nodes that stand for it. An op holds the variables that it reads."""
        ends = [*self.outputs.values(), *self.losses]
        wanted = executed(ends, self.inputs.values()) | {tensor.op for tensor in self.inputs.values()}
        named = {
            tensor.op
            for tensor in (*self.inputs.values(), *ends)
            if not tensor.op.name.startswith("Identity")
        }
        ops = [
            op
            for op in self._forward
            if op in wanted and (op in named or op.type not in PLUMBING_AND_LOOP_ENTRIES)
        ]
        held: dict[Any, list[str]] = {op: [] for op in ops}
        nodes: dict[str, Node] = {}
        for variable, weight in self.variables:
            users = [op for op in self._users(weight.op.outputs[0]) if op in held]
            if users:
                held[min(users, key=lambda op: op.name)].append(variable.name)
            else:
                _add_node(nodes, variable.name, "Variable", (variable.name,), variable.shape)
        shown: dict[Any, list[str]] = {op: [op.name] for op in ops}
        edges: dict[tuple[str, str], None] = {}
        for op in self._forward:
            before = list(dict.fromkeys(name for tensor in op.inputs for name in shown.get(tensor.op, ())))
            if op in held:
                _add_node(nodes, op.name, op.type, tuple(held[op]), static_shape(op.outputs[0]))
                edges.update({(name, op.name): None for name in before})
            elif before:
                shown[op] = before
        return Graph(tuple(nodes.values()), tuple(edges)), shown


def _add_node(nodes: dict[str, Node], name: str, kind: str, variables: tuple[str, ...], shape: Any) -> None:
    *scopes, label = name.split("/")
    parent = None
    for scope in scopes:
        path = f"{parent or ''}{scope}/"  # The slash keeps a scope apart from an op of its name.
        nodes.setdefault(path, Node(path, scope, "Scope", parent))
        parent = path
    nodes[name] = Node(name, label, kind, parent, variables, None if shape is None else format_shape(shape))
