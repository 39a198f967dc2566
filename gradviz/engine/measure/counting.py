"""Histograms of many gradients in one pass, at a cost that does not grow with their size."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from gradviz.core import histograms as cells
from gradviz.engine.measure.stacks import Stacks
from gradviz.engine.ops import reductions
from gradviz.engine.private.tf_private import Tensor

_PRIME = 2_654_435_761
_GOLDEN = (math.sqrt(5) - 1) / 2
# Of a float64. Its bits give the octave exactly, where a logarithm errs at bounds such as 0.5.
_MANTISSA_BITS, _NOT_FINITE, _BIAS = 52, 0x7FF, 1022


def histograms(stacks: Stacks, scale: Tensor | None) -> Tensor:
    """Return each tensor's cells, one after the other. `scale` is the loss scale to remove."""
    values, is_element = _spread_elements(stacks)
    count = len(stacks.tensors)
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
    starts = cells.WIDTH * np.arange(count, dtype=np.int32)[:, None]
    counts = tf.math.unsorted_segment_sum(tf.cast(is_element, tf.int32), places + starts, cells.WIDTH * count)
    table = tf.concat([top - _BIAS, tf.reshape(counts, [-1, cells.WIDTH])[:, cells.ZERO :]], 1)
    return tf.cast(tf.reshape(table, [-1]), tf.float64)


def _spread_elements(stacks: Stacks) -> tuple[Tensor, Tensor]:
    """A row of elements for each tensor. A small one's row repeats it; the mask leaves the repeats out."""
    known = [tensor.shape.num_elements() for tensor in stacks.tensors]
    length = min(cells.MOST_ELEMENTS, max(size or cells.MOST_ELEMENTS for size in known))
    counter = np.arange(length, dtype=np.int64)
    dtype = tf.float64 if any(tensor.dtype == tf.float64 for tensor in stacks.tensors) else tf.float32
    rows = []
    for matrix in [*stacks.matrices, *(tf.reshape(stacks.tensors[one], [1, -1]) for one in stacks.alone)]:
        if size := matrix.shape.as_list()[1]:
            places = counter * _stride(size) % size
        else:  # It may be empty.
            places = tf.constant(counter * _PRIME) % tf.maximum(tf.size(matrix, tf.int64), 1)
            matrix = tf.pad(matrix, [[0, 0], [0, 1]])
        rows.append(tf.cast(tf.raw_ops.GatherV2(params=matrix, indices=places, axis=1), dtype))
    sizes = reductions.vector(
        [
            reductions.number(tf.size(tensor, tf.int64)) if size is None else size
            for tensor, size in zip(stacks.tensors, known, strict=True)
        ]
    )
    is_element = tf.less(counter.astype(np.float64), tf.reshape(sizes, [-1, 1]))
    return tf.cast(stacks.reorder(tf.concat(rows, 0)), tf.float64), is_element


def _stride(size: int) -> int:
    """One that shares no factor with the size meets no element twice, and favours no row or column."""
    stride = round(size * _GOLDEN)
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
