"""Exact statistics of many tensors in few ops: each op that the probe adds to a graph lengthens its trace."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.ops.branches import joined
from gradviz.engine.ops.placement import beside
from gradviz.engine.private.tf_private import Tensor

_ROW = 128  # Elements.
_MOST_JOINED = 2**21  # A larger tensor is not copied.
_MOST_AT_ONCE = 2**22  # This bounds every temporary.
_UNIT_RANGE = {tf.float32: 1e30, tf.float64: 1e300}  # A unit's reciprocal must be a normal number too.


@dataclass(frozen=True)
class JoinedTensors:
    """Tensors end to end. Where there are several, zeros fill each up to whole rows."""

    flat: Tensor
    positions: list[int]
    sizes: list[int]  # Empty for a lone tensor whose size the trace leaves open.

    @property
    def rows(self) -> list[int]:
        return [_filled(size) // _ROW for size in self.sizes]

    @property
    def starts(self) -> list[int]:
        return [_ROW * int(rows) for rows in np.cumsum([0, *self.rows[:-1]])]


class TensorRows:
    """Each row is reduced in float32, in units of its largest element.

    So no square overflows or vanishes, and only the rows' results are widened to float64.
    """

    def __init__(self, tensors: Sequence[Any]) -> None:
        """They are real tensors or variables."""
        self.count = len(tensors)
        self.groups = [_joined_group(tensors, positions) for positions in _groups(tensors)]
        self._constant = functools.cache(tf.constant)  # Half of the ops would be constants.

    @property
    def flats(self) -> list[Tensor]:
        return [group.flat for group in self.groups]

    def norms(self, minus: Sequence[Tensor] = ()) -> Tensor:
        """`minus` are the `flats` of other tensors of the same shapes."""
        if not self.count:
            return np.zeros(0)
        (units, squares), owners = self._by_row(self._scaled_squares, minus)
        common = tf.math.unsorted_segment_max(units, owners, self.count)
        shares = squares * tf.square(units / tf.raw_ops.Gather(params=common, indices=owners))
        return common * tf.sqrt(tf.math.unsorted_segment_sum(shares, owners, self.count))

    def max_abs_and_nonzeros(self) -> tuple[Tensor, Tensor]:
        """A NaN may or may not show in the first."""

        def of_rows(matrix: Tensor) -> list[Tensor]:
            is_nonzero = tf.raw_ops.NotEqual(x=matrix, y=self._constant(0, matrix.dtype))
            return [self._largest(matrix), self._sum(tf.cast(is_nonzero, matrix.dtype))]

        (largest, nonzeros), owners = self._by_row(of_rows, ())
        largest = tf.maximum(tf.math.unsorted_segment_max(largest, owners, self.count), 0)
        return largest, tf.math.unsorted_segment_sum(nonzeros, owners, self.count)

    def _scaled_squares(self, matrix: Tensor) -> list[Tensor]:
        """Each row's unit, and its sum of squares in that unit."""
        limit = _UNIT_RANGE[matrix.dtype]
        high, low = self._constant(limit, matrix.dtype), self._constant(1 / limit, matrix.dtype)
        units = tf.raw_ops.Maximum(x=tf.raw_ops.Minimum(x=self._largest(matrix), y=high), y=low)
        # The offset is too small to count. Without it, XLA may square a constant before it divides.
        return [
            units,
            self._sum(tf.raw_ops.SquaredDifference(x=tf.raw_ops.RealDiv(x=matrix, y=units), y=low)),
        ]

    def _largest(self, matrix: Tensor) -> Tensor:
        return tf.raw_ops.Max(input=tf.raw_ops.Abs(x=matrix), axis=self._constant(1), keep_dims=True)

    def _sum(self, matrix: Tensor) -> Tensor:
        return tf.raw_ops.Sum(input=matrix, axis=self._constant(1), keep_dims=True)

    def _matrices(self, group: JoinedTensors, flat: Tensor) -> Iterator[tuple[Tensor, Any]]:
        """`flat` in pieces, each with the position of every row's tensor."""
        if len(group.positions) > 1:
            yield (
                tf.raw_ops.Reshape(tensor=flat, shape=self._constant((-1, _ROW))),
                np.repeat(group.positions, group.rows),
            )
            return
        whole, rest = divmod(sum(group.sizes), _MOST_AT_ONCE)
        sizes = [_MOST_AT_ONCE] * whole + [rest] * bool(rest)
        for piece in tf.split(flat, sizes) if len(sizes) > 1 else [flat]:
            yield tf.raw_ops.Reshape(tensor=piece, shape=self._constant((1, -1))), group.positions

    def _by_row(
        self, reduce: Callable[[Tensor], list[Tensor]], minus: Sequence[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        """Return each statistic for all rows, and the position of each row's tensor."""
        results: list[list[Tensor]] = []
        owners = []
        for at, group in enumerate(self.groups):
            with beside(group.flat):
                others = self._matrices(group, minus[at]) if minus else None
                for matrix, of_rows in self._matrices(group, group.flat):
                    # One after the other, or all their temporaries would be there at once.
                    with tf.control_dependencies(results[-1] if results else []):
                        results.append(reduce(matrix - next(others)[0] if others else matrix))
                    owners.append(of_rows)
        statistics = [_as_float64(parts) for parts in zip(*results, strict=True)]
        return statistics, tf.constant(np.concatenate(owners), tf.int64)


def joined_specs(variables: Sequence[Any]) -> list[tf.TensorSpec]:
    """What the `flats` of these real variables, all of known shapes, will be."""
    specs = []
    for positions in _groups(variables):
        sizes = [variables[position].shape.num_elements() for position in positions]
        dtype = _working_type(variables[positions[0]])
        specs.append(tf.TensorSpec([sum(map(_filled, sizes)) if len(sizes) > 1 else sizes[0]], dtype))
    return specs


def _as_float64(columns: Sequence[Tensor]) -> Tensor:
    if len({column.dtype for column in columns}) > 1:
        return joined(columns, tf.float64)
    return joined([tf.concat(columns, 0) if len(columns) > 1 else columns[0]], tf.float64)


def _groups(tensors: Sequence[Tensor]) -> list[list[int]]:
    groups: list[list[int]] = []
    open_groups: dict[Any, tuple[list[int], int]] = {}  # Each with its number of elements.
    for position, tensor in enumerate(tensors):
        size, kind = tensor.shape.num_elements(), (tensor.dtype.base_dtype, tensor.device)
        if not size or size > _MOST_JOINED:
            groups.append([position])
            continue
        group, used = open_groups.get(kind, ([], 0))
        if not group or used + _filled(size) > _MOST_AT_ONCE:
            groups.append(group := [])
            used = 0
        group.append(position)
        open_groups[kind] = group, used + _filled(size)
    return groups


def _joined_group(tensors: Sequence[Tensor], positions: list[int]) -> JoinedTensors:
    first, parts = tensors[positions[0]], []
    sizes = [size for position in positions if (size := tensors[position].shape.num_elements())]
    for position, size in zip(positions, sizes, strict=True) if len(positions) > 1 else ():
        parts += [tensors[position], *filter(None, [_filled(size) - size])]
    with nullcontext() if isinstance(first, tf.Variable) and not tf.executing_eagerly() else beside(first):
        return JoinedTensors(joined(parts or [first], _working_type(first)), positions, sizes)


def _working_type(tensor: Any) -> Any:
    return tf.float64 if tensor.dtype.base_dtype == tf.float64 else tf.float32


def _filled(size: int) -> int:
    return size + -size % _ROW
