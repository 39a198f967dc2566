"""What the engine tells the app about a model before any training."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from gradviz.core.graph import Graph
from gradviz.core.statistics import ClipKind
from gradviz.core.variables import Variable

# Offered in the window. The engine also takes any other name that Keras knows.
LOSSES = (
    "mean_squared_error",
    "mean_absolute_error",
    "huber",
    "binary_crossentropy",
    "categorical_crossentropy",
    "sparse_categorical_crossentropy",
)
CAPTURED_STEP = "captured step"  # A format.
Role = Literal["input", "output", "loss", "layer", "activation"]
OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "adadelta", "adamax", "nadam")


@dataclass(frozen=True)
class Device:
    name: str  # "CPU", "GPU:0"
    detail: str  # The card's name, or why no GPU is used.

    @property
    def is_gpu(self) -> bool:
        return "GPU" in self.name


@dataclass(frozen=True)
class Defaults:
    """What training uses where the options are silent."""

    loss: str
    optimizer: str
    learning_rate: float | None
    clip_kind: ClipKind | None = None
    clip_bound: float | None = None
    objective: str | None = None  # A graph's own loss, or the output of a model without variables.
    wrt: tuple[str, ...] = ()  # The inputs of a model without variables.
    signature: str | None = None
    train_op: str | None = None


@dataclass(frozen=True)
class TensorChoice:
    """Can be differentiated, or differentiated by, but never optimized."""

    name: str  # As `TrainOptions.objective` and `wrt` take it. Add `[N]` for one channel of the last axis.
    role: Role
    node: str | None  # The id of its node in the graph.
    shape: tuple[int | None, ...] | None  # With the batch axis.


@dataclass(frozen=True)
class Placeholder:
    """An input of the model."""

    name: str
    shape: tuple[int | None, ...] | None  # With the batch axis.
    dtype: str
    value: float | None = None  # The default of a scalar, which `TrainOptions.feeds` can set.


@dataclass(frozen=True)
class ModelSummary:
    name: str
    format: str
    variables: tuple[Variable, ...]  # In the order of the forward pass.
    graph: Graph
    defaults: Defaults
    device: Device
    device_choices: tuple[str, ...] = ("auto", "cpu")
    notes: tuple[str, ...] = ()
    tensors: tuple[TensorChoice, ...] = ()  # The losses stored in a graph are among them.
    placeholders: tuple[Placeholder, ...] = ()
    signatures: tuple[str, ...] = ()  # Another one gives another graph, so it needs a new `load`.
    train_ops: tuple[str, ...] = ()
    optimizers: tuple[str, ...] = OPTIMIZERS  # Those that can train this model.
    model: str = ""  # Its own name, which its stream gets and a pattern may start with.

    @property
    def is_captured_step(self) -> bool:
        return self.format == CAPTURED_STEP

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
