"""Exact statistics of many tensors in few ops: each op that the probe adds to a graph lengthens its trace."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.ops.branches import joined
from gradviz.engine.ops.placement import beside
from gradviz.engine.private.tf_private import Tensor

_ROW = 128  # Elements.
_MOST_JOINED = 2**21  # A larger tensor is not copied.
_MOST_AT_ONCE = 2**22  # This bounds every temporary but a difference.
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
        if len(self.groups) == self.count:  # Each is one row.
            return units * tf.sqrt(squares)
        common = tf.math.unsorted_segment_max(units, owners, self.count)
        shares = squares * tf.square(units / tf.raw_ops.Gather(params=common, indices=owners))
        return common * tf.sqrt(tf.math.unsorted_segment_sum(shares, owners, self.count))

    def max_abs_and_nonzeros(self) -> tuple[Tensor, Tensor]:
        """A NaN may or may not show in the first."""

        def count(piece: Tensor) -> Tensor:
            return tf.cast(tf.raw_ops.NotEqual(x=piece, y=self._constant(0, piece.dtype)), piece.dtype)

        (largest, nonzeros), owners = self._by_row(
            lambda rows: [self._largest(rows), self._sum(count, rows)], ()
        )
        largest = tf.maximum(tf.math.unsorted_segment_max(largest, owners, self.count), 0)
        return largest, tf.math.unsorted_segment_sum(nonzeros, owners, self.count)

    def _scaled_squares(self, rows: Tensor) -> list[Tensor]:
        """Each row's unit, and its sum of squares in that unit."""
        limit = _UNIT_RANGE[rows.dtype]
        high, low = self._constant(limit, rows.dtype), self._constant(1 / limit, rows.dtype)
        units = tf.raw_ops.Maximum(x=tf.raw_ops.Minimum(x=self._largest(rows), y=high), y=low)

        def square(piece: Tensor) -> Tensor:
            # The offset is too small to count. Without it, XLA may square a constant before it divides.
            return tf.raw_ops.SquaredDifference(x=tf.raw_ops.RealDiv(x=piece, y=units), y=low)

        return [units, self._sum(square, rows)]

    def _largest(self, rows: Tensor) -> Tensor:
        if not _is_too_large(rows):
            return self._reduced(tf.raw_ops.Max, tf.raw_ops.Abs(x=rows))
        highest, lowest = self._reduced(tf.raw_ops.Max, rows), self._reduced(tf.raw_ops.Min, rows)
        return tf.raw_ops.Maximum(x=highest, y=tf.raw_ops.Neg(x=lowest))

    def _sum(self, of_elements: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        if not _is_too_large(rows):
            return self._reduced(tf.raw_ops.Sum, of_elements(rows))
        whole, rest = divmod(rows.shape.num_elements(), _MOST_AT_ONCE)
        sums: list[Tensor] = []
        for piece in tf.split(rows, [_MOST_AT_ONCE] * whole + [rest] * bool(rest)):
            with tf.control_dependencies(sums[-1:]):  # Or all their temporaries would be there at once.
                sums.append(self._reduced(tf.raw_ops.Sum, of_elements(piece)))
        return self._reduced(tf.raw_ops.Sum, tf.cast(tf.concat(sums, 0), tf.float64))

    def _reduced(self, op: Callable[..., Tensor], rows: Tensor) -> Tensor:
        return op(input=rows, axis=self._constant(-1), keep_dims=True)

    def _by_row(
        self, reduce: Callable[[Tensor], list[Tensor]], minus: Sequence[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        """Return each statistic for all rows, and the position of each row's tensor. A lone one is a row."""
        results: list[list[Tensor]] = []
        owners = []
        for at, group in enumerate(self.groups):
            with beside(group.flat), tf.control_dependencies(results[-1] if results else []):
                rows, is_lone = group.flat - minus[at] if minus else group.flat, len(group.positions) == 1
                if not is_lone:
                    rows = tf.raw_ops.Reshape(tensor=rows, shape=self._constant((-1, _ROW)))
                results.append(reduce(rows))
                owners.append(group.positions if is_lone else np.repeat(group.positions, group.rows))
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


def _is_too_large(rows: Tensor) -> bool:
    """Only a lone tensor can be."""
    return (rows.shape.num_elements() or 0) > _MOST_AT_ONCE


def _as_float64(columns: Sequence[Tensor]) -> Tensor:
    runs = [list(run) for _, run in groupby(columns, lambda column: (column.dtype, column.shape.rank))]
    return joined([tf.concat(run, 0) if len(run) > 1 else run[0] for run in runs], tf.float64)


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
