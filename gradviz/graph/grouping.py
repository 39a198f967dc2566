"""Folds a crowded scope into groups, for display only: the nodes keep their ids and labels."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from gradviz.core.graph import Graph, Node
from gradviz.core.variables import unique_name
from gradviz.graph.layering import ranks

MOST_CHILDREN = 50
GROUP_KIND = "Group"
_RUN_LENGTH = 20


def group_large_scopes(graph: Graph, limit: int = MOST_CHILDREN) -> Graph:
    """Add scopes of kind `GROUP_KIND` until none has over `limit` children."""
    nodes = {node.id: node for node in graph.nodes}
    children: dict[str | None, list[str]] = defaultdict(list)
    for node in graph.nodes:
        children[node.parent].append(node.id)
    # Each with the edges that may join its children.
    crowded = [(scope, list(graph.edges)) for scope, members in children.items() if len(members) > limit]
    if not crowded:
        return graph
    while crowded:
        scope, candidates = crowded.pop()
        members = [nodes[member] for member in children[scope]]
        edges = _edges_among(members, nodes, candidates)
        groups = _by_prefix(members, edges, limit) or _by_flow(members, edges, limit)
        leaving = defaultdict(list)
        for source, target in edges:
            leaving[members[source].id].append((members[source].id, members[target].id))
        for label, group in groups:
            if len(group) == 1:
                continue
            name = unique_name(label if scope is None else f"{scope}/{label}", nodes)
            nodes[name] = Node(name, label, GROUP_KIND, scope)
            nodes.update({member.id: replace(member, parent=name) for member in group})
            children[name] = [member.id for member in group]
            if len(group) > limit:
                crowded.append((name, [edge for member in group for edge in leaving[member.id]]))
    return Graph(tuple(nodes.values()), graph.edges)


def _edges_among(
    members: list[Node], nodes: dict[str, Node], edges: list[tuple[str, str]]
) -> list[tuple[int, int]]:
    index = {member.id: number for number, member in enumerate(members)}

    def holder(name: str | None) -> int | None:
        while name in nodes and name not in index:
            name = nodes[name].parent
        return None if name is None else index.get(name)

    lifted = [(holder(source), holder(target)) for source, target in edges]
    return [(a, b) for a, b in lifted if a is not None and b is not None and a != b]


def _by_prefix(members: list[Node], edges: list[tuple[int, int]], limit: int) -> list[tuple[str, list[Node]]]:
    """Group by the fewest leading words that split the scope well, as `conv2` in `conv2_block1_add`."""
    words = [re.findall(r"[^_.\-/]*[_.\-/]?", member.label)[:-1] for member in members]
    for count in range(1, max(map(len, words))):
        prefixes = ["".join(parts[:count]).rstrip("_.-/") for parts in words]
        if len(set(prefixes)) > limit:
            break
        # A stray layer may interrupt a part, as `avg_pool` does `top`. The part then counts as two.
        runs = [f"{prefix} {at}" for at, (prefix, run) in enumerate(groupby(prefixes)) for _ in run]
        for keys in (prefixes, runs):
            if 1 < len(set(keys)) <= min(limit, len(set(prefixes)) * 1.25) and _keeps_flow(keys, edges):
                groups: dict[str, tuple[str, list[Node]]] = {}
                for key, prefix, member in zip(keys, prefixes, members, strict=True):
                    groups.setdefault(key, (prefix, []))[1].append(member)
                return list(groups.values())
    return []


def _keeps_flow(prefixes: list[str], edges: list[tuple[int, int]]) -> bool:
    """False for prefixes like `dense` and `dropout`, which name kinds of layer and not parts of a model."""
    index = {prefix: number for number, prefix in enumerate(dict.fromkeys(prefixes))}
    between = [(index[prefixes[a]], index[prefixes[b]]) for a, b in edges if prefixes[a] != prefixes[b]]
    rank = ranks(len(index), between)
    return all(rank[source] < rank[target] for source, target in between)


def _by_flow(members: list[Node], edges: list[tuple[int, int]], limit: int) -> list[tuple[str, list[Node]]]:
    rank = ranks(len(members), edges)
    ordered = [members[index] for index in sorted(range(len(members)), key=rank.__getitem__)]
    length = max(min(_RUN_LENGTH, limit), math.ceil(len(members) / limit))
    runs = [ordered[start : start + length] for start in range(0, len(ordered), length)]
    return [(f"{run[0].label} … {run[-1].label}", run) for run in runs]
