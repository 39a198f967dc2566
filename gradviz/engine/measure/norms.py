"""The norms of many tensors at once, as cheaply as their placement allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.measure.stacks import Stacks
from gradviz.engine.ops import reductions
from gradviz.engine.ops.op_types import IDENTITIES
from gradviz.engine.ops.placement import Placement
from gradviz.engine.ops.walks import source_before
from gradviz.engine.private.tf_private import Tensor

_LARGE = 1 << 15  # Elements. From here a second pass over a tensor costs more than a branch.


class QuickNorms:
    """One float32 pass over each tensor, and a test of whether that was exact."""

    def __init__(self, tensors: Sequence[Tensor], placement: Placement, limit: Tensor | None = None) -> None:
        self._tensors = tensors
        self._placement = placement
        self._halves = tf.stack([reductions.half_square(tensor) for tensor in tensors])
        limit = reductions.SAFE_LOG_RANGE if limit is None else limit
        self.suffice = tf.reduce_all(tf.abs(tf.math.log(self._halves)) < limit)

    def quick(self) -> Tensor:
        return _root(self._halves)

    def careful(self) -> Tensor:
        stacks, halves = Stacks(self._tensors, self._placement, _LARGE), tf.unstack(self._halves)
        return stacks.join(
            [reductions.norm(matrix, by_row=True) for matrix in stacks.matrices],
            [self._redo(self._tensors[position], halves[position]) for position in stacks.alone],
        )

    def _redo(self, tensor: Tensor, half: Tensor) -> Tensor:
        count = tensor.shape.num_elements()
        if count is not None and count < _LARGE:
            return reductions.norm(tensor)
        # One gradient that is always zero must not cost a second pass over all the others.
        exact = tf.abs(tf.math.log(half)) < reductions.SAFE_LOG_RANGE
        return self._placement.when(exact, lambda: _root(half), lambda: reductions.norm(tensor))


class Norms:
    """Measures each gradient of a step once, however often its norm is needed."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._vectors: list[Tensor] = []
        self._gradients: list[Any] = []  # Held, so that their ids stay theirs.
        self._positions: dict[int, int] = {}

    def remember(self, gradients: Sequence[Any], norms: Tensor) -> None:
        for position, gradient in enumerate(gradients, len(self._gradients)):
            self._positions[id(_origin(gradient))] = position
        self._gradients += gradients
        self._vectors.append(norms)

    def knows(self, gradient: Any) -> bool:
        return id(_origin(gradient)) in self._positions

    def of(self, gradients: Sequence[Any]) -> Tensor:
        new = [gradient for gradient in gradients if not self.knows(gradient)]
        if new:
            self.remember(new, self._measure(new))
        positions = [self._positions[id(_origin(gradient))] for gradient in gradients]
        start = 0
        for norms in self._vectors:
            if positions == list(range(start, start + norms.shape[0])):
                return norms
            start += norms.shape[0]
        if self._placement.graph is None:
            return np.concatenate(self._vectors)[positions]
        return tf.gather(tf.concat(self._vectors, 0), positions)

    def _measure(self, gradients: Sequence[Any]) -> Tensor:
        tensors = [elements(gradient, self._placement) for gradient in gradients]
        if not self._placement.may_branch:
            return Stacks(tensors, self._placement).each(reductions.norm)
        norms = QuickNorms(tensors, self._placement)
        return self._placement.when(norms.suffice, norms.quick, norms.careful)


def elements(gradient: Any, placement: Placement) -> Tensor:
    on_cpu = placement.graph is None or placement.may_branch
    return reductions.elements(gradient, static_shapes=placement.compiled or not on_cpu)


def _root(halves: Tensor) -> Tensor:
    return tf.sqrt(2 * tf.cast(halves, tf.float64))


def _origin(gradient: Any) -> Any:
    """Look through the copies that optimizers make in a graph."""
    return source_before(gradient, IDENTITIES) if tf.is_symbolic_tensor(gradient) else gradient
