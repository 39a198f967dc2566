"""Histograms of many gradients in one pass, at a cost that does not grow with their size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import histograms as cells
from gradviz.engine.measure.tensor_rows import JoinedTensors, TensorRows
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import beside
from gradviz.engine.private.tf_private import Tensor

_PRIME = 2_654_435_761
_GOLDEN = (math.sqrt(5) - 1) / 2
# Of a float64. Its bits give the octave exactly, where a logarithm errs at bounds such as 0.5.
_MANTISSA_BITS, _NOT_FINITE, _BIAS = 52, 0x7FF, 1022


def histograms(laid_out: TensorRows, gradients: Sequence[Any], scale: Tensor | None) -> Tensor:
    """Return each tensor's cells, one after the other. `scale` is the loss scale to remove.

    It counts in int64 and floats, since a GPU keeps int32 on the host.
    """
    values, is_element = _spread_elements(laid_out)
    if any(is_sparse := [isinstance(gradient, tf.IndexedSlices) for gradient in gradients]):
        is_element &= tf.not_equal(values, 0) | ~np.array(is_sparse)[:, None]  # Zeros fill its unused rows.
    if scale is not None:
        values /= scale
    bits = tf.bitwise.right_shift(tf.bitcast(values, tf.int64), _int64(_MANTISSA_BITS))
    exponents = tf.bitwise.bitwise_and(bits, _int64(_NOT_FINITE))
    is_finite = exponents < _NOT_FINITE
    top = tf.reduce_max(exponents * tf.cast(is_finite, tf.int64), axis=1, keepdims=True)
    signs = tf.where(bits < 0, _int64(cells.NEGATIVE), _int64(cells.POSITIVE))
    places = tf.where(
        exponents > 0, tf.minimum(top - exponents, cells.OCTAVES - 1) + signs, _int64(cells.ZERO)
    )
    places = tf.where(is_finite, places, _int64(cells.NON_FINITE))
    starts = cells.WIDTH * np.arange(laid_out.count, dtype=np.int64)[:, None]
    ones = tf.cast(is_element, tf.float32)
    counts = tf.math.unsorted_segment_sum(ones, places + starts, cells.WIDTH * laid_out.count)
    table = [tf.cast(top - _BIAS, tf.float32), tf.reshape(counts, [-1, cells.WIDTH])[:, cells.ZERO :]]
    return tf.cast(tf.reshape(tf.concat(table, 1), [-1]), tf.float64)


def _spread_elements(laid_out: TensorRows) -> tuple[Tensor, Tensor]:
    """A row of elements for each tensor. A small one's row repeats it; the mask leaves the repeats out."""
    known = [size for group in laid_out.groups for size in group.sizes or [cells.MOST_ELEMENTS]]
    counter = np.arange(min(cells.MOST_ELEMENTS, max(known)), dtype=np.int64)
    rows, sizes = [], []
    for group in laid_out.groups:
        with beside(group.flat):
            rows.append(tf.cast(_spread(group, counter), tf.float64))
            sizes += group.sizes or [tf.cast(tf.size(group.flat, tf.int64), tf.float64)]
    order = np.argsort([position for group in laid_out.groups for position in group.positions])
    values = tf.raw_ops.Gather(params=tf.concat(rows, 0), indices=order)
    lengths = tf.reshape(reductions.vector([sizes[at] for at in order]), [-1, 1])
    return values, tf.less(counter.astype(np.float64), lengths)


def _spread(group: JoinedTensors, counter: Any) -> Tensor:
    if not group.sizes:  # It may be empty.
        places = _int64(counter[None] * _PRIME) % tf.maximum(tf.size(group.flat, tf.int64), 1)
        return tf.raw_ops.Gather(params=tf.pad(group.flat, [[0, 1]]), indices=places)
    strides, sizes, starts = np.array([[*map(_stride, group.sizes)], group.sizes, group.starts])[:, :, None]
    if len(group.sizes) == 1:
        return tf.raw_ops.Gather(params=group.flat, indices=counter * strides % sizes)
    places = _int64(counter) * _int64(strides) % _int64(sizes) + _int64(starts)  # As a constant it is large.
    return tf.raw_ops.Gather(params=group.flat, indices=places)


def _int64(value: Any) -> Tensor:
    return tf.constant(value, tf.int64)


def _stride(size: int) -> int:
    """One that shares no factor with the size meets no element twice, and favours no row or column."""
    stride = round(size * _GOLDEN)
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
