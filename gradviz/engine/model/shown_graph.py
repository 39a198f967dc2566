"""A trace as a graph to look at: the forward ops by name scope, without their plumbing."""

from __future__ import annotations

from collections.abc import Sequence

from gradviz.core.formatting import format_shape
from gradviz.core.graph import Graph, Node
from gradviz.core.variables import Variable
from gradviz.engine.ops.graph import Key, Op, OpGraph
from gradviz.engine.ops.op_types import ASSIGNMENTS, PLACEHOLDERS, PLUMBING

_INPUTS = PLACEHOLDERS | {"IteratorGetNext"}
_MOST_OPS = 50_000


def shown_graph(
    trace: OpGraph, sources: dict[Key, Variable], targets: Sequence[Key]
) -> tuple[Graph, dict[Op, str]]:
    """Return the graph, and the node of each op that it shows."""

    def forward(op: Op) -> bool:
        return not op.is_backward and op.type not in ASSIGNMENTS and (bool(op.outputs) or op.type in _INPUTS)

    inputs = [key for op in trace.ops if op.type in _INPUTS for key in op.outputs]
    from_sources = trace.reach(sources, forward)
    to_targets = trace.reach(targets, forward, forward=False)
    # A source that never reaches a target still shows where it does lead.
    strays = trace.reach([key for key in sources if key not in to_targets], forward)
    shown = (to_targets & (from_sources | trace.reach(inputs, forward))) | strays

    builder = _NodeList()
    feeders: dict[Key, list[str]] = {}  # The nodes that a tensor comes from, past any plumbing.
    for key, variable in sources.items():
        kind = "Tensor" if variable.is_tensor else "Variable"
        feeders[key] = [builder.add(variable.name, kind, format_shape(variable.shape), (variable.name,))]
    nodes: dict[Op, str] = {}
    for op in trace.ops:
        if (
            not forward(op)
            or len(nodes) >= _MOST_OPS
            or not any(key in shown and key not in sources for key in op.outputs)
        ):
            continue
        before = list(dict.fromkeys(node for key in op.inputs for node in feeders.get(key, ())))
        if op.type not in PLUMBING:
            shape = op.results[0].shape if op.results and op.results[0] is not None else None
            text = None if shape is None or shape.rank is None else format_shape(shape.as_list())
            nodes[op] = builder.add(op.name, op.type, text)
            builder.edges += [(node, nodes[op]) for node in before]
            before = [nodes[op]]
        for key in op.outputs:
            feeders[key] = [*feeders.get(key, ()), *before]
    return builder.graph(), nodes


class _NodeList:
    def __init__(self) -> None:
        self.edges: list[tuple[str, str]] = []
        self._nodes: dict[str, Node] = {}
        self._counts: dict[str, int] = {}

    def add(self, name: str, kind: str, shape: str | None, variables: tuple[str, ...] = ()) -> str:
        *scopes, label = [part for part in name.split("/") if part] or [kind]
        parent = None
        for scope in scopes:
            path = f"{parent or ''}{scope}/"  # The slash keeps a scope apart from an op of its name.
            self._nodes.setdefault(path, Node(path, scope, "Scope", parent))
            parent = path
        path = f"{parent or ''}{label}"
        self._counts[path] = self._counts.get(path, 0) + 1
        path = path if self._counts[path] == 1 else f"{path}#{self._counts[path]}"
        self._nodes[path] = Node(path, label, kind, parent, variables, shape)
        return path

    def graph(self) -> Graph:
        return Graph(tuple(self._nodes.values()), tuple(self.edges))
