"""The norms of many tensors at once: one float32 pass, and a second only where that was not exact."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.measure.tensor_rows import TensorRows
from gradviz.engine.ops import reductions
from gradviz.engine.ops.op_types import IDENTITIES
from gradviz.engine.ops.placement import Placement, beside
from gradviz.engine.ops.walks import source_before
from gradviz.engine.private.tf_private import Tensor

_LARGE = 1 << 15  # Elements. From here a second pass over a tensor costs more than a branch.
_MOST_BRANCHES = 3
_FOLDS = 32  # XLA adds whole rows in vector registers, six times as fast as it sums along one.
_MOST_STACKED = 1 << 12  # Elements. Up to here, starting a kernel costs more than copying its input.


class QuickNorms:
    """`quick` is exact if `suffice` holds, and `careful` always."""

    def __init__(self, tensors: Sequence[Tensor], placement: Placement) -> None:
        self._tensors = tensors
        self._placement = placement
        self._factor = 1 if placement.compiled else 2
        with beside(tensors[0]):
            self._squares = _sums_of_squares(tensors) if placement.compiled else _half_squares(tensors)
            if placement.graph is None:  # The one reading from the device.
                self._squares = np.array(self._squares.numpy(), np.float64)
                self.suffice = bool(self._which_are_exact().all())
            else:
                self.suffice = tf.reduce_all(self._which_are_exact())

    def exact(self) -> Tensor:
        return self._placement.when(self.suffice, self.quick, self.careful)

    def quick(self) -> Tensor:
        if self._placement.graph is None:
            return np.sqrt(self._factor * self._squares)
        return tf.sqrt(self._factor * tf.cast(self._squares, tf.float64))

    def careful(self) -> Tensor:
        """One gradient that is always zero must not cost a second pass over all the others."""
        norms, is_exact = self.quick(), self._which_are_exact()
        if self._placement.graph is None:
            again = np.flatnonzero(~is_exact).tolist()
            norms[again] = exact_norms_now([self._tensors[position] for position in again])
            return norms
        is_small = [(tensor.shape.num_elements() or _LARGE) < _LARGE for tensor in self._tensors]
        small, large = np.flatnonzero(is_small), np.flatnonzero(np.logical_not(is_small))
        parts = [self._again(small)] if len(small) else []
        for group in filter(len, np.array_split(large, _MOST_BRANCHES)):
            were_exact = tf.reduce_all(_pick(is_exact, group))
            parts.append(
                self._placement.when(were_exact, partial(_pick, norms, group), partial(self._again, group))
            )
        return _pick(tf.concat(parts, 0), np.argsort([*small, *large]))

    def _which_are_exact(self) -> Tensor:
        """A branch works this out anew. Kept for it, the vector would cost XLA two kernels a step."""
        if self._placement.graph is None:
            return reductions.is_in_safe_range(self._squares)
        ranges = [reductions.safe_log_range(tensor.shape.num_elements()) for tensor in self._tensors]
        return tf.abs(tf.math.log(self._squares)) < np.array(ranges, np.float32)

    def _again(self, positions: Any) -> Tensor:
        return TensorRows([self._tensors[position] for position in positions]).norms()


def _half_squares(tensors: Sequence[Tensor]) -> Tensor:
    """By TensorFlow's only op that squares and sums in one pass."""
    halves = []
    for tensor in tensors:
        with beside(tensor):
            half = tf.raw_ops.L2Loss(t=reductions.widened(tensor))
            halves.append(half if half.dtype == tf.float32 else tf.cast(half, tf.float32))
    return tf.raw_ops.Pack(values=halves)


def _sums_of_squares(tensors: Sequence[Tensor]) -> Tensor:
    """For XLA, which fuses the passes itself. Small tensors of one shape share a kernel."""
    groups: dict[Any, list[int]] = {}
    for position, tensor in enumerate(tensors):
        is_small = (tensor.shape.num_elements() or _MOST_STACKED) < _MOST_STACKED
        groups.setdefault((*tensor.shape, tensor.dtype) if is_small else position, []).append(position)
    sums = []
    for positions in groups.values():
        squares = tf.square(reductions.widened(tf.stack([tensors[at] for at in positions])))
        if len(positions) > 1:
            sums.append(tf.cast(tf.reduce_sum(tf.reshape(squares, [len(positions), -1]), 1), tf.float32))
            continue
        if (size := squares.shape.num_elements() or 0) >= _LARGE and size % _FOLDS == 0:
            squares = tf.reduce_sum(tf.reshape(squares, [_FOLDS, -1]), 0)
        sums.append(tf.cast(tf.reduce_sum(squares), tf.float32)[None])
    return _pick(tf.concat(sums, 0), np.argsort([at for positions in groups.values() for at in positions]))


def exact_norms_now(tensors: Sequence[Tensor]) -> Any:
    """Of eager tensors. On the host, NumPy costs a tenth of dispatching the ops."""
    arrays = [reductions.on_host(tensor) for tensor in tensors]
    if all(array is not None for array in arrays):
        return np.array(list(map(reductions.norm, arrays)))
    return np.asarray(TensorRows(tensors).norms())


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

    def unknown(self, gradients: Sequence[Any]) -> list[Any]:
        by_origin = {id(_origin(gradient)): gradient for gradient in gradients}
        return [gradient for key, gradient in by_origin.items() if key not in self._positions]

    def of(self, gradients: Sequence[Any]) -> Tensor:
        if new := self.unknown(gradients):
            self.remember(new, QuickNorms(list(map(reductions.elements, new)), self._placement).exact())
        positions = [self._positions[id(_origin(gradient))] for gradient in gradients]
        start = 0
        for norms in self._vectors:
            if positions == list(range(start, start + norms.shape[0])):
                return norms
            start += norms.shape[0]
        if self._placement.graph is None:
            return np.concatenate(self._vectors)[positions]
        return _pick(tf.concat(self._vectors, 0), positions)


def _pick(vector: Tensor, positions: Any) -> Tensor:
    if list(positions) == list(range(vector.shape[0])):
        return vector
    return tf.raw_ops.Gather(params=vector, indices=np.asarray(positions, np.int64))


def _origin(gradient: Any) -> Any:
    """Look through the copies that optimizers make in a graph."""
    return source_before(gradient, IDENTITIES) if tf.is_symbolic_tensor(gradient) else gradient
