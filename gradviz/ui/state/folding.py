"""Folds a long, thin layout into rows, as a line of text wraps, so that a deep model fits a panel."""

from __future__ import annotations

import math
from bisect import bisect
from dataclasses import replace
from itertools import pairwise

from gradviz.graph.layering import Point
from gradviz.graph.layout import GraphLayout, Route

_LONGEST_ROW_UNFOLDED = 1100.0
_LANE = 7.0  # Between the edges that lead back to the start of the next row.
_MOST_LANES = 4


def fold(layout: GraphLayout, aspect: float = 4.0) -> GraphLayout:
    """`aspect` is the panel's width over its height."""
    cuts = _choose_cuts(layout, aspect)
    return _Rows(layout, cuts).result() if cuts else layout


def _choose_cuts(layout: GraphLayout, aspect: float) -> list[float]:
    rows = round(math.sqrt(layout.width / max(1.0, layout.height) / aspect))
    if rows < 2 or layout.width <= _LONGEST_ROW_UNFOLDED:
        return []
    gaps, cuts, length = _gaps(layout), [], layout.width / rows
    for number in range(1, rows):
        wanted = number * length
        near = [x for x in gaps if abs(x - wanted) < length / 3]
        # Cutting one more edge is as bad as missing the place by an eighth of a row.
        costs = [
            (abs(x - wanted) + crossed * length / 8, x)
            for x in near
            if (crossed := len(_crossings(layout, x))) <= _MOST_LANES
        ]
        if costs:
            cuts.append(min(costs)[1])
    return cuts


def _gaps(layout: GraphLayout) -> list[float]:
    """Places where an upright line meets no box."""
    gaps, reached = [], None
    for left, right in sorted((box.x, box.x + box.width) for box in layout.boxes):
        if reached is not None and left > reached:
            gaps.append((reached + left) / 2)
        reached = right if reached is None else max(reached, right)
    return gaps


def _crossings(layout: GraphLayout, x: float) -> list[float]:
    """The heights at which edges cross an upright line, from the top."""
    legs = (leg for route in layout.routes for leg in pairwise(route.points))
    return sorted(_height_at(start, stop, x) for start, stop in legs if (start[0] < x) != (stop[0] < x))


def _height_at(start: Point, stop: Point, x: float) -> float:
    return start[1] + (stop[1] - start[1]) * (x - start[0]) / (stop[0] - start[0])


class _Rows:
    def __init__(self, layout: GraphLayout, cuts: list[float]) -> None:
        self._layout, self._cuts = layout, cuts
        self._lanes = [_crossings(layout, x) for x in cuts]
        self._margin = _LANE * (max(map(len, self._lanes)) + 1)
        self._starts = [0.0, *cuts]
        self._tops = [0.0]
        for lanes in self._lanes:
            self._tops.append(self._tops[-1] + layout.height + _LANE * len(lanes))

    def result(self) -> GraphLayout:
        boxes = []
        for box in self._layout.boxes:
            x, y = self._moved((box.x, box.y), self._row(box.x))
            boxes.append(replace(box, x=x, y=y))
        longest = max(stop - start for start, stop in pairwise([*self._starts, self._layout.width]))
        routes = tuple(map(self._route, self._layout.routes))
        return GraphLayout(
            tuple(boxes), routes, longest + 2 * self._margin, self._tops[-1] + self._layout.height
        )

    def _row(self, x: float) -> int:
        return bisect(self._cuts, x)

    def _moved(self, point: Point, row: int) -> Point:
        return point[0] - self._starts[row] + self._margin, point[1] + self._tops[row]

    def _route(self, route: Route) -> Route:
        points = [self._moved(route.points[0], self._row(route.points[0][0]))]
        for start, stop in pairwise(route.points):
            first, last = self._row(start[0]), self._row(stop[0])
            detours = [
                point
                for row in range(min(first, last), max(first, last))
                for point in self._detour(row, _height_at(start, stop, self._cuts[row]))
            ]
            points += [*(detours if first < last else reversed(detours)), self._moved(stop, last)]
        return replace(route, points=tuple(points))

    def _detour(self, row: int, height: float) -> list[Point]:
        """From the end of a row, back under it, to the start of the next. Lanes never cross."""
        lanes = self._lanes[row]
        from_top = min(range(len(lanes)), key=lambda lane: abs(lanes[lane] - height))
        from_bottom = len(lanes) - 1 - from_top
        right, above = self._moved((self._cuts[row] + _LANE * from_bottom, height), row)
        left, below = self._moved((self._cuts[row] - _LANE * from_top, height), row + 1)
        between = self._tops[row] + self._layout.height + _LANE * (from_bottom + 0.5)
        return [(right, above), (right, between), (left, between), (left, below)]
