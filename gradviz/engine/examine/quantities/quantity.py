"""What a quantity declares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from gradviz.core.quantities import Axis, Cell
from gradviz.core.statistics import Array
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.layers import TracedLayer

Source = TypeVar("Source")


@dataclass(frozen=True)
class SparseQuantity(Generic[Source]):
    name: str
    axes: tuple[Axis, ...]
    when: Literal["examined step", "end of an epoch"]
    measure: Callable[[Source], Mapping[Cell, float]]


def for_each_layer(
    measure: Callable[[TracedLayer], float | None],
) -> Callable[[ExaminedStep], dict[Cell, float]]:
    """Inputs and targets count as layers."""

    def measure_all(step: ExaminedStep) -> dict[Cell, float]:
        layers = (*step.layers.all, *(layer for _, layer in step.batch_layers))
        return {(layer.name,): value for layer in layers if (value := measure(layer)) is not None}

    return measure_all


def by_unit(layer: TracedLayer) -> list[Array]:
    """Each of its outputs, with a column for each unit: the last axis."""
    arrays = (value.numbers for value in layer.outputs if value.size)
    return [array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1) for array in arrays]


def mean_of(arrays: list[Array]) -> float | None:
    count = sum(array.size for array in arrays)
    return float(sum(np.sum(array) for array in arrays) / count) if count else None
