"""A training step as data. Every style of training gives this one type."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import tensorflow as tf

from gradviz.core.graph import Graph
from gradviz.core.locations import Location
from gradviz.core.statistics import Array, ClipKind
from gradviz.core.variables import Variable
from gradviz.engine.ops import walks

# The names of a gradient's tensors: none, a dense one, or a sparse one's values, indices and shape.
GradientNames = tuple[str, ...]
Line = tuple[str, int]


@dataclass(frozen=True)
class StateEntry:
    """One variable of the step: a weight, a statistic, an optimizer's slot or a seed."""

    node: str | None  # None if the step does not touch it.
    variable: Variable | None  # None unless it is one of the program's models'.
    own_name: str = ""  # TensorFlow's.
    is_trainable: bool = False  # As the step was captured.
    is_regularised: bool = False
    line: Line | None = None  # Where its layer was made.
    is_untracked: bool = False  # A Keras layer holds it, but does not list it.
    is_new: bool = False  # Made during the step.
    copy_of: int | None = None  # For a replica's variable, the place of the first replica's.

    @property
    def name(self) -> str:
        return self.variable.name if self.variable else self.own_name


@dataclass(frozen=True)
class CapturedClip:
    kind: ClipKind
    bound: float
    low: float | None
    given: dict[str, GradientNames]  # By variable.


@dataclass(frozen=True)
class CustomGradient:
    """A `tf.custom_gradient`. The step's own ops lead from `upstream` to `results`."""

    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    upstream: tuple[str | None, ...]  # By output.
    results: tuple[str | None, ...]  # By input.
    line: Line | None  # Of the gradient's function, if that is the user's.


class KeptBatch(NamedTuple):
    signature: str  # Of the step that it was given to.
    arrays: list[Array]


@dataclass(frozen=True, eq=False)
class StepGraph:
    """The step's ops, and which of them are what.

    Tensors and nodes go by their names in `definition`. A node inside a function goes by `FUNCTION:NODE`.
    """

    definition: Any  # A GraphDef, with no device and nothing of the probe.
    state: tuple[StateEntry, ...]
    inputs: tuple[str, ...]  # Placeholders that take each batch, and its random numbers...
    constants: tuple[str, ...]  # ...and those that take the same value on every step.
    gradients: dict[str, GradientNames]  # By variable. They still hold the loss scale.
    lines: dict[str, Line]  # Of each node that has one. A backward node has its forward node's.
    forward_nodes: dict[str, str]  # Of each backward node, the one that it differentiates.
    input_ops: tuple[str, ...] = ()  # The type of the op that made each input in the program.
    signature: str = ""  # The same for two graphs whose inputs play the same parts.
    target: str | None = None  # What was differentiated.
    loss: str | None = None
    scale: str | float | None = None
    scale_adapts: bool = False
    updates: tuple[str, ...] = ()  # The nodes that change a variable.
    optimizer: str | None = None  # The name of its class.
    applied: dict[str, GradientNames] = field(default_factory=dict)  # Unless that was inside a branch.
    clips: tuple[CapturedClip, ...] = ()
    rates: tuple[str, ...] = ()  # The tensors that hold the learning rate...
    rate_variable: int | None = None  # ...or the place in `state` of the variable that does.
    line: Line | None = None  # Where the gradient is taken.
    optimizer_line: Line | None = None
    untaped: tuple[str, ...] = ()  # Nodes on the way to the loss that the tape did not record.
    custom_gradients: tuple[CustomGradient, ...] = ()
    added_losses: dict[str, Line | None] = field(default_factory=dict)  # Whether or not the loss has them.
    replicas: int = 1
    is_fitted: bool = False  # By Keras's own `train_step`.

    def location_of(self, node: str) -> Location | None:
        return as_location(self.lines.get(node) or self.lines.get(self.forward_nodes.get(node, "")))

    def fits(self, batch: KeptBatch) -> bool:
        pairs = zip(self._input_shapes, batch.arrays, strict=False)
        return batch.signature == self.signature and all(
            shape.is_compatible_with(array.shape) for shape, array in pairs
        )

    @cached_property
    def updates_weights(self) -> bool:
        """False if the program makes its update apart from this step."""
        trained = {entry.node for entry in self.state if entry.name in self.gradients}
        updates = (node for node in self.definition.node if node.name in self.updates)
        return any(walks.node_of(name) in trained for node in updates for name in node.input)

    @cached_property
    def _input_shapes(self) -> list[tf.TensorShape]:
        nodes = {node.name: node for node in self.definition.node}
        return [tf.TensorShape(nodes[walks.node_of(name)].attr["shape"].shape) for name in self.inputs]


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

    @property
    def own_rate(self) -> float | None:
        """None unless a variable holds it."""
        place = self.graph.rate_variable
        return None if place is None else float(f"{float(self.state[place]):.7g}")


@dataclass(frozen=True)
class BadStep:
    """A step that was not finite. What cannot be run again, such as Python, is among `step`'s inputs."""

    step: CapturedStep
    results: tuple[str | None, ...]  # The names of the tensors that were asked for.


def as_location(line: Line | None) -> Location | None:
    return Location(*line) if line else None
