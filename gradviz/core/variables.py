"""What is known of a variable apart from its numbers."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int | None, ...] | None
    dtype: str
    trainable: bool = True
    is_tensor: bool = False  # A plain tensor can be differentiated, but not optimized.

    @property
    def scope(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def size(self) -> int | None:
        if self.shape is None or None in self.shape:
            return None
        return math.prod(size or 0 for size in self.shape)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"shape": None if self.shape is None else list(self.shape)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Variable:
        shape = None if data["shape"] is None else tuple(data["shape"])
        return cls(data["name"], shape, data["dtype"], data["trainable"], data.get("is_tensor", False))


def unique_name(name: str, taken: Container[str]) -> str:
    """Return `name`, with the first free numeric suffix if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
