"""The value of a scalar that an op was given, eagerly or in a graph, where it can be known."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from gradviz.engine.ops.op_types import IDENTITY_OR_CAST
from gradviz.engine.ops.placement import outermost
from gradviz.engine.private import tf_private


def is_scalar(tensor: Any) -> bool:
    return isinstance(tensor, tf.Tensor) and tensor.shape.rank == 0 and tensor.dtype.is_numeric


def origin(tensor: Any) -> Any:
    """What a tensor is a copy or a reading of."""
    tensor = outermost(tensor)
    while tf.is_symbolic_tensor(tensor) and tensor.op.type in (*IDENTITY_OR_CAST, "ReadVariableOp"):
        tensor = outermost(tensor.op.inputs[0])
    return tensor


def scalar_value(tensor: Any) -> float | None:
    """For a variable, its value now."""
    if not is_scalar(tensor) or tensor.dtype.is_complex:
        return None
    source = origin(tensor)
    if not isinstance(source, tf_private.EagerTensor):
        value = tf.get_static_value(source) if source.dtype != tf.resource else None
        return None if value is None else float(value)
    if source.dtype == tf.resource:
        with tf.init_scope():
            source = tf.raw_ops.ReadVariableOp(resource=source, dtype=tf_private.resource_dtype(source))
    return float(tf_private.host_array(source))
