"""The statistics that cost several passes over a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.measure.stacks import Stacks
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

# A sampled step holds up to three copies of these weights until their update.
_MOST_COPIED_ELEMENTS = 2**24
# Reading a table that is updated by rows copies it.
_MOST_READ_ELEMENTS = 2**26


def readable(weights: dict[int, Any]) -> dict[int, Any]:
    sizes = {column: variable.shape.num_elements() or 0 for column, variable in weights.items()}
    return {column: variable for column, variable in weights.items() if sizes[column] <= _MOST_READ_ELEMENTS}


def samples(gradients: Sequence[Any], elements: Stacks, scale: Tensor | None, weights: Stacks) -> Tensor:
    """Each gradient's largest element, then each one's share of zeros, then each weight's norm."""
    sizes = reductions.vector([reductions.size(gradient) for gradient in gradients])
    largest = elements.each(reductions.max_abs)
    parts = [
        largest if scale is None else largest / scale,
        (sizes - elements.each(reductions.count_nonzero)) / sizes,
        weights.each(reductions.norm),
    ]
    return tf.concat(parts, 0) if any(map(tf.is_tensor, parts)) else np.concatenate(parts)


class WeightCopy:
    """The weights before an update, in one flat tensor that is empty on steps that are not sampled."""

    def __init__(self, variables: dict[int, Any], placement: Placement) -> None:
        self._placement = placement
        self._variables: dict[int, Any] = {}
        room = _MOST_COPIED_ELEMENTS
        for column, variable in sorted(variables.items(), key=lambda pair: pair[1].shape.num_elements() or 0):
            count = variable.shape.num_elements()
            if variable.dtype.is_floating and count is not None and count <= room:
                self._variables[column] = variable
                room -= count
        self._variables = dict(sorted(self._variables.items()))
        wide = any(variable.dtype == tf.float64 for variable in self._variables.values())
        self._dtype = tf.float64 if wide else tf.float32
        self.columns = tuple(self._variables)

    def take(self) -> list[Tensor]:
        if self._placement.graph is None or self._placement.compiled or not self.columns:
            return self._read()
        _, parts = self._stacked()
        return [tf.concat([tf.reshape(part, [-1]) for part in parts], 0)]

    def skip(self) -> list[Tensor]:
        return [tf.zeros([0], self._dtype)] if self._placement.graph is not None and self.columns else []

    def change_since(self, copy: list[Tensor]) -> Tensor:
        if self._placement.graph is None or self._placement.compiled:
            return reductions.vector(list(map(reductions.difference_norm, self._read(), copy)))
        stacks, parts = self._stacked()
        before = tf.split(copy[0], [part.shape.num_elements() for part in parts])
        count = len(stacks.matrices)
        norms = [
            reductions.difference_norm(part, tf.reshape(old, part.shape), by_row=place < count)
            for place, (part, old) in enumerate(zip(parts, before, strict=True))
        ]
        return stacks.join(norms[:count], norms[count:])

    def _stacked(self) -> tuple[Stacks, list[Tensor]]:
        stacks = Stacks(self._read(), self._placement)
        parts = [*stacks.matrices, *(stacks.tensors[position] for position in stacks.alone)]
        return stacks, [tf.cast(part, self._dtype) for part in parts]

    def _read(self) -> list[Tensor]:
        return [read(variable) for variable in self._variables.values()]
