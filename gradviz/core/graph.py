"""A model's graph: layers or ops, nested in scopes."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Node:
    id: str
    label: str
    kind: str  # The layer's class or the op's type.
    parent: str | None = None  # A node that is some node's parent is a scope.
    variables: tuple[str, ...] = ()  # Those it holds itself, not its children's.
    shape: str | None = None  # Of its output, for display.
    is_detail: bool = False  # An op inside a layer. It shows only once the user opens that layer.


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...] = ()
    edges: tuple[tuple[str, str], ...] = ()  # Node ids, along the data's flow. They may cross scopes.

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Graph:
        nodes = tuple(
            Node(
                node["id"],
                node["label"],
                node["kind"],
                node["parent"],
                tuple(node["variables"]),
                node["shape"],
                node.get("is_detail", False),
            )
            for node in data["nodes"]
        )
        return cls(nodes, tuple((source, target) for source, target in data["edges"]))
