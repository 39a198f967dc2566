"""A stream's graph as a report shows it: laid out, with each box's last gradient and its findings."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gradviz.core.graph import Graph, Node
from gradviz.core.norms import NormReading, total_norm
from gradviz.core.statistics import Status
from gradviz.graph.layout import (
    GROUP_KIND,
    Box,
    GraphLayout,
    group_large_scopes,
    initial_scopes,
    layout,
)
from gradviz.presentation.palette import palette
from gradviz.presentation.ranges import ColourScale
from gradviz.presentation.short_names import ShortNames, shorten
from gradviz.recording.reader import Recording
from gradviz.report.digest import STATE_NAMES, Digest, VariableRow

_LONGEST_LABEL = 30
_LONGEST_KIND = 18
_CHARACTER = 7.0
_MOST_BOXES_TO_REVEAL = 80


@dataclass(frozen=True)
class Shape:
    box: Box
    label: str
    kind: str
    reading: str  # Empty for a box without gradients.
    status: Status
    colour: str | None
    findings: list[int]  # Their numbers in the report, from 1.


@dataclass(frozen=True)
class Drawing:
    name: str
    layout: GraphLayout
    shapes: list[Shape]


def drawings(recording: Recording, digest: Digest, most_nodes: int) -> list[Drawing]:
    """An overview, opened where the findings point, and the whole graph if it has `most_nodes` or fewer."""
    recorded = recording.graph(digest.stream)
    if recorded is None or not recorded.nodes:
        return []
    graph = group_large_scopes(recorded)
    marked: dict[str, list[int]] = defaultdict(list)
    for number, finding in enumerate(recording.findings, 1):
        if finding.node and finding.stream in (None, digest.stream.name):
            marked[finding.node].append(number)
    views = {"Overview": _revealing(graph, list(marked))}
    scopes = {node.parent for node in graph.nodes if node.parent is not None}
    if len(graph.nodes) <= most_nodes and scopes - views["Overview"]:
        views["Everything"] = scopes
    rows = {row.variable.name: row for row in digest.rows}
    labels = ShortNames([node.label for node in graph.nodes])
    result = []
    for name, opened in views.items():
        laid = layout(graph, opened, "right", _size)
        visible = {box.node.id for box in laid.boxes}
        numbers: dict[str | None, list[int]] = defaultdict(list)
        for node, found in marked.items():
            numbers[next((ancestor for ancestor in _lineage(graph, node) if ancestor in visible), None)] += (
                found
            )
        result.append(
            Drawing(
                name,
                laid,
                [_shape(box, rows, digest.scale, labels, numbers[box.node.id]) for box in laid.boxes],
            )
        )
    return result


def _lineage(graph: Graph, node: str | None) -> list[str]:
    """A node, and then the scopes around it."""
    parents = {node.id: node.parent for node in graph.nodes}
    lineage = []
    while node is not None and node in parents:
        lineage.append(node)
        node = parents.pop(node)
    return lineage


def _revealing(graph: Graph, nodes: list[str]) -> set[str]:
    opened = initial_scopes(graph, most_boxes=12)
    for node in nodes:
        wider = opened | set(_lineage(graph, node)[1:])
        if sum(node.parent is None or node.parent in wider for node in graph.nodes) <= _MOST_BOXES_TO_REVEAL:
            opened = wider
    return opened


def _size(node: Node) -> tuple[float, float]:
    # The second line holds the kind and a norm; a group has no kind worth showing.
    second = min(len(node.kind), _LONGEST_KIND) + (8 if node.variables or node.kind == GROUP_KIND else 4)
    return 26 + _CHARACTER * max(min(len(node.label), _LONGEST_LABEL), 0.9 * second, 8), 44.0


def _shape(
    box: Box, rows: dict[str, VariableRow], scale: ColourScale, labels: ShortNames, findings: list[int]
) -> Shape:
    last = [rows[name].last for name in box.variables if name in rows and rows[name].steps]
    states = {reading.status for reading in last}
    # One bias with a zero gradient does not make its layer's gradient zero.
    status = Status.worst(sum(states - {Status.ZERO} or states))
    if status == Status.OK:
        norm = float(total_norm(np.array([reading.norm for reading in last])))
        reading = str(NormReading(status, norm))
        colour = palette().shade(scale.share(norm)) if norm > 0 else None
        if all(rows[name].cancels for name in box.variables if name in rows):
            reading, colour = "≈ 0", None
    else:
        reading, colour = ("some " if len(states) > 1 else "") + STATE_NAMES.get(status, ""), None
    room = int((box.width - 26) / (0.9 * _CHARACTER)) - len(reading) - 1
    kind = "" if box.node.kind == GROUP_KIND or room < 4 else shorten(box.node.kind, room + (not reading))
    return Shape(box, labels.shorten(box.node.label, _LONGEST_LABEL), kind, reading, status, colour, findings)
