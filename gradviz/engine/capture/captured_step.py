"""A training step as data. Every style of training gives this one type."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gradviz.core.graph import Graph
from gradviz.core.statistics import Array, ClipKind
from gradviz.core.variables import Variable

# The names of a gradient's tensors: none, a dense one, or a sparse one's values, indices and shape.
GradientNames = tuple[str, ...]


@dataclass(frozen=True)
class StateEntry:
    """One variable of the step: a weight, a statistic, an optimizer's slot or a seed."""

    node: str | None  # None if the step does not touch it.
    variable: Variable | None  # None unless it is one of the program's models'.


@dataclass(frozen=True)
class CapturedClip:
    kind: ClipKind
    bound: float
    low: float | None
    given: dict[str, GradientNames]  # By variable.


@dataclass(frozen=True)
class StepGraph:
    """The step's ops, and which of them are what. Tensors and nodes go by their names in `definition`."""

    definition: Any  # A GraphDef, with no device and nothing of the probe.
    state: tuple[StateEntry, ...]
    inputs: tuple[str, ...]  # Placeholders that take each batch, and its random numbers...
    constants: tuple[str, ...]  # ...and those that take the same value on every step.
    gradients: dict[str, GradientNames]  # By variable. They still hold the loss scale.
    target: str | None  # What was differentiated.
    loss: str | None
    scale: str | float | None
    scale_adapts: bool
    updates: tuple[str, ...]  # The nodes that change a variable.
    optimizer: str | None  # The name of its class.
    applied: dict[str, GradientNames]  # What it received, unless that was inside a branch.
    clips: tuple[CapturedClip, ...]
    rates: tuple[str, ...]  # The tensors that hold the learning rate...
    rate_variable: int | None  # ...or the place in `state` of the variable that does.
    line: tuple[str, int] | None  # Where the gradient is taken.
    lines: dict[str, tuple[str, int]]  # The file and line of each node that has one.
    forward_nodes: dict[str, str]  # Of each backward node, the one that it differentiates.


@dataclass
class CapturedStep:
    stream: str
    number: int
    graph: StepGraph
    state: list[Array]  # Before the step, in the order of the graph's.
    constants: list[Array]
    batches: list[list[Array]]  # The step's own, and those that followed.
    shown_graph: Graph | None = None
    source: dict[str, dict[int, str]] = field(default_factory=dict)  # By file, the lines near the nodes'.
    caveats: list[str] = field(default_factory=list)  # Why repeating it is only an approximation.
