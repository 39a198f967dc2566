"""Arranges the children of one scope in layers, and routes the links between them.

Coordinates are (along the flow, across it). Boxes lie in layers and links turn only in the gaps
between layers, so no link runs through a box.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from fast_sugiyama import from_edges

Point = tuple[float, float]

LAYER_GAP = 30.0
BOX_GAP = 18.0
# Swapping neighbours removes a few more crossings, but takes seconds on a large scope.
_MOST_LINKS_TO_TRANSPOSE = 400
_SWEEPS = 3


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    # How far from the box's middle, across the flow, the link leaves and arrives.
    source_offset: float = 0.0
    target_offset: float = 0.0


@dataclass(frozen=True)
class Arrangement:
    centres: list[Point]
    routes: list[list[Point]]  # One for each link.
    size: Point


@dataclass
class _Vertex:
    """A box, or the room that a link needs in a layer which it passes."""

    rank: int
    size: Point = (0.0, 0.0)
    across: float = 0.0
    # Neighbours in the layers on either side, each with the shift that makes its link straight.
    before: list[tuple[int, float]] = field(default_factory=list)
    after: list[tuple[int, float]] = field(default_factory=list)


def ranks(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Give each of `count` nodes a layer. Only the edges that close a cycle point backwards."""
    successors: list[list[int]] = [[] for _ in range(count)]
    for source, target in edges:
        successors[source].append(target)
    order = flow_order(successors)
    place = {node: index for index, node in enumerate(order)}
    forward = [[other for other in successors[node] if place[other] > place[node]] for node in range(count)]
    rank = [0] * count
    for node in order:
        for other in forward[node]:
            rank[other] = max(rank[other], rank[node] + 1)
    # An input or a constant belongs beside its first user, not in the first layer.
    for node in range(count):
        if rank[node] == 0 and forward[node]:
            rank[node] = min(rank[other] for other in forward[node]) - 1
    return rank


def flow_order(successors: Sequence[Sequence[int]]) -> list[int]:
    """A topological order, as far as cycles allow: the reverse of a depth-first search's exits."""
    fed = {other for others in successors for other in others}
    nodes = range(len(successors))
    roots = [node for node in reversed(nodes) if node not in fed] + [node for node in nodes if node in fed]
    seen: set[int] = set()
    exits: list[int] = []
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(successors[root]))]
        while stack:
            following = next((other for other in stack[-1][1] if other not in seen), None)
            if following is None:
                exits.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(successors[following])))
    return exits[::-1]


def arrange(
    sizes: Sequence[Point], links: Sequence[Link], entries: Sequence[int] = (), exits: Sequence[int] = ()
) -> Arrangement:
    """Place boxes of `sizes`. `entries` and `exits` are points that lie before and after all the rest."""
    if not sizes:
        return Arrangement([], [], (0.0, 0.0))
    rank = _box_ranks(len(sizes), links, entries, exits)
    vertices = [_Vertex(layer, size) for layer, size in zip(rank, sizes, strict=True)]
    paths = [_add_path(vertices, link) for link in links]
    layers = _ordered_layers(vertices)
    _spread(vertices, layers)

    low = min(vertex.across - vertex.size[1] / 2 for vertex in vertices)
    for vertex in vertices:
        vertex.across -= low
    bands = _bands(vertices, layers)
    centres = [(fmean(bands[vertex.rank]), vertex.across) for vertex in vertices[: len(sizes)]]
    routes = [_route(vertices, bands, link, path) for link, path in zip(links, paths, strict=True)]
    breadth = max(vertex.across + vertex.size[1] / 2 for vertex in vertices)
    return Arrangement(centres, routes, (bands[max(bands)][1], breadth))


def _box_ranks(count: int, links: Sequence[Link], entries: Sequence[int], exits: Sequence[int]) -> list[int]:
    ports = {*entries, *exits}
    inner = [(link.source, link.target) for link in links if not {link.source, link.target} & ports]
    rank = ranks(count, inner)
    linked = {end for link in links for end in (link.source, link.target)}
    loose = [node for node in range(count) if node not in linked]
    # Unlinked boxes fill a grid; in one layer they would make a strip too long to read.
    columns = max(max(rank) + 1, math.isqrt(len(loose)))
    for index, node in enumerate(loose):
        rank[node] = index % columns
    last = max(rank) + 1
    for node in ports:
        rank[node] = -1 if node in entries else last
    return rank


def _add_path(vertices: list[_Vertex], link: Link) -> list[int]:
    """Reserve room for a link in every layer that it passes, and return the vertices it visits."""
    first, last = vertices[link.source].rank, vertices[link.target].rank
    # A link that closes a cycle leaves forwards like any other, turns, and passes both its ends.
    passed = range(first + 1, last) if first < last else range(first + 1, last - 2, -1)
    path = [link.source, *range(len(vertices), len(vertices) + len(passed)), link.target]
    vertices.extend(_Vertex(rank) for rank in passed)
    offsets = [link.source_offset, *[0.0] * len(passed), link.target_offset]
    for pair in pairwise(zip(path, offsets, strict=True)):
        (early, early_offset), (late, late_offset) = sorted(pair, key=lambda end: vertices[end[0]].rank)
        vertices[early].after.append((late, late_offset - early_offset))
        vertices[late].before.append((early, early_offset - late_offset))
    return path


def _ordered_layers(vertices: list[_Vertex]) -> list[list[int]]:
    """Each layer's vertices, in the order that fast-sugiyama finds to cross the fewest links."""
    edges = sorted({(index, other) for index, vertex in enumerate(vertices) for other, _ in vertex.after})
    keys = {index: (len(vertices) + index, 0.0) for index in range(len(vertices))}
    if edges:
        transpose = len(edges) <= _MOST_LINKS_TO_TRANSPOSE
        for positions, *_ in from_edges(edges, transpose=transpose, check_layout=False):
            component = min(int(index) for index, _ in positions)
            keys.update({int(index): (component, float(x)) for index, (x, _) in positions})
    layers: dict[int, list[int]] = defaultdict(list)
    for index in sorted(range(len(vertices)), key=keys.__getitem__):
        layers[vertices[index].rank].append(index)
    return [layers[rank] for rank in sorted(layers)]


def _spread(vertices: list[_Vertex], layers: list[list[int]]) -> None:
    """Move vertices across the flow, towards their neighbours. fast-sugiyama knows no sizes."""
    sweeps = [(layers, True), *[(layers[::-1], False), (layers, True)] * _SWEEPS]
    for sweep, forwards in sweeps:
        for layer in sweep:
            row = [vertices[index] for index in layer]
            wishes = []
            for vertex in row:
                pulls = [vertices[i].across + by for i, by in (vertex.before if forwards else vertex.after)]
                wishes.append(fmean(pulls) if pulls else vertex.across)
            _place_row(row, wishes)


def _place_row(row: list[_Vertex], wishes: list[float]) -> None:
    """Put a row as near to its wishes as order and sizes allow, by pooling neighbours that collide."""
    packed = [0.0]
    for left, right in pairwise(row):
        packed.append(packed[-1] + (left.size[1] + right.size[1]) / 2 + BOX_GAP)
    pools: list[tuple[float, int]] = []
    for wish, least in zip(wishes, packed, strict=True):
        shift, count = wish - least, 1
        while pools and pools[-1][0] > shift:
            other, others = pools.pop()
            shift, count = (shift * count + other * others) / (count + others), count + others
        pools.append((shift, count))
    shifts = [shift for shift, count in pools for _ in range(count)]
    for vertex, shift, least in zip(row, shifts, packed, strict=True):
        vertex.across = shift + least


def _bands(vertices: list[_Vertex], layers: list[list[int]]) -> dict[int, Point]:
    """Where each layer begins and ends along the flow."""
    bands, start = {}, 0.0
    for layer in layers:
        depth = max(vertices[index].size[0] for index in layer)
        bands[vertices[layer[0]].rank] = (start, start + depth)
        start += depth + LAYER_GAP
    return bands


def _route(vertices: list[_Vertex], bands: dict[int, Point], link: Link, path: list[int]) -> list[Point]:
    source, target = vertices[link.source], vertices[link.target]
    leave, arrive = source.across + link.source_offset, target.across + link.target_offset
    points = [(fmean(bands[source.rank]) + source.size[0] / 2, leave), (bands[source.rank][1], leave)]
    for step in range(1, len(path) - 1):
        previous, vertex, following = (vertices[index] for index in path[step - 1 : step + 2])
        start, stop = bands[vertex.rank]
        if previous.rank == following.rank:
            turn = start - LAYER_GAP / 2 if previous.rank < vertex.rank else stop + LAYER_GAP / 2
            points += [(turn, points[-1][1]), (turn, arrive if following is target else following.across)]
        else:
            through = [(start, vertex.across), (stop, vertex.across)]
            points += through if previous.rank < vertex.rank else through[::-1]
    points += [(bands[target.rank][0], arrive), (fmean(bands[target.rank]) - target.size[0] / 2, arrive)]
    return points
