"""Brings a traced step's inputs to the host, when asked to. Other steps pay one branch at most."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.capture.step_file import parse_array
from gradviz.engine.capture.step_maker import as_arrays
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, read


class BatchQueue:
    """In a graph it is a list of serialised tensors on the host, which any type and shape fits."""

    def __init__(self) -> None:
        self.wanted = 0
        self._taken: list[list[Array]] = []
        self._is_in_a_graph = False

    def offer(self, inputs: Sequence[Tensor], step: Placement) -> None:
        if tf.executing_eagerly():
            self._taken += [as_arrays(inputs)] if len(self._taken) < self.wanted else []
            return
        (room, items), self._is_in_a_graph = self._variables, True

        def keep() -> None:
            new = tf.stack([str(len(inputs)), *map(tf.io.serialize_tensor, inputs)])
            earlier = tf.reshape(read(items), [-1])
            tf.raw_ops.AssignVariableOp(resource=items.handle, value=tf.concat([earlier, new], 0))
            tf.raw_ops.AssignVariableOp(resource=room.handle, value=read(room) - 1)

        # A branch that is kept whole would bring a GPU's inputs to the host on every step.
        placement = Placement(
            tf.compat.v1.get_default_graph(), on_one_device=step.on_one_device and step.is_on_host
        )
        with placement.measuring(), tf.device(HOST):
            placement.when(read(room) > 0, keep, lambda: None)

    def want(self, count: int) -> None:
        """This and `take` are for between two calls."""
        if self._is_in_a_graph and (count or self.wanted):
            with tf.device(HOST):
                tf.raw_ops.AssignVariableOp(
                    resource=self._variables[0].handle, value=tf.constant(count, tf.int64)
                )
        self.wanted = count

    def take(self) -> list[list[Array]]:
        batches, self._taken = self._taken, []
        if self._is_in_a_graph and self.wanted:
            with tf.device(HOST):
                items = iter(read(self._variables[1]).numpy().tolist())
                tf.raw_ops.AssignVariableOp(
                    resource=self._variables[1].handle, value=tf.constant([], tf.string)
                )
            batches += [[parse_array(next(items)) for _ in range(int(count))] for count in items]
        return batches

    @cached_property
    def _variables(self) -> tuple[Any, Any]:
        """How many more batches to keep, and those that were kept."""
        with tf.init_scope(), tf.device(HOST):
            room = tf_private.new_variable(tf.constant(0, tf.int64))
            return room, tf_private.new_variable(tf.constant([], tf.string), any_shape=True)
