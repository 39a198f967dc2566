"""Tells from names and shapes which variables make a layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gradviz.core.variables import Variable


@dataclass(frozen=True)
class Layer:
    """A weight matrix or kernel, and the bias of its units. Both are columns."""

    kernel: int
    bias: int | None
    inputs: int
    units: int

    @property
    def columns(self) -> list[int]:
        return [self.kernel] if self.bias is None else [self.kernel, self.bias]


def find_layers(variables: Sequence[Variable], forward_order: Sequence[int] = ()) -> list[Layer]:
    """From the input to the output: in the order of these columns, else in the stream's."""
    kernels: dict[int, tuple[int, int]] = {}
    biases: dict[tuple[str, int | None], list[int]] = {}
    for column, variable in enumerate(variables):
        if variable.is_tensor or variable.shape is None or not variable.size:
            continue
        sizes = [size or 0 for size in variable.shape]
        is_row = (
            len(sizes) == 2 and sizes[0] == 1 and (variable.scope, sizes[1]) in _outputs(variables, column)
        )
        if len(sizes) < 2 or is_row or "bias" in variable.name.rpartition("/")[2]:
            biases.setdefault((variable.scope, sizes[-1] if sizes else 1), []).append(column)
        else:
            kernels[column] = sizes[-2], sizes[-1]
    layers = []
    for column, (inputs, units) in kernels.items():
        waiting = biases.get((variables[column].scope, units))
        layers.append(Layer(column, waiting.pop(0) if waiting else None, inputs, units))
    ranks = {column: rank for rank, column in enumerate(forward_order)}
    return sorted(layers, key=lambda layer: ranks.get(layer.kernel, len(ranks)))


def _outputs(variables: Sequence[Variable], column: int) -> list[tuple[str, int | None]]:
    """The scope and width of the matrix just before a column: a row of that width is its bias."""
    before = variables[max(0, column - 1) : column]
    return [
        (variable.scope, variable.shape[1])
        for variable in before
        if variable.shape and len(variable.shape) == 2
    ]
