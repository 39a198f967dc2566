"""The graph as it is drawn: which scopes are open, where the boxes stand, and what a finding cuts off."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.report.layout import Box, Layout, group_large_scopes, initial_scopes, layout
from gradviz.ui.state.folding import fold

Edge = tuple[str, str]


@dataclass(frozen=True)
class Picture:
    source: Graph
    shown: Graph  # With large scopes grouped.
    open_scopes: frozenset[str]
    layout: Layout
    marked: str | None  # The box that holds the finding's node.
    cut_edges: frozenset[Edge]


def compose(
    graph: Graph,
    before: Picture | None,
    open_scopes: frozenset[str] | None,
    finding: Finding | None,
    reveal: bool,
) -> Picture:
    """Lay a graph out. It takes a while on a large one, so call it off the window's thread."""
    shown = before.shown if before and before.source is graph else group_large_scopes(graph)
    opened = frozenset(initial_scopes(shown)) if open_scopes is None else open_scopes
    chain = with_ancestors(shown, finding.node) if finding and finding.node else []
    if reveal:
        opened |= frozenset(chain[1:])
    reusable = before and before.shown is shown and before.open_scopes == opened
    placed = before.layout if before and reusable else fold(layout(shown, opened, measure=_measure))
    visible = {box.node.id for box in placed.boxes}
    marked = next((one for one in chain if one in visible), None)
    cut = cut_edges(shown, finding) if finding and finding.kind == "no_gradient" and chain else frozenset()
    return Picture(graph, shown, opened, placed, marked, cut)


def cut_edges(graph: Graph, finding: Finding) -> frozenset[Edge]:
    """The edges that the gradient never crosses: those from the finding's variables to its node."""
    before = _reached([finding.node or ""], ((target, source) for source, target in graph.edges))
    names = set(finding.variables)
    holders = [node.id for node in graph.nodes if not names.isdisjoint(node.variables)]
    between = before & _reached(holders, graph.edges) or before
    return frozenset(edge for edge in graph.edges if edge[0] in between and edge[1] in between)


def first_box(placed: Layout) -> Box:
    """Where to start reading: the first closed box with no edge into it, nearest the top left corner."""
    fed = {route.target for route in placed.routes}
    return min(placed.boxes, key=lambda box: (box.is_open, box.node.id in fed, box.x + box.y))


def neighbour(placed: Layout, start: Box, across: float, down: float) -> Box:
    """Return the nearest box in a direction, or `start` if there is none. Sideways, edges lead."""
    ends = [(route.source, route.target)[:: 1 if across > 0 else -1] for route in placed.routes]
    joined = {far for near, far in ends if across and near == start.node.id != far}

    def distance(box: Box) -> float:
        x, y = box.x - start.x, box.y - start.y
        ahead = x * across + y * down
        return ahead + 3 * abs(x * down - y * across) if ahead > 1 else float("inf")

    return min([box for box in placed.boxes if box.node.id in joined] or (start, *placed.boxes), key=distance)


def _measure(node: Node) -> tuple[float, float]:
    return min(max(112.0, 7.0 * len(node.label) + 42, 6.0 * len(node.kind) + 72), 250.0), 44.0


def with_ancestors(graph: Graph, node: str) -> list[str]:
    parents = {one.id: one.parent for one in graph.nodes}
    chain: list[str] = []
    current: str | None = node
    while current in parents and current not in chain:
        chain.append(current)
        current = parents[current]
    return chain


def _reached(starts: Iterable[str], edges: Iterable[Edge]) -> set[str]:
    following = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        new = set(following[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return reached
