"""Variables of our own on a device, and reading any variable unseen."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

HOST = "/device:CPU:0"


def is_same_device(first: str, second: str) -> bool:
    return first == second or _kind_and_number(first) == _kind_and_number(second)


@functools.cache
def _kind_and_number(device: str) -> tuple[str, int]:
    spec = tf.DeviceSpec.from_string(device)
    return spec.device_type, spec.device_index or 0


def new_buffer(device: str, shape: Sequence[int], dtype: Any, value: float, any_shape: bool = False) -> Any:
    """A variable that outlives the trace in progress."""
    with tf.init_scope(), tf.device(device):
        return tf_private.new_variable(
            tf.fill(list(shape), tf.constant(np.array(value, dtype.as_numpy_dtype))), any_shape
        )


def read(variable: Any) -> Tensor:
    """The variable's value, uncast and unseen by tapes."""
    if not hasattr(variable, "handle"):  # A TF1 reference variable.
        return variable.read_value()
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)
