"""Lays a graph out as nested boxes and routed edges, for the window and for reports.

    shown = group_large_scopes(graph)
    layout(shown, initial_scopes(shown))

All coordinates are absolute, in pixels, with y growing downwards.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from gradviz.core.graph import Graph, Node
from gradviz.graph.grouping import GROUP_KIND, group_large_scopes
from gradviz.graph.layering import Arrangement, Link, Point, arrange

__all__ = [
    "GROUP_KIND",
    "HEADER",
    "Box",
    "Direction",
    "GraphLayout",
    "Route",
    "group_large_scopes",
    "initial_scopes",
    "label_size",
    "layout",
]

Direction = Literal["right", "down"]
Edge = tuple[str, str]

HEADER = 24.0  # The strip at the top of an open scope that holds its label.
_PADDING = 12.0


@dataclass(frozen=True)
class Box:
    node: Node
    x: float
    y: float
    width: float
    height: float
    depth: int
    is_scope: bool
    is_open: bool
    variables: tuple[str, ...]  # Its own and all its descendants'.


@dataclass(frozen=True)
class Route:
    source: str  # The visible nodes that it joins.
    target: str
    points: tuple[Point, ...]
    edges: tuple[Edge, ...]  # The graph's edges that it stands for.


@dataclass(frozen=True)
class GraphLayout:
    boxes: tuple[Box, ...]  # A scope comes before its children: paint in this order, then the routes.
    routes: tuple[Route, ...]
    width: float
    height: float


def label_size(node: Node) -> Point:
    """Room for two lines of 12 px text. Longer labels are the painter's to shorten."""
    return min(max(96.0, 7.2 * max(len(node.label), len(node.kind)) + 32), 260.0), 42.0


def layout(
    graph: Graph,
    open_scopes: Collection[str] = (),
    direction: Direction = "right",
    measure: Callable[[Node], Point] = label_size,
) -> GraphLayout:
    """Lay out what `open_scopes` leave visible. `measure` gives a closed box's width and height."""
    return _Nesting(graph, open_scopes, direction, measure).result()


def initial_scopes(graph: Graph, most_boxes: int = 24) -> set[str]:
    """The scopes to open at first: whole levels, from the top, while the picture stays small."""
    children = _children(graph)
    opened: set[str] = set()
    level = children[None]
    shown = len(level)
    while scopes := [node for node in level if children[node.id]]:
        lone = len(level) == 1
        level = [child for scope in scopes for child in children[scope.id]]
        shown += len(level) - len(scopes)
        if shown > most_boxes and not lone:
            break
        opened.update(scope.id for scope in scopes)
    return opened


def _children(graph: Graph) -> dict[str | None, list[Node]]:
    known = {node.id for node in graph.nodes}
    children: dict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        children[node.parent if node.parent in known else None].append(node)
    return children


# One end of a link inside a scope: a child, or a port on the scope's border that leads to a visible node.
_End = tuple[Literal["child", "entry", "exit"], str]
# A link's ends, and the visible nodes behind them, which decide the ports of open children.
_Leg = tuple[_End, _End, str, str]


@dataclass(frozen=True)
class _Scope:
    """An arranged scope, in (along, across) coordinates from its own corner."""

    inside: Arrangement
    ends: dict[_End, int]
    sizes: list[Point]
    margin: Point
    size: Point


class _Nesting:
    """Arranges each open scope by itself, innermost first. An edge has one leg in each scope it passes."""

    def __init__(
        self,
        graph: Graph,
        open_scopes: Collection[str],
        direction: Direction,
        measure: Callable[[Node], Point],
    ) -> None:
        self._children = _children(graph)
        self._direction = direction
        self._measure = measure
        self._open = {scope for scope in open_scopes if self._children[scope]}
        # For every node, the visible boxes that hold it, from the outermost.
        self._chains: dict[str, tuple[str, ...]] = {}
        self._variables: dict[str, list[str]] = defaultdict(list)
        self._trace_chains()
        self._edges: dict[Edge, list[Edge]] = defaultdict(list)
        for source, target in dict.fromkeys(graph.edges):
            if source in self._chains and target in self._chains and self._is_drawn(source, target):
                self._edges[self._chains[source][-1], self._chains[target][-1]].append((source, target))
        self._legs: dict[str | None, dict[_Leg, int]] = defaultdict(dict)
        self._journeys = {edge: self._journey(*edge) for edge in self._edges}
        self._scopes: dict[str | None, _Scope] = {}
        self._corners: dict[str | None, Point] = {}

    def result(self) -> GraphLayout:
        self._arrange(None)
        boxes = tuple(self._boxes(None, (0.0, 0.0), 0))
        routes = tuple(
            Route(*edge, self._points(journey), tuple(self._edges[edge]))
            for edge, journey in self._journeys.items()
        )
        return GraphLayout(boxes, routes, *self._turn(self._scopes[None].size))

    def _turn(self, point: Point) -> Point:
        """Convert between (x, y) and (along, across), either way."""
        return point if self._direction == "right" else (point[1], point[0])

    def _trace_chains(self) -> None:
        queue: deque[tuple[Node, tuple[str, ...]]] = deque((node, ()) for node in self._children[None])
        while queue:
            node, outer = queue.popleft()
            chain = (*outer, node.id) if not outer or outer[-1] in self._open else outer
            self._chains[node.id] = chain
            for holder in chain:
                self._variables[holder] += node.variables
            queue.extend((child, chain) for child in self._children[node.id])

    def _is_drawn(self, source: str, target: str) -> bool:
        """Not an edge inside a closed scope, nor one between a scope and its own contents."""
        start, stop = self._chains[source], self._chains[target]
        if source == target:
            return start[-1] == source
        return start[-1] not in stop and stop[-1] not in start

    def _journey(self, source: str, target: str) -> list[tuple[str | None, int]]:
        start, stop = self._chains[source], self._chains[target]
        split = next((i for i, (a, b) in enumerate(zip(start, stop, strict=False)) if a != b), len(start) - 1)
        legs: list[tuple[str | None, _Leg]] = []
        for depth in range(len(start) - 1, split, -1):
            legs.append((start[depth - 1], (("child", start[depth]), ("exit", source), source, source)))
        shared = start[split - 1] if split else None
        legs.append((shared, (("child", start[split]), ("child", stop[split]), source, target)))
        for depth in range(split + 1, len(stop)):
            legs.append((stop[depth - 1], (("entry", target), ("child", stop[depth]), target, target)))
        return [(scope, self._legs[scope].setdefault(leg, len(self._legs[scope]))) for scope, leg in legs]

    def _arrange(self, scope: str | None, least: Point = (0.0, 0.0)) -> _Scope:
        ends: dict[_End, int] = {}
        sizes = []
        for child in self._children[scope]:
            ends["child", child.id] = len(ends)
            closed = self._turn(self._measure(child))
            sizes.append(self._arrange(child.id, closed).size if child.id in self._open else closed)
        links = [
            Link(
                ends.setdefault(start, len(ends)),
                ends.setdefault(stop, len(ends)),
                self._port_offset(start, ("exit", source)),
                self._port_offset(stop, ("entry", target)),
            )
            for start, stop, source, target in self._legs[scope]
        ]
        sizes += [(0.0, 0.0)] * (len(ends) - len(sizes))
        entries, exits = ([i for end, i in ends.items() if end[0] == side] for side in ("entry", "exit"))
        inside = arrange(sizes, links, entries, exits)

        header = self._turn((0.0, 0.0 if scope is None else HEADER - _PADDING / 2))
        # The gap after a layer of ports is padding enough.
        lead, tail = 0.0 if entries else _PADDING + header[0], 0.0 if exits else _PADDING
        needed = (lead + inside.size[0] + tail, header[1] + inside.size[1] + 2 * _PADDING)
        size = (max(needed[0], least[0]), max(needed[1], least[1]))
        margin = (lead + (size[0] - needed[0]) / 2, header[1] + _PADDING + (size[1] - needed[1]) / 2)
        self._scopes[scope] = _Scope(inside, ends, sizes, margin, size)
        return self._scopes[scope]

    def _port_offset(self, end: _End, port: _End) -> float:
        inner = self._scopes.get(end[1]) if end[0] == "child" else None
        if inner is None or port not in inner.ends:
            return 0.0
        return inner.margin[1] + inner.inside.centres[inner.ends[port]][1] - inner.size[1] / 2

    def _boxes(self, scope: str | None, corner: Point, depth: int) -> list[Box]:
        arranged = self._scopes[scope]
        along, across = self._corners[scope] = corner[0] + arranged.margin[0], corner[1] + arranged.margin[1]
        boxes = []
        for child, centre, size in zip(
            self._children[scope], arranged.inside.centres, arranged.sizes, strict=False
        ):
            at = (along + centre[0] - size[0] / 2, across + centre[1] - size[1] / 2)
            is_scope, is_open = bool(self._children[child.id]), child.id in self._open
            variables = tuple(dict.fromkeys(self._variables[child.id]))
            boxes.append(Box(child, *self._turn(at), *self._turn(size), depth, is_scope, is_open, variables))
            if is_open:
                boxes += self._boxes(child.id, at, depth + 1)
        return boxes

    def _points(self, journey: list[tuple[str | None, int]]) -> tuple[Point, ...]:
        points: list[Point] = []
        for scope, leg in journey:
            along, across = self._corners[scope]
            for offset in self._scopes[scope].inside.routes[leg]:
                point = self._turn((round(along + offset[0], 2), round(across + offset[1], 2)))
                if len(points) > 1 and any(points[-2][i] == points[-1][i] == point[i] for i in (0, 1)):
                    points[-1] = point
                elif not points or point != points[-1]:
                    points.append(point)
        return tuple(points)
