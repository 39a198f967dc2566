"""The shape of what leaves each box, and the room for it above the box's edges."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from gradviz.core.graph import Graph
from gradviz.graph.layering import LAYER_GAP, Point
from gradviz.graph.layout import GraphLayout
from gradviz.ui.state.wiring import Wiring

SHAPE_PIXELS = 10
_CHARACTER_WIDTH = 6.6
_LONGEST = 26


def leaving_shapes(graph: Graph, wiring: Wiring) -> dict[str, str]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for source, target in graph.edges:
        around, shape = set(wiring.with_ancestors(target)), None
        for name in wiring.with_ancestors(source):
            if name in around:
                break
            if shape := wiring.nodes[name].shape or shape:
                found[name][shape] = None
    texts = {name: ", ".join(shapes) for name, shapes in found.items()}
    return {
        name: text if len(text) <= _LONGEST else f"{text.partition(', ')[0]}, …" if ", " in text else text
        for name, text in texts.items()
    }


def room_for(shape: str) -> float:
    """How much longer than usual an edge must be."""
    return max(0.0, _CHARACTER_WIDTH * len(shape) + 12 - LAYER_GAP)


def give_room_to_edges(placed: GraphLayout, shapes: dict[str, str]) -> GraphLayout:
    """The closed boxes were laid out wider by `room_for` their shapes. Make that part of their edges."""
    closed = {box.node.id: box for box in placed.boxes if not box.is_open}
    rooms = {name: room_for(shapes.get(name, "")) for name in closed}

    def moved(point: Point, name: str) -> Point:
        at_right = name in closed and abs(point[0] - closed[name].x - closed[name].width) < 0.1
        return (point[0] - rooms[name], point[1]) if at_right else point

    return replace(
        placed,
        boxes=tuple(replace(box, width=box.width - rooms.get(box.node.id, 0)) for box in placed.boxes),
        routes=tuple(
            replace(
                route,
                points=(
                    moved(route.points[0], route.source),
                    *route.points[1:-1],
                    moved(route.points[-1], route.target),
                ),
            )
            for route in placed.routes
        ),
    )
