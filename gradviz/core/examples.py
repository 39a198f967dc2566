"""The built-in examples. Each has a file of its name in `resources/examples/`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.resources import resource


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    description: str
    is_script: bool = False  # Watched as a user's script is. Otherwise it builds a model and its data.

    @property
    def path(self) -> Path:
        return resource("examples", f"{self.name}.py")


EXAMPLES = (
    Example("healthy", "Healthy", "A small residual network learns to tell shapes apart."),
    Example("vanishing", "Vanishing", "A deep stack of sigmoids starves its first layers."),
    Example("exploding", "Exploding, then clipped", "Gradients grow until clipping holds them at its bound."),
    Example(
        "disconnected", "Disconnected branch", "One branch never reaches the loss: its gradients are None."
    ),
)


def find_example(name: str) -> Example:
    for example in EXAMPLES:
        if example.name == name:
            return example
    raise InputError(f"There is no example '{name}'. Choose from: {', '.join(one.name for one in EXAMPLES)}.")
