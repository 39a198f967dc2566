"""The edges inside Keras's attention layers, for a graph of layers that has no trace to show them."""

from __future__ import annotations

from gradviz.core.graph import Graph

_KINDS = ("MultiHeadAttention", "GroupedQueryAttention")
_PROJECTIONS = ("query", "key", "value")
_OUTPUT = "attention_output"


def wire_attention(graph: Graph) -> Graph:
    edges = list(graph.edges)
    for layer in (node.id for node in graph.nodes if node.kind in _KINDS):
        parts = [node for node in graph.nodes if node.parent == layer]
        by_role = {
            node.kind if node.kind in ("Softmax", "Dropout") else node.label: node.id for node in parts
        }
        if not by_role.keys() >= {*_PROJECTIONS, _OUTPUT, "Softmax", "Dropout"}:
            continue
        query, key, value = (by_role[role] for role in _PROJECTIONS)
        softmax, dropout, output = by_role["Softmax"], by_role["Dropout"], by_role[_OUTPUT]
        edges = [(output if source == layer else source, target) for source, target in edges]
        # Of several inputs, the graph does not say which is the query: those end at the layer's frame.
        if len(inputs := [source for source, target in edges if target == layer]) == 1:
            edges.remove((inputs[0], layer))
            edges += [(inputs[0], projection) for projection in (query, key, value)]
        edges += [(query, softmax), (key, softmax), (softmax, dropout), (dropout, output), (value, output)]
    return Graph(graph.nodes, tuple(edges))
