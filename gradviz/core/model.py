"""What the engine tells the app about a model before any training."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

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
OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "adadelta", "adamax", "nadam")


@dataclass(frozen=True)
class Device:
    name: str  # "CPU", "GPU:0"
    detail: str  # The card's name, or why no GPU is used.


@dataclass(frozen=True)
class Defaults:
    """What training uses where the options are silent."""

    loss: str
    optimizer: str
    learning_rate: float | None
    clip_kind: ClipKind | None = None
    clip_bound: float | None = None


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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> ModelSummary:
        return cls(
            data["name"],
            data["format"],
            tuple(map(Variable.from_json, data["variables"])),
            Graph.from_json(data["graph"]),
            Defaults(**data["defaults"]),
            Device(**data["device"]),
            tuple(data["device_choices"]),
            tuple(data["notes"]),
        )
