"""Keeps the inputs of the first step whose gradients are not finite, before the update spoils the weights."""

from __future__ import annotations

import copy
import math
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.cut import StepCut, kept_type
from gradviz.engine.capture.step_maker import as_arrays
from gradviz.engine.ops import reductions
from gradviz.engine.ops.branches import joined
from gradviz.engine.ops.placement import Placement, outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import new_buffer, read

# Where buffers must be reserved, or copies made on every step, more elements are not worth it.
MOST_ELEMENTS = 2**26
_UNKNOWN_SIZE = 256  # What is reserved for a dimension that the trace leaves open.


def is_bad(norms: Tensor, loss: Tensor | None, adapting_scale: Any | None) -> Tensor:
    """An adapting loss scale overflows now and then by design. That is a fault once it has shrunk to 1."""
    bad = ~tf.reduce_all(tf.math.is_finite(norms))
    if adapting_scale is not None:
        bad &= tf.convert_to_tensor(reductions.number(adapting_scale), tf.float64) <= 1
    return bad if loss is None else bad | ~tf.math.is_finite(loss)


class BadStepBuffers:
    """For a `tf.function`: flat buffers on the device. The integers start with the step and the shapes."""

    def __init__(self, cut: StepCut, placement: Placement, weights: Collection[Any]) -> None:
        self.cut = cut
        self._placement = placement
        # Every replica's copy is the same, so the first stands for all, and none has to leave its device.
        self._weights = {
            id(copy.handle): weight for weight in weights for copy in tf_private.replicas_of(weight)
        }
        firsts: dict[int, Tensor] = {}
        keys = [id(leaf if (weight := self._weight_of(leaf)) is None else weight) for leaf in cut.leaves]
        for key, leaf in zip(keys, cut.leaves, strict=True):
            firsts.setdefault(key, leaf)
        self._distinct = list(firsts.values())  # A weight is kept once, however often it is read.
        places = {key: place for place, key in enumerate(firsts)}
        self._places = [places[key] for key in keys]
        self._shapes = [
            tf_private.resource_shape(leaf) if leaf.dtype == tf.resource else leaf.shape
            for leaf in self._distinct
        ]
        if any(shape.rank is None for shape in self._shapes) or any(
            kept_type(leaf) is None for leaf in cut.leaves
        ):
            raise KnownLimit("an input's rank or type is unknown")
        self._types = [_buffer_type(kept_type(leaf)) for leaf in self._distinct]
        room = {tf.int64: 1 + sum(shape.rank for shape in self._shapes)}
        for shape, dtype in zip(self._shapes, self._types, strict=True):
            room[dtype] = room.get(dtype, 0) + math.prod(
                _UNKNOWN_SIZE if size is None else size for size in shape
            )
        self._room = room if placement.compiled else None  # XLA's variables cannot change shape.
        if self._room and sum(room.values()) > MOST_ELEMENTS:
            raise KnownLimit("the step's inputs are too large to keep")
        self._sizes = {dtype: size if self._room else 1 for dtype, size in room.items()}
        self._buffers = self._new_buffers(placement)

    @property
    def buffers(self) -> list[Any]:
        return list(self._buffers.values())

    def anew(self, placement: Placement) -> BadStepBuffers:
        """An empty one for the same ops."""
        other = copy.copy(self)
        other._buffers = self._new_buffers(placement)
        return other

    def empty(self) -> None:
        """Make room for the next bad step. Call it eagerly."""
        integers = self._buffers[tf.int64]
        with tf.device(integers.device):
            nothing = tf.fill([self._sizes[tf.int64]], tf.constant(-1, tf.int64))
            tf.raw_ops.AssignVariableOp(resource=integers.handle, value=nothing)

    def keep_if(self, bad: Tensor, step: Tensor) -> None:
        first = bad & (tf.reshape(read(self._buffers[tf.int64]), [-1])[0] < 0)
        self._placement.when(first, lambda: self._write(step), lambda: None)

    def take(self) -> tuple[int, list[Any]] | None:
        """Return the step and its leaves' values, if there was a bad step. Call it eagerly."""
        integers = read(self._buffers[tf.int64])
        if int(integers[0]) < 0:
            return None
        flat = dict(zip(self._buffers, as_arrays(list(map(read, self.buffers))), strict=True))
        step, *sizes = flat[tf.int64][: 1 + sum(shape.rank for shape in self._shapes)].tolist()
        starts, values = dict.fromkeys(flat, 0) | {tf.int64: 1 + len(sizes)}, []
        for leaf, shape, dtype in zip(self._distinct, self._shapes, self._types, strict=True):
            own, sizes = sizes[: shape.rank], sizes[shape.rank :]
            start, starts[dtype] = starts[dtype], starts[dtype] + math.prod(own)
            if starts[dtype] > len(flat[dtype]):
                raise KnownLimit("the batch was too large to keep")
            original: Any = kept_type(leaf)
            values.append(
                flat[dtype][start : starts[dtype]].reshape(own).astype(original.as_numpy_dtype, copy=False)
            )
        return step, [values[place] for place in self._places]

    def _new_buffers(self, placement: Placement) -> dict[Any, Any]:
        return {
            dtype: new_buffer(
                placement.device, [size], dtype, -1 if dtype == tf.int64 else 0, any_shape=not self._room
            )
            for dtype, size in self._sizes.items()
        }

    def _write(self, step: Tensor) -> None:
        values = [self._value(leaf) for leaf in self._distinct]
        parts: dict[Any, list[Tensor]] = {dtype: [] for dtype in self._buffers}
        parts[tf.int64] = [step, *_shapes(values)]
        for value, dtype in zip(values, self._types, strict=True):
            parts[dtype].append(value)
        for dtype in sorted(parts, key=lambda dtype: dtype == tf.int64):  # The step last: it says "ready".
            flat = joined(parts[dtype], dtype)
            buffer = self._buffers[dtype]
            if self._room:
                flat = flat[: self._room[dtype]]
                flat = tf.reshape(tf.pad(flat, [[0, self._room[dtype] - tf.size(flat)]]), [self._room[dtype]])
            tf.raw_ops.AssignVariableOp(resource=buffer.handle, value=flat)

    def _value(self, leaf: Tensor) -> Tensor:
        # Reading a weight again costs nothing on other steps; holding on to its first reading does.
        if (weight := self._weight_of(leaf)) is not None:
            return weight if weight.shape.is_fully_defined() else read(weight)
        is_handle = leaf.dtype == tf.resource
        return tf.raw_ops.ReadVariableOp(resource=leaf, dtype=kept_type(leaf)) if is_handle else leaf

    def _weight_of(self, leaf: Tensor) -> Any | None:
        handle = leaf.op.inputs[0] if leaf.op.type == "ReadVariableOp" else leaf
        return self._weights.get(id(outermost(handle))) if handle.dtype == tf.resource else None


def _shapes(values: list[Tensor]) -> Iterator[Tensor]:
    """Known shapes in a row are one constant, which keeps the trace short."""
    for is_known, run in groupby(values, lambda value: value.shape.is_fully_defined()):
        if is_known:
            yield tf.constant([size for value in run for size in value.shape.as_list()], tf.int64)
        else:
            yield from (tf.shape(value, tf.int64) for value in run)


def _buffer_type(dtype: Any) -> Any:
    """Its own, if a GPU can join tensors of that type. So a batch of images stays in bytes."""
    if dtype in (tf.uint8, tf.bool, tf.float16, tf.bfloat16, tf.float64) or dtype.is_complex:
        return dtype
    return tf.float32 if dtype.is_floating else tf.int64
