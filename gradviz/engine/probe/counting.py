"""Histograms of many gradients in one pass, at a cost that does not grow with their size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from gradviz.core import histograms as cells
from gradviz.engine.private import Tensor

_PRIME = 2_654_435_761
_GOLDEN = (math.sqrt(5) - 1) / 2
# Of a float64. Its bits give the octave exactly, where a logarithm errs at bounds such as 0.5.
_MANTISSA_BITS, _NOT_FINITE, _BIAS = 52, 0x7FF, 1022


def histograms(tensors: Sequence[Tensor], scale: Tensor | None) -> Tensor:
    """Return each tensor's cells, one after the other. `scale` is the loss scale to remove."""
    values, is_element = _spread_elements(tensors)
    if scale is not None:
        values /= scale
    bits = tf.bitwise.right_shift(tf.bitcast(values, tf.int64), tf.constant(_MANTISSA_BITS, tf.int64))
    exponents = tf.cast(tf.bitwise.bitwise_and(bits, tf.constant(_NOT_FINITE, tf.int64)), tf.int32)
    is_finite = exponents < _NOT_FINITE
    top = tf.reduce_max(tf.where(is_finite, exponents, 0), axis=1, keepdims=True)
    places = tf.minimum(top - exponents, cells.OCTAVES - 1) + tf.where(
        bits < 0, cells.NEGATIVE, cells.POSITIVE
    )
    places = tf.where(is_finite, tf.where(exponents > 0, places, cells.ZERO), cells.NON_FINITE)
    starts = cells.WIDTH * np.arange(len(tensors), dtype=np.int32)[:, None]
    counts = tf.math.unsorted_segment_sum(
        tf.cast(is_element, tf.int32), places + starts, cells.WIDTH * len(tensors)
    )
    table = tf.concat([top - _BIAS, tf.reshape(counts, [-1, cells.WIDTH])[:, cells.ZERO :]], 1)
    return tf.cast(tf.reshape(table, [-1]), tf.float64)


def _spread_elements(tensors: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """A row of elements for each tensor. A small one's row repeats it; the mask leaves the repeats out."""
    known = [tensor.shape.num_elements() for tensor in tensors]
    length = min(cells.MOST_ELEMENTS, max(size or cells.MOST_ELEMENTS for size in known))
    sizes = tf.stack(
        [
            tf.size(tensor, tf.int64) if size is None else tf.constant(size, tf.int64)
            for tensor, size in zip(tensors, known, strict=True)
        ]
    )[:, None]
    counter = tf.range(length, dtype=tf.int64)
    strides = np.array([_stride(size) for size in known], np.int64)[:, None]
    places = tf.unstack(counter * strides % tf.maximum(sizes, 1), len(tensors))
    dtype = tf.float64 if any(tensor.dtype == tf.float64 for tensor in tensors) else tf.float32
    rows = []
    for tensor, size, place in zip(tensors, known, places, strict=True):
        flat = tensor if tensor.shape.rank == 1 else tf.reshape(tensor, [-1])
        flat = flat if size else tf.pad(flat, [[0, 1]])  # It may be empty.
        rows.append(tf.cast(tf.raw_ops.Gather(params=flat, indices=place), dtype))
    return tf.cast(tf.stack(rows), tf.float64), counter < sizes


def _stride(size: int | None) -> int:
    """One that shares no factor with the size meets no element twice, and favours no row or column."""
    if not size:
        return _PRIME
    stride = round(size * _GOLDEN)
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
