"""A traced step's time. TensorFlow refuses it under op determinism, which can be set at any moment."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, new_buffer, read

_follows_determinism = False


def follow_determinism() -> None:
    """Say that `on_determinism` will hear of every change. Until then no step asks for the time."""
    global _follows_determinism
    _follows_determinism = True


def on_determinism(original: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    if _switch.cache_info().currsize:
        with tf_private.eager_mode():
            value = tf.constant(not tf_private.is_deterministic())
            tf.raw_ops.AssignVariableOp(resource=_switch().handle, value=value)
    return result


def is_running() -> Tensor | bool:
    """False if that is known while tracing, and else a tensor."""
    return read(_switch()) if _follows_determinism and not tf_private.is_deterministic() else False


def now() -> Tensor:
    return tf.timestamp()


def unknown() -> Tensor:
    return tf.constant(np.nan, tf.float64)


@functools.cache
def _switch() -> Any:
    return new_buffer(HOST, (), tf.bool, True)
