"""The graph as it is drawn: which scopes are open, where the boxes stand, and what a finding cuts off."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.graph.layout import GROUP_KIND, Box, GraphLayout, group_large_scopes, initial_scopes, layout
from gradviz.ui.state.edge_shapes import give_room_to_edges, leaving_shapes, room_for
from gradviz.ui.state.folding import fold
from gradviz.ui.state.wiring import Edge, Wiring


@dataclass(frozen=True)
class Picture:
    source: Graph
    shown: Graph  # With large scopes grouped.
    wiring: Wiring
    shapes: dict[str, str]  # Of what leaves each node.
    open_scopes: frozenset[str]
    layout: GraphLayout
    marked: str | None  # The box that holds the finding's node.
    cut_edges: frozenset[Edge]
    aspect: float  # That it was folded for.


def compose(
    graph: Graph,
    before: Picture | None,
    open_scopes: frozenset[str] | None,
    finding: Finding | None,
    reveal: bool,
    aspect: float = 4.0,
) -> Picture:
    """Lay a graph out. It takes a while on a large one, so call it off the window's thread."""
    if before and before.source is graph:
        shown, wiring, shapes = before.shown, before.wiring, before.shapes
    else:
        before, shown = None, group_large_scopes(graph)
        wiring = Wiring(shown)
        shapes = leaving_shapes(shown, wiring)
    opened = frozenset(initial_scopes(_without_details(shown))) if open_scopes is None else open_scopes
    chain = wiring.with_ancestors(wiring.blamed(finding)) if finding else []
    if reveal:
        opened |= frozenset(chain[1:])

    def measure(node: Node) -> tuple[float, float]:
        width = min(max(112.0, 8.0 * len(node.label) + 34, 6.0 * len(node.kind) + 72), 270.0)
        return width + room_for(shapes.get(node.id, "")), 44.0

    if before and (before.open_scopes, before.aspect) == (opened, aspect):
        placed = before.layout
    else:
        placed = give_room_to_edges(fold(layout(shown, opened, measure=measure), aspect), shapes)
    visible = {box.node.id for box in placed.boxes}
    marked = next((ancestor for ancestor in chain if ancestor in visible), None)
    cut = wiring.cut_by(finding) if finding else frozenset()
    return Picture(graph, shown, wiring, shapes, opened, placed, marked, cut, aspect)


def _without_details(graph: Graph) -> Graph:
    """Leave out the layers' ops, and the groups that hold nothing else."""
    nodes = [node for node in graph.nodes if not node.is_detail]
    while True:
        parents = {node.parent for node in nodes}
        kept = [node for node in nodes if node.kind != GROUP_KIND or node.id in parents]
        if len(kept) == len(nodes):
            return Graph(tuple(kept))
        nodes = kept


def first_box(placed: GraphLayout) -> Box:
    """Where to start reading: the first closed box with no edge into it, nearest the top left corner."""
    fed = {route.target for route in placed.routes}
    return min(placed.boxes, key=lambda box: (box.is_open, box.node.id in fed, box.x + box.y))


def neighbour(placed: GraphLayout, start: Box, across: float, down: float) -> Box:
    """Return the nearest box in a direction, or `start` if there is none. Sideways, edges lead."""
    ends = [(route.source, route.target)[:: 1 if across > 0 else -1] for route in placed.routes]
    joined = {far for near, far in ends if across and near == start.node.id != far}

    def distance(box: Box) -> float:
        x, y = box.x - start.x, box.y - start.y
        ahead = x * across + y * down
        return ahead + 3 * abs(x * down - y * across) if ahead > 1 else float("inf")

    return min([box for box in placed.boxes if box.node.id in joined] or (start, *placed.boxes), key=distance)
