"""A model's inputs and outputs, as far as data must fit them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape | None  # Of one example. None where even the rank is unknown.
    dtype: str
    tokens: int | None = None  # If it indexes a table, such as an embedding: the table's length.
    all_tokens: bool = True  # False if only a slice of it does.
    batch_size: int | None = None  # If the model stores one.


@dataclass(frozen=True)
class Output:
    name: str
    shape: Shape  # Of one example.
    activation: Literal["softmax", "sigmoid"] | None = None

    @property
    def classes(self) -> int:
        return (self.shape[-1] or 1) if self.shape else 1


# What a loss compares an output with. Nothing is known of a custom loss's targets.
Target = Literal["labels", "one_hot", "binary", "non_negative", "values", "unknown"]
