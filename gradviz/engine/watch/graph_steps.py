"""The steps that were traced in a graph. They go with it, and it can outlive a watch and meet the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.engine.watch.training_step import TrainingStep


@dataclass(eq=False)
class GraphSteps:
    """A graph's own steps, and those of the functions, branches and loops in it."""

    handles: dict[int, Any]  # The variables that it was traced with, by the id of their placeholder.
    steps: list[TrainingStep] = field(default_factory=list)
    is_compiled: bool = False  # Known as its trace ends: a compiled call marks its caller while it lasts.
    watch: object = None  # The one that the next two are for.
    routes: dict[Any, Any] = field(default_factory=dict)
    direct_during: object = None  # In this round of looks, every call can be left as it is.


def steps_of(graph: Any) -> GraphSteps | None:
    held: GraphSteps | None = getattr(graph, "gradviz_steps", None)
    return held


def add_steps(graph: Any, steps: Sequence[TrainingStep]) -> None:
    """Add them to a graph that is being built, and to those around its branches and loops.

    A function's caller gets them with the call, which may give them other variables.
    """
    while graph is not None:
        if (held := steps_of(graph)) is None:
            captures = getattr(graph, "captures", ())
            handles = {id(inner): outer for outer, inner in captures if outer.dtype == tf.resource}
            held = graph.gradviz_steps = GraphSteps(handles)
        held.steps += steps
        graph = graph.outer_graph if getattr(graph, "is_control_flow_graph", False) else None
