"""What a graph holds of gradviz. It goes with the graph, which can outlive a watch and meet the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    from gradviz.engine.explain.nan_tracer import Armed
    from gradviz.engine.explain.no_gradient import Missing
    from gradviz.engine.measure.session import SessionProbe
    from gradviz.engine.measure.step import Storage
    from gradviz.engine.model.catalog import Source
    from gradviz.engine.ops.placement import Placement
    from gradviz.engine.watch.sites import Site


@dataclass(eq=False)
class Probe:
    """The ops that measure one gradient call, or one update that is made apart from it."""

    site: Site
    sources: list[Source]
    placement: Placement
    storage: Storage | None = None  # Of a function...
    session_step: SessionProbe | None = None  # ...or of a TensorFlow 1 graph.
    armed: Armed | None = None
    missing: list[Missing] = field(default_factory=list)
    is_pinned: bool = False  # Whether it is known on which device it runs, whatever the caller's.


@dataclass(eq=False)
class GraphProbes:
    """A graph's own probes, and those of the functions, branches and loops in it."""

    handles: dict[int, Any]  # The variables that it was traced with, by the id of their placeholder.
    probes: list[Probe] = field(default_factory=list)
    is_compiled: bool = False  # Known as its trace ends: a compiled call marks its caller while it lasts.
    watch: object = None  # The one that the next two are for.
    routes: dict[Any, Any] = field(default_factory=dict)
    is_direct: bool = False  # Every call can be left as it is.


def probes_of(graph: Any) -> GraphProbes | None:
    held: GraphProbes | None = getattr(graph, "gradviz_probes", None)
    return held


def add_probes(graph: Any, probes: Sequence[Probe]) -> None:
    """Add them to a graph that is being built, and to those around its branches and loops.

    A function's caller gets them with the call, which may give them other variables.
    """
    while graph is not None:
        if (held := probes_of(graph)) is None:
            captures = getattr(graph, "captures", ())
            handles = {id(inner): outer for outer, inner in captures if outer.dtype == tf.resource}
            held = graph.gradviz_probes = GraphProbes(handles)
        held.probes += probes
        graph = graph.outer_graph if getattr(graph, "is_control_flow_graph", False) else None
