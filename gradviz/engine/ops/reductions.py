"""What the probe needs of one tensor: its elements, its size and its true norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.ops.placement import beside
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

# Sums of float32 squares are exact well inside float32's range. This is the natural log of 1e25.
_SAFE_LOG_RANGE = 57.0
_SAFE_LOW, _SAFE_HIGH = math.exp(-_SAFE_LOG_RANGE), math.exp(_SAFE_LOG_RANGE)
_LEAST_MEAN_SQUARE = 1e-32  # The squares that float32 loses, below 1e-38, are a millionth of it.
_LARGE = 1 << 20  # From here on, a wider copy of an array is worth avoiding.
_MOST_LISTED_ROWS = 1 << 18  # Up to here, a list with a place for each row of a table is cheaper than a sort.
_SHORT = 1 << 14  # Up to here, a plain float32 dot product loses nothing that matters.


def elements(gradient: Any) -> Tensor:
    """A tensor with the gradient's non-zero elements. Repeated sparse rows are summed, never densified."""
    if isinstance(gradient, tf.RaggedTensor):
        return real(gradient.flat_values)
    if isinstance(gradient, tf.IndexedSlices):
        return real(summed_rows(gradient, widened(gradient.values)))
    return real(gradient)


def stored_values(gradient: Any) -> Tensor:
    """The values as `tf.clip_by_*` sees them, with repeated rows apart."""
    return real(gradient.values) if isinstance(gradient, tf.IndexedSlices) else elements(gradient)


def summed_rows(gradient: Any, values: Tensor) -> Tensor:
    """Add up the `values` that have the same index in a sparse gradient. The other rows are zero.

    The size of `tf.unique`'s result depends on the data, which XLA cannot compile and a GPU has to tell the
    host. And a GPU keeps int32 on the host.
    """
    with beside(values):
        indices = tf.cast(gradient.indices, tf.int64)
        count, table_rows = tf.size(indices), _table_rows(gradient)
        if table_rows is not None and table_rows <= (indices.shape.num_elements() or 0):
            # The table is the shorter. XLA shares this op with an optimizer that makes the gradient dense.
            return tf.math.unsorted_segment_sum(values, gradient.indices, table_rows)
        if table_rows is None or table_rows > _MOST_LISTED_ROWS:
            ordered, order = tf.math.top_k(indices, count)
            is_new = tf.not_equal(ordered, tf.concat([ordered[:1], ordered[:-1]], 0))
            rows = tf.cumsum(tf.cast(is_new, tf.int64))
            return tf.math.unsorted_segment_sum(tf.gather(values, order), rows, count)
        # A repeated index stands for its last place in the batch, unless the table proves shorter.
        places = tf.cast(tf.range(tf.size(indices, tf.int64)), tf.float64)
        last = tf.maximum(tf.math.unsorted_segment_max(places, indices, table_rows), -1)
        last_places = tf.cast(tf.gather(last, tf.maximum(indices, 0)), tf.int64)
        rows = tf.where((table_rows <= count) | (indices < 0), indices, last_places)
        return tf.math.unsorted_segment_sum(values, rows, tf.minimum(count, table_rows))


def _table_rows(gradient: Any) -> int | None:
    shape = None if gradient.dense_shape is None else tf.get_static_value(gradient.dense_shape)
    return None if shape is None else int(shape[0])


def real(tensor: Tensor) -> Tensor:
    return tf.abs(tensor) if tensor.dtype.is_complex else tensor


def size(gradient: Any) -> Tensor:
    """How many elements the gradient has as a dense tensor."""
    if isinstance(gradient, tf.IndexedSlices):
        return number(tf.reduce_prod(tf.cast(gradient.dense_shape, tf.float64)))
    known = elements(gradient).shape.num_elements()
    return max(known, 1) if known is not None else tf.maximum(number(tf.size(elements(gradient))), 1)


def safe_log_range(size: int | None) -> float:
    """Wider for a small tensor. Else a bias whose gradient cancels would make every step a rare one."""
    return max(_SAFE_LOG_RANGE, -math.log(size * _LEAST_MEAN_SQUARE)) if size else _SAFE_LOG_RANGE


def is_in_safe_range(squares: Any) -> Any:
    return (squares > _SAFE_LOW) & (squares < _SAFE_HIGH)


def norm(values: Any) -> float:
    """The L2 norm of an array or an eager tensor, where squares leave its own range too."""
    array = on_host(values)
    return _host_norm(np.ravel(values.numpy() if array is None else array))


def difference_norm(first: Any, second: Any) -> float:
    with np.errstate(all="ignore"):
        return norm(np.subtract(first, second, dtype=np.float64))


def all_below_infinity(tensor: Tensor) -> bool:
    """For an eager tensor. A NaN is not below."""
    array = on_host(tensor)
    return bool(tf.reduce_all(tensor < math.inf) if array is None else (array < math.inf).all())


def beyond(tensor: Tensor, low: Any, high: Any) -> Tensor:
    """Which elements lie outside the bounds, as compared in the tensor's own type."""
    low, high = (
        tf.cast(tf.convert_to_tensor(bound, dtype_hint=tensor.dtype), tensor.dtype) for bound in (low, high)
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
    """In float64. Eager tensors are read from their device in one go."""
    if all(isinstance(number, int | float) for number in numbers):
        return np.array(numbers, np.float64)
    joined = tf.stack([tf.convert_to_tensor(number, tf.float64) for number in numbers])
    return joined.numpy() if tf.executing_eagerly() else joined


def widened(tensor: Tensor) -> Tensor:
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
            if is_in_safe_range(square):
                return math.sqrt(square)
        wide = np.abs(array).astype(np.float64)
        largest = float(wide.max(initial=0))
        return largest * math.sqrt(np.square(wide / largest).sum()) if 0 < largest < math.inf else largest
