"""True statistics of one tensor, in float64.

Each takes a symbolic tensor, an eager one or an array. Eager tensors on the CPU are reduced by NumPy,
which costs a tenth of dispatching the same TensorFlow ops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

# Sums of float32 squares are exact well inside float32's range. This is the natural log of 1e25.
SAFE_LOG_RANGE = 57.0
_SAFE_LOW, _SAFE_HIGH = math.exp(-SAFE_LOG_RANGE), math.exp(SAFE_LOG_RANGE)
_LARGE = 1 << 20  # From here on, a wider copy of a tensor is worth avoiding.
_SHORT = 1 << 14  # Up to here, a plain float32 dot product loses nothing that matters.


def elements(gradient: Any, static_shapes: bool = False) -> Tensor:
    """A tensor with the gradient's non-zero elements. Repeated sparse rows are summed, never densified."""
    if isinstance(gradient, tf.RaggedTensor):
        return real(gradient.flat_values)
    if isinstance(gradient, tf.IndexedSlices):
        rows, count = distinct_rows(gradient.indices, static_shapes)
        return real(tf.math.unsorted_segment_sum(_widened(gradient.values), rows, count))
    return real(gradient)


def stored_values(gradient: Any) -> Tensor:
    """The values as `tf.clip_by_*` sees them, with repeated rows apart."""
    return real(gradient.values) if isinstance(gradient, tf.IndexedSlices) else elements(gradient)


def distinct_rows(indices: Tensor, static_shapes: bool) -> tuple[Tensor, Tensor]:
    """Number the distinct indices, and bound their count."""
    if not static_shapes:
        distinct, rows = tf.unique(indices)
        return rows, tf.size(distinct)
    # The size of `unique`'s result depends on the data, which a GPU would have to tell the host.
    return tf.searchsorted(tf.sort(indices), indices), tf.size(indices)


def real(tensor: Tensor) -> Tensor:
    return tf.abs(tensor) if tensor.dtype.is_complex else tensor


def size(gradient: Any) -> Tensor:
    """How many elements the gradient has as a dense tensor."""
    if isinstance(gradient, tf.IndexedSlices):
        return number(tf.reduce_prod(tf.cast(gradient.dense_shape, tf.float64)))
    known = elements(gradient).shape.num_elements()
    return max(known, 1) if known is not None else tf.maximum(number(tf.size(elements(gradient))), 1)


def half_square(tensor: Tensor) -> Tensor:
    """Half the sum of squares in float32, in one pass. Exact only inside `SAFE_LOG_RANGE`."""
    return tf.cast(tf.nn.l2_loss(_widened(tensor)), tf.float32)


def norm(tensor: Tensor, by_row: bool = False) -> Tensor:
    """The L2 norm, where squares leave the tensor's own range too."""
    if by_row:
        return tf.sqrt(tf.reduce_sum(tf.square(tf.cast(tensor, tf.float64)), 1))
    if (array := on_host(tensor)) is not None:
        return _host_norm(array.ravel())
    if tensor.dtype == tf.float64:
        return _scaled_norm(tensor)
    if _is_large(tensor) and tensor.dtype == tf.float32:
        half = tf.nn.l2_loss(tensor)
        is_exact = tf.abs(tf.math.log(half)) < SAFE_LOG_RANGE
        with tf_private.without_intermediates():
            return tf.cond(is_exact, lambda: tf.sqrt(2 * number(half)), lambda: _scaled_norm(tensor))
    return number(tf.sqrt(2 * tf.nn.l2_loss(tf.cast(tensor, tf.float64))))


def _is_large(tensor: Tensor) -> bool:
    """XLA makes no copy, and a TensorFlow 1 graph would keep a branch's mark."""
    is_plain = tf.executing_eagerly() or (tf.inside_function() and not tf_private.is_compiled(tensor.graph))
    return bool(is_plain and (tensor.shape.num_elements() or 0) >= _LARGE)


def _scaled_norm(tensor: Tensor) -> Tensor:
    largest = _largest(tensor)
    unit = tf.where(tf.math.is_finite(largest) & (largest > 0), largest, tf.ones_like(largest))
    return number(unit) * tf.sqrt(2 * number(tf.nn.l2_loss(tensor / unit)))


def difference_norm(first: Tensor, second: Tensor, by_row: bool = False) -> Tensor:
    if isinstance(first, np.ndarray | np.generic):
        with np.errstate(all="ignore"):
            return norm(np.subtract(first, second, dtype=np.float64))
    return norm(_widened(first) - _widened(second), by_row)


def max_abs(tensor: Tensor, by_row: bool = False) -> Tensor:
    if by_row:
        return tf.cast(tf.reduce_max(tf.abs(_widened(tensor)), 1), tf.float64)
    if (array := on_host(tensor)) is not None:
        return float(np.maximum(array.max(initial=0), -array.min(initial=0)))
    return number(tf.maximum(_largest(_widened(tensor)), 0))


def _largest(tensor: Tensor) -> Tensor:
    if _is_large(tensor):
        return tf.maximum(tf.reduce_max(tensor), -tf.reduce_min(tensor))
    return tf.reduce_max(tf.abs(tensor))


def count_nonzero(tensor: Tensor, by_row: bool = False) -> Tensor:
    if by_row:
        return tf.cast(tf.math.count_nonzero(tensor, 1), tf.float64)
    if (array := on_host(tensor)) is not None:
        return float(np.count_nonzero(array))
    fits = (tensor.shape.num_elements() or 2**31) < 2**31
    return number(tf.math.count_nonzero(tensor, dtype=tf.int32 if fits and _is_large(tensor) else tf.int64))


def all_below_infinity(tensor: Tensor) -> bool:
    """For an eager tensor. A NaN is not below."""
    array = on_host(tensor)
    return bool(tf.reduce_all(tensor < math.inf) if array is None else (array < math.inf).all())


def beyond(tensor: Tensor, low: Any, high: Any) -> Tensor:
    """Which elements lie outside the bounds, as compared in the tensor's own type."""
    if (array := on_host(tensor)) is not None:
        with np.errstate(all="ignore"):
            return (array < np.asarray(low, array.dtype)) | (array > np.asarray(high, array.dtype))
    low, high = (
        tf.cast(tf.convert_to_tensor(one, dtype_hint=tensor.dtype), tensor.dtype) for one in (low, high)
    )
    return (tensor < low) | (tensor > high)


def number(value: Any) -> Tensor:
    """A scalar in float64: a float if it is known now, else a tensor."""
    if isinstance(value, int | float | np.generic | np.ndarray):
        return float(value)
    if (variable := tf_private.plain_variable(value)) is not None:
        value = read(variable)
    if isinstance(value, tf_private.EagerTensor):
        return float(tf_private.host_array(value).item())
    return tf.cast(value if value.shape.rank == 0 else tf.reshape(value, []), tf.float64)


def vector(numbers: Sequence[Tensor]) -> Tensor:
    if all(isinstance(one, int | float) for one in numbers):
        return np.array(numbers, np.float64)
    return tf.stack([tf.convert_to_tensor(one, tf.float64) for one in numbers])


def _widened(tensor: Tensor) -> Tensor:
    return tf.cast(tensor, tf.float32) if tensor.dtype.size < 4 else tensor


def on_host(tensor: Tensor) -> Any | None:
    """Its elements without a copy, or None if they are not in the host's memory."""
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor)
    if (
        isinstance(tensor, tf_private.EagerTensor)
        and tensor.backing_device.rpartition("device:")[2][:3] == "CPU"
    ):
        return tf_private.host_array(tensor)
    return None


def _host_norm(array: Any) -> float:
    if array.size > _LARGE:
        return _host_norm(
            np.array([_host_norm(array[at : at + _LARGE]) for at in range(0, array.size, _LARGE)])
        )
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and array.itemsize >= 4:
            # NumPy's own loop, because BLAS would start threads that fight TensorFlow's.
            square = float(np.einsum("i,i", array, array) if array.size <= _SHORT else np.square(array).sum())
            if _SAFE_LOW < square < _SAFE_HIGH:
                return math.sqrt(square)
        wide = array.astype(np.float64)
        largest = float(np.abs(wide).max(initial=0))
        return largest * math.sqrt(np.square(wide / largest).sum()) if 0 < largest < math.inf else largest
