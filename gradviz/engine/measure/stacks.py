"""Measures tensors of one shape together: each op that the probe adds to a graph lengthens its trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor

_MOST_ELEMENTS = 2**22  # Of a stack, which is a copy.


class Stacks:
    """`matrices` have a row for each tensor in them. The tensors at the positions `alone` are in none."""

    def __init__(self, tensors: Sequence[Tensor], placement: Placement, below: int = _MOST_ELEMENTS) -> None:
        self.tensors = tensors
        # XLA on an accelerator fuses each tensor's passes with the op that makes it.
        pays = placement.graph is not None and (placement.may_branch or not placement.compiled)
        groups = _alike(tensors, below) if pays else []
        stacked = [position for group in groups for position in group]
        self.alone = sorted(set(range(len(tensors))) - set(stacked))
        self.order = [*stacked, *self.alone]
        self.matrices = [
            tf.reshape(tf.raw_ops.Pack(values=[tensors[one] for one in group]), [len(group), -1])
            for group in groups
        ]

    def each(self, reduction: Callable[..., Tensor]) -> Tensor:
        return self.join(
            [reduction(matrix, by_row=True) for matrix in self.matrices],
            [reduction(self.tensors[position]) for position in self.alone],
        )

    def join(self, of_matrices: list[Tensor], of_the_rest: list[Tensor]) -> Tensor:
        """One number for each tensor, in the order in which they were given."""
        if not of_matrices:
            return reductions.vector(of_the_rest)
        return self.reorder(tf.concat([*of_matrices, reductions.vector(of_the_rest)], 0))

    def reorder(self, rows: Tensor) -> Tensor:
        return tf.raw_ops.Gather(params=rows, indices=np.argsort(self.order)) if self.matrices else rows


def _alike(tensors: Sequence[Tensor], below: int) -> list[list[int]]:
    kinds: dict[Any, list[int]] = {}
    for position, tensor in enumerate(tensors):
        size = tensor.shape.num_elements()
        # The squares of float64 have no wider type, so each such tensor is scaled on its own.
        if size and size < below and tensor.dtype.is_floating and tensor.dtype != tf.float64:
            kinds.setdefault((size, tuple(tensor.shape.as_list()), tensor.dtype.base_dtype), []).append(
                position
            )
    groups = [
        positions[start : start + _MOST_ELEMENTS // size]
        for (size, *_), positions in kinds.items()
        for start in range(0, len(positions), _MOST_ELEMENTS // size)
    ]
    return [group for group in groups if len(group) > 1]
