"""Brings a traced step's inputs to the host, when asked to. Other steps pay one branch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.capture.step_file import parse_array
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, read


class KeptBatch(NamedTuple):
    signature: str  # Of the step that it was given to.
    arrays: list[Array]


class BatchQueue:
    """One list of serialised tensors, so that any type and shape fits and no device's memory is taken."""

    def __init__(self) -> None:
        with tf.init_scope(), tf.device(HOST):
            self._wanted = tf_private.new_variable(tf.constant(0, tf.int64))
            self._items = tf_private.new_variable(tf.constant([], tf.string), any_shape=True)

    def offer(self, signature: str, inputs: Sequence[Tensor]) -> None:
        def keep() -> None:
            items = tf.stack([f"{signature} {len(inputs)}", *map(tf.io.serialize_tensor, inputs)])
            earlier = tf.reshape(read(self._items), [-1])
            tf.raw_ops.AssignVariableOp(resource=self._items.handle, value=tf.concat([earlier, items], 0))
            tf.raw_ops.AssignVariableOp(resource=self._wanted.handle, value=read(self._wanted) - 1)

        placement = Placement(None if tf.executing_eagerly() else tf.compat.v1.get_default_graph())
        with placement.measuring(), tf.device(HOST):
            is_wanted = read(self._wanted) > 0
            placement.when(bool(is_wanted) if placement.graph is None else is_wanted, keep, lambda: None)

    def want(self, count: int) -> None:
        """This and `take` are for between two calls."""
        with tf.device(HOST):
            tf.raw_ops.AssignVariableOp(resource=self._wanted.handle, value=tf.constant(count, tf.int64))

    def take(self) -> list[KeptBatch]:
        with tf.device(HOST):
            items = iter(read(self._items).numpy().tolist())
            tf.raw_ops.AssignVariableOp(resource=self._items.handle, value=tf.constant([], tf.string))
        heads = (head.decode().split() for head in items)
        return [
            KeptBatch(name, [parse_array(next(items)) for _ in range(int(count))]) for name, count in heads
        ]
