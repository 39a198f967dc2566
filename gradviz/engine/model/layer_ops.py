"""Puts the ops of a traced Keras model inside the layers that made them, so that a layer can be opened."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import tensorflow as tf

from gradviz.core.formatting import format_shape
from gradviz.core.graph import Graph, Node
from gradviz.core.variables import Variable, unique_name
from gradviz.engine.model.keras_model import named_layers
from gradviz.engine.model.taps import wrapped_calls
from gradviz.engine.ops.autograph import as_written
from gradviz.engine.ops.op_types import PLUMBING_AND_SHAPE_CHECKS
from gradviz.engine.ops.tensors import static_shape
from gradviz.engine.ops.walks import downstream, executed
from gradviz.engine.private.keras_private import functional_calls
from gradviz.engine.private.tf_private import plain_variable

_MOST_OPS = 50_000
Edge = tuple[str, str]


@dataclass(frozen=True)
class Span:
    """One call of a layer. It made the graph's ops from number `start` up to `stop`."""

    layer: str
    graph: Any
    start: int
    stop: int


@as_written
@contextlib.contextmanager
def layer_spans(model: Any) -> Iterator[list[Span]]:
    """Note the calls that are traced meanwhile, inner ones first."""
    spans: list[Span] = []

    def wrap(name: str, call: Any) -> Any:
        @functools.wraps(call)
        def noted_call(*args: Any, **kwargs: Any) -> Any:
            graph = tf.compat.v1.get_default_graph()
            start = graph.version
            result = call(*args, **kwargs)
            spans.append(Span(name, graph, start, graph.version))
            return result

        return noted_call

    with wrapped_calls(model, wrap):
        yield spans


def with_ops(
    layers: Graph,
    model: Any,
    variables: Sequence[tuple[Variable, Any]],
    spans: Sequence[Span],
    inputs: dict[str, Any],
    results: Sequence[Any],
) -> Graph:
    """Add the ops between `inputs`, given by their nodes, and `results`. They wire a subclassed model."""
    graph = next(iter(inputs.values())).graph
    flow = downstream(inputs.values()) & executed(results, ())
    if len(flow) > _MOST_OPS:
        return layers
    ops = graph.get_operations()
    owners: dict[Any, str] = {}
    for span in reversed(spans):
        if span.graph is graph:
            owners.update(dict.fromkeys(ops[span.start : span.stop], span.layer))
    # Between the layers of a functional model, the ops are Keras's own: casts and masks.
    wired = {name for name, layer in [(None, model), *named_layers(model).items()] if functional_calls(layer)}
    builder = _Builder(layers, inputs, _handles(graph, variables))
    for op in ops:
        if op not in flow:
            builder.carry_variables(op)
        elif op.type in PLUMBING_AND_SHAPE_CHECKS or owners.get(op) in wired:
            builder.pass_through(op)
        else:
            builder.add(op, owners.get(op))
    return builder.graph()


def _handles(graph: Any, variables: Sequence[tuple[Variable, Any]]) -> dict[Any, list[str]]:
    """The variable that each of a graph's placeholders stands for."""
    names = {
        id(getattr(plain_variable(weight), "handle", None)): variable.name for variable, weight in variables
    }
    return {inner.op: [names[id(outer)]] for outer, inner in graph.captures if id(outer) in names}


class _Builder:
    def __init__(self, layers: Graph, inputs: dict[str, Any], handles: dict[Any, list[str]]) -> None:
        self._layer_edges = layers.edges
        self._nodes = {node.id: node for node in layers.nodes}
        for name, tensor in inputs.items():
            self._nodes.setdefault(name, Node(name, name, "Input", shape=format_shape(static_shape(tensor))))
        self._holders = {name: node.id for node in layers.nodes for name in node.variables}
        self._carried = handles
        self._feeders: dict[Any, list[str]] = {tensor.op: [name] for name, tensor in inputs.items()}
        self._layer_of = {name: name for name in inputs}
        self._inside: dict[str | None, list[str]] = {}
        self._edges: dict[Edge, None] = {}

    def carry_variables(self, op: Any) -> None:
        if carried := self._gather(self._carried, op):
            self._carried[op] = carried

    def pass_through(self, op: Any) -> None:
        self._feeders[op] = self._gather(self._feeders, op)

    def add(self, op: Any, layer: str | None) -> None:
        label = op.name.rpartition("/")[2]
        name = unique_name(f"{layer or ''}:{label}", self._nodes)
        held = [
            carried
            for carried in self._gather(self._carried, op)
            if layer and self._holders.get(carried) == layer
        ]
        if layer and held:  # The first op that uses a variable takes it over from the layer.
            rest = tuple(variable for variable in self._nodes[layer].variables if variable not in held)
            self._nodes[layer] = replace(self._nodes[layer], variables=rest)
            self._holders.update(dict.fromkeys(held, name))
        shape = static_shape(op.outputs[0]) if len(op.outputs) == 1 else None
        text = None if shape is None else format_shape(shape)
        self._nodes[name] = Node(name, label, op.type, layer, tuple(held), text, is_detail=layer is not None)
        self._edges.update({(source, name): None for source in self._gather(self._feeders, op)})
        self._feeders[op], self._layer_of[name] = [name], layer or name
        self._inside.setdefault(layer, []).append(name)

    def graph(self) -> Graph:
        """Where Keras knows the edges between layers, those count: each leads to and from the ops in it."""
        known, wired = set(self._layer_edges), {name for edge in self._layer_edges for name in edge}
        edges, refined = [], set[tuple[str, ...]]()
        for source, target in self._edges:
            pair = self._layer_of[source], self._layer_of[target]
            if pair[0] == pair[1] or pair in known or not wired.issuperset(pair):
                edges.append((source, target))
                refined.update(product(*map(self._with_outer_layers, pair)))
        edges += [
            (self._inside.get(source, [source])[-1], self._inside.get(target, [target])[0])
            for source, target in self._layer_edges
            if (source, target) not in refined
        ]
        return Graph(self._without_idle_parts(edges), tuple(edges))

    def _with_outer_layers(self, name: str) -> list[str]:
        parent = self._nodes[name].parent
        return [name, *self._with_outer_layers(parent)] if parent else [name]

    def _without_idle_parts(self, edges: list[Edge]) -> tuple[Node, ...]:
        """A layer may hold parts that make no op, as attention does its softmax when a fused op runs."""
        used = {name for edge in edges for name in edge} | {node.parent for node in self._nodes.values()}
        return tuple(
            node
            for node in self._nodes.values()
            if node.id in used or node.variables or node.parent is None or node.parent not in self._inside
        )

    @staticmethod
    def _gather(table: dict[Any, list[str]], op: Any) -> list[str]:
        return list(dict.fromkeys(name for tensor in op.inputs for name in table.get(tensor.op, ())))
