"""Follows a graph's edges: from variables to the loss, and to where a gradient is cut."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph

Edge = tuple[str, str]


@dataclass(frozen=True)
class Paths:
    """The edges between some variables and the loss."""

    open: frozenset[Edge] = frozenset()  # The gradient crosses these on its way back.
    cut: frozenset[Edge] = frozenset()


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self._edges = graph.edges
        self.nodes = {node.id: node for node in graph.nodes}
        self.holders = {name: node.id for node in graph.nodes for name in node.variables}
        self._children: dict[str | None, list[str]] = defaultdict(list)
        self._after: dict[str | None, list[str]] = defaultdict(list)
        self._before: dict[str | None, list[str]] = defaultdict(list)
        for node in graph.nodes:
            self._children[node.parent].append(node.id)
        for source, target in graph.edges:
            self._after[source].append(target)
            self._before[target].append(source)
        self._stops = {node.id for node in graph.nodes if node.kind == "StopGradient"}

    def with_ancestors(self, node: str | None) -> list[str]:
        chain: list[str] = []
        while node in self.nodes and node not in chain:
            chain.append(node)
            node = self.nodes[node].parent
        return chain

    def blamed(self, finding: Finding) -> str | None:
        """A finding names a layer. Where that has only one op of the type, it is that op."""
        if finding.node is None and finding.kind != "no_gradient":
            return None
        among = self._inside(finding.node) if finding.node else self._reached_from(finding.variables)
        alike = [node for node in among if node in self.nodes and self.nodes[node].kind == finding.op]
        return alike[0] if len(alike) == 1 else finding.node

    def cut_by(self, finding: Finding) -> frozenset[Edge]:
        """The edges that the gradient never crosses: those from the finding's variables to its node."""
        if finding.kind != "no_gradient" or (node := self.blamed(finding)) is None:
            return frozenset()
        before = _reached(self._inside(node), self._before)
        between = before & self._reached_from(finding.variables) or before
        return frozenset(edge for edge in self._edges if edge[0] in between and edge[1] in between)

    def paths(
        self,
        starts: Mapping[str, str],
        without: Collection[str],
        findings: Sequence[Finding],
        end: str | None,
    ) -> Paths:
        """`starts` has the node of each variable or tensor, and `without` are those whose gradient is None.

        `end` is the objective's node, where that is known.
        """
        ends = self._inside(end) if end in self.nodes else self._likely_ends(findings)
        to_end = _reached(ends, self._before)
        crossed = _reached(ends, self._before, self._stops) - self._stops
        cuts = [
            inner
            for finding in findings
            if finding.kind == "no_gradient" and not set(finding.variables).isdisjoint(without)
            for inner in self._exits(self.blamed(finding))
        ]
        fed = self._leaving(node for name, node in starts.items() if name not in without)
        starved = self._leaving(node for name, node in starts.items() if name in without)
        alive = fed | (_reached(cuts, self._after) & starved)
        open_edges = frozenset(edge for edge in self._edges if edge[0] in alive and edge[1] in crossed)
        stuck = starved - alive
        on_the_way = (
            edge for edge in self._edges if edge[0] in stuck or (edge[0] in alive and edge[1] in to_end)
        )
        return Paths(open_edges, frozenset(on_the_way) - open_edges)

    def _likely_ends(self, findings: Sequence[Finding]) -> set[str]:
        """The last nodes, except for those after a layer that the loss does not depend on."""
        last = {target for _, target in self._edges if not self._after.get(target)}
        unused = {name for finding in findings if finding.cause == "unused" for name in finding.variables}
        holders = {self.holders[name] for name in unused if name in self.holders}
        idle = [holder for holder in holders if unused.issuperset(self.nodes[holder].variables)]
        return last - _reached(idle, self._after) or last

    def _reached_from(self, variables: Iterable[str]) -> set[str]:
        return self._leaving(self.holders[name] for name in variables if name in self.holders)

    def _leaving(self, nodes: Iterable[str]) -> set[str]:
        return _reached({end for node in set(nodes) for end in self._exits(node)}, self._after)

    def _exits(self, node: str | None) -> list[str]:
        """Where a node's result leaves it. One without edges, as an RNN's cell, goes by its layer."""
        for holder in self.with_ancestors(node):
            inside = self._inside(holder)
            if exits := [inner for inner in inside if not inside.issuperset(self._after.get(inner, ()))]:
                return exits
            if any(self._before.get(inner) for inner in inside):
                break
        return [node] if node else []

    def _inside(self, node: str | None) -> set[str]:
        return _reached([node] if node else [], self._children)


def _reached(
    starts: Iterable[str], links: Mapping[str | None, list[str]], dead_ends: Collection[str] = ()
) -> set[str]:
    reached = set(starts)
    waiting = list(reached)
    while waiting:
        if (node := waiting.pop()) not in dead_ends:
            new = set(links.get(node, ())) - reached
            reached |= new
            waiting += new
    return reached
