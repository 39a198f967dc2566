"""What every loader returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from gradviz.core.statistics import Array


@dataclass(frozen=True)
class Compiled:
    """What a model was compiled with, still as JSON."""

    loss: Any = None
    loss_weights: Any = None
    optimizer: Any = None
    # Why the loss or the optimizer cannot be rebuilt. That matters only if no other is given.
    loss_problem: str | None = None
    optimizer_problem: str | None = None

    @classmethod
    def from_config(cls, config: Any) -> Compiled:
        config = config if isinstance(config, dict) else {}
        optimizer = config.get("optimizer") or config.get("optimizer_config")
        return cls(config.get("loss"), config.get("loss_weights"), optimizer)


@dataclass(frozen=True)
class LoadedModel:
    title: str
    source: str
    format: str
    keras: Any  # The module that the model belongs to: keras or tf_keras.
    model: Any
    compiled: Compiled
    custom_objects: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] | None = None  # The data that an example or a function brings along.
    notes: tuple[str, ...] = ()
