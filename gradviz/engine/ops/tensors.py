"""What a graph's tensor says of itself, as plain values."""

from __future__ import annotations

import tensorflow as tf


def static_shape(tensor: tf.Tensor) -> tuple[int | None, ...] | None:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def tensor_name(tensor: tf.Tensor) -> str:
    return str(tensor.name.removesuffix(":0"))
