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
    ascends: str | None = None  # The window raises this tensor by changing the input, instead of training.

    @property
    def path(self) -> Path:
        return resource("examples", f"{self.name.replace('-', '_')}.py")


EXAMPLES = (
    Example("healthy", "Healthy", "A small residual network learns to tell shapes apart."),
    Example("vanishing", "Vanishing", "A deep stack of sigmoids starves its first layers."),
    Example("exploding", "Exploding, then clipped", "Gradients grow until clipping holds them at its bound."),
    Example(
        "disconnected", "Disconnected branch", "One branch never reaches the loss: its gradients are None."
    ),
    Example("silent-fault", "A silent fault, with a tested fix", "Raw inputs keep a network from learning."),
    Example(
        "drowned-term", "One term drowns another", "A price's huge error leaves no say to a class.", True
    ),
    Example(
        "dream",
        "Dream",
        "Gradient ascent on the input draws the pattern that a network looks for.",
        ascends="patterns[1]",
    ),
    Example(
        "empty-scope",
        "A scope that matches nothing",
        "No variables to optimize: '[12]' finds no hidden1.",
        True,
    ),
    Example(
        "tensor-in-var-list", "A tensor in var_list", "An optimizer is asked to update an activation.", True
    ),
    Example(
        "minimize-as-optimizer", "minimize() used as an optimizer", "An op has no compute_gradients.", True
    ),
    Example("none-from-input", "None for an input", "tf.gradients by a picture that is cast to bytes.", True),
    Example(
        "hidden-nan", "A NaN behind a finite loss", "The loss looks fine while the weights turn to NaN.", True
    ),
)


def ascends(name: str | None) -> str | None:
    return next((example.ascends for example in EXAMPLES if example.name == name), None)


def find_example(name: str) -> Example:
    for example in EXAMPLES:
        if example.name == name:
            return example
    raise InputError(
        f"There is no example '{name}'. Choose from: {', '.join(example.name for example in EXAMPLES)}."
    )
