"""Works out what a stored graph must be fed, from the ops that take each input."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import tensorflow as tf

from gradviz.engine.model.ports import Shape, Target
from gradviz.engine.model.signature import token_limit
from gradviz.engine.ops.op_types import IDENTITY_OR_CAST, IFS, RESHAPES, V1_BRANCHING
from gradviz.engine.ops.tensors import static_shape
from gradviz.engine.ops.walks import consumers_through, downstream, reach, source_before, upstream

# Feeding these cuts an input pipeline off, with the files that it would read.
_ENTRANCE = re.compile(
    r"Placeholder(V2)?$|IteratorGetNext(Sync)?$|QueueDequeue|Parse(Single)?(Sequence)?Example"
    r"|Decode(Jpeg|Png|Image|Bmp|Gif|CSV)"
)
_IMAGE_DECODER = re.compile(r"Decode(Jpeg|Png|Image|Bmp)")
_SETTING = re.compile(
    r"keep|dropout|learning_?rate|(^|_)(lr|rate)($|_)|phase|decay|momentum|batch_size", re.I
)
_PERHAPS_SETTING = re.compile(r"drop|prob$|rate|train|step", re.I)  # There is also "x_train".
_SAME_ELEMENTS = IDENTITY_OR_CAST | RESHAPES
_SAME_SHAPE = frozenset(
    "Identity Cast Add AddV2 Sub Mul RealDiv Div StopGradient Pad MirrorPad ResizeBilinear Relu "  # noqa: SIM905
    "ResizeNearestNeighbor BiasAdd Maximum Minimum".split()
)


def is_entrance(op: Any) -> bool:
    return bool(_ENTRANCE.match(op.type)) or _batches_an_image(op)


def _batches_an_image(op: Any) -> bool:
    """A graph that decodes one file gets its batch axis only here."""
    if op.type != "ExpandDims":
        return False
    return bool(_IMAGE_DECODER.match(source_before(op.inputs[0], IDENTITY_OR_CAST).op.type))


def as_floats(tensor: Any) -> Any | None:
    """An input itself; for a picture of bytes, which has no gradient, its cast to floats."""
    if tensor.dtype == tf.uint8:
        casts = (op.outputs[0] for op, _ in _takers(tensor, {"Identity"}) if op.type == "Cast")
        return next((cast for cast in casts if cast.dtype.is_floating), None)
    return tensor if tensor.dtype.is_floating else None


def needed_inputs(fetches: list[Any], declared: Collection[Any]) -> list[Any]:
    """Return the tensors to feed, in the graph's order. `declared` are a signature's inputs."""
    names = {tensor.name for tensor in declared if not _is_serialized(tensor)}
    found: dict[str, tf.Tensor] = {}

    def keep_if_input(tensor: tf.Tensor) -> bool:
        if is_input := (bool(names) and tensor.name in names) or is_entrance(tensor.op):
            found[tensor.name] = tensor
        return is_input

    upstream(fetches, keep_if_input)
    if not found:
        return []
    order = {op: place for place, op in enumerate(fetches[0].graph.get_operations())}
    return sorted(found.values(), key=lambda tensor: (order[tensor.op], tensor.value_index))


def is_setting(tensor: Any) -> bool:
    """Whether an input is one value for the whole batch, such as `keep_prob`."""
    if tensor.shape.rank is not None:
        return bool(tensor.shape.rank == 0)
    if tensor.dtype == tf.bool or _without_dropout(tensor) is not None:
        return True
    name = tensor.op.name.rpartition("/")[2]
    return bool(_SETTING.search(name) or (_PERHAPS_SETTING.search(name) and input_shape(tensor) is None))


def setting_value(tensor: Any, training: bool) -> Any:
    name = tensor.op.name.lower()
    if tensor.dtype == tf.bool:
        return training
    if tensor.dtype == tf.string:
        return ""
    if (value := _without_dropout(tensor)) is not None:
        return value
    if "keep" in name or not tensor.dtype.is_floating:
        return 1
    # Programs call both the share that is kept and the share that is dropped "dropout".
    is_dropout = "drop" in name or any("dropout" in op.name.lower() for op in tensor.consumers())
    return 0.5 if is_dropout else 1


def _without_dropout(tensor: Any) -> int | None:
    """If a tensor is compared with noise to drop units, the value that drops none: 1 to keep, 0 as a rate."""
    for copy, flipped in _copies_and_complements(tensor):
        for op in copy.consumers():
            if any(
                "random_uniform" in tensor.name or tensor.op.type == "RandomUniform" for tensor in op.inputs
            ):
                floors = any(
                    consumer.type == "Floor" for result in op.outputs for consumer in result.consumers()
                )
                if floors or op.type == "GreaterEqual":  # floor(keep + noise), or noise >= rate.
                    return int(floors != flipped)
    return None


def _copies_and_complements(tensor: tf.Tensor) -> list[tuple[tf.Tensor, bool]]:
    """A tensor and its copies, each with whether it has been taken from 1."""

    def following(given: tf.Tensor, flipped: bool) -> Iterator[tuple[tf.Operation, bool]]:
        for op in given.consumers():
            if op.type in IDENTITY_OR_CAST:
                yield op, flipped
            elif op.type == "Sub" and op.inputs[0].op.type == "Const":
                yield op, not flipped

    found = reach(following(tensor, False), lambda pair: following(pair[0].outputs[0], pair[1]))
    return [(tensor, False), *((op.outputs[0], flipped) for op, flipped in found)]


def input_shape(tensor: Any) -> Shape | None:
    """Return the shape with its batch axis. What the graph leaves open is taken from the first layer."""
    shape = static_shape(tensor)
    if shape is not None and (len(shape) < 2 or shape[-1] is not None):
        return _as_reshaped(tensor, shape)
    for op, place in _takers(tensor, _SAME_SHAPE):
        hint = _shape_taken(op) if place == 0 else None
        if hint is not None and (shape is None or len(shape) == len(hint)):
            return tuple(own or size for own, size in zip(shape or hint, hint, strict=True))
    return shape


def _as_reshaped(tensor: tf.Tensor, shape: Shape) -> Shape:
    """One open size, such as a spectrogram's length, follows from a reshape to examples of a known size."""
    known = math.prod(size or 1 for size in shape[1:])
    for op, place in _takers(tensor, {"Identity"}) if shape[1:].count(None) == 1 else ():
        if op.type == "Reshape" and place == 0 and (taken := _shape_taken(op)):
            length, rest = divmod(taken[1] or 0, known)
            if length > 1 and not rest:
                return shape[0], *(size or length for size in shape[1:])
    return shape


def token_count(tensor: Any) -> tuple[int | None, bool]:
    """Return how many values an index may take, and whether all the tensor's elements are indices."""
    for op, place in _takers(tensor, _SAME_ELEMENTS):
        if op.type == "OneHot" and place == 0 and (depth := tf.get_static_value(op.inputs[1])) is not None:
            return int(depth), True
    limit = token_limit(tensor)
    if limit[0] is None and not tensor.dtype.is_floating:
        # Where ranks are unknown, labels reach the loss by way of conds that squeeze them.
        for op, place in _takers(tensor, _SAME_ELEMENTS | IFS | V1_BRANCHING):
            if op.type == "SparseSoftmaxCrossEntropyWithLogits" and place == 1:
                return _last_size(op.inputs[0]), True
    return limit


def find_labels(inputs: list[Any], weights: list[Any], ops: set[Any]) -> list[Any]:
    """Return the inputs that meet no weight in `ops`, those of the loss: the model is compared with them."""
    of_weights_alone = (downstream(weights) - downstream(inputs)) | {weight.op for weight in weights}

    def meets_weights(tensor: Any) -> bool:
        return any(
            op.outputs
            and op.outputs[0].shape.rank != 0
            and any(tensor.op in of_weights_alone for tensor in op.inputs)
            for op in downstream([tensor]) & ops
        )

    labels = [tensor for tensor in inputs if not meets_weights(tensor)]
    return labels if len(labels) < len(inputs) else []


def label_kind(tensor: Any, ops: Collection[Any]) -> Target:
    """`ops` are those of the loss."""
    if token_count(tensor)[0] is not None:
        return "labels"
    takers = [op for op, _ in _takers(tensor, _SAME_ELEMENTS | {"StopGradient"}) if op in ops]
    beside = {tensor.op.type for op in takers for tensor in op.inputs}
    is_softmax = any(op.type in ("Softmax", "LogSoftmax") for op in ops) and beside & {"Log", "LogSoftmax"}
    if is_softmax or any(op.type == "SoftmaxCrossEntropyWithLogits" for op in takers):
        return "one_hot"
    if not tensor.dtype.is_floating or "Log" in beside or any("logistic_loss" in op.name for op in takers):
        return "binary"
    return "values"


def _is_serialized(tensor: Any) -> bool:
    return tensor.dtype == tf.string and any(
        is_entrance(op) for op, _ in _takers(tensor, {"Identity", *RESHAPES})
    )


def _takers(tensor: Any, through: Collection[str]) -> Iterator[tuple[Any, int]]:
    passed = consumers_through([tensor], lambda op: op.type in through)
    for given in chain([tensor], (output for op in passed for output in op.outputs)):
        for op in given.consumers():
            yield op, next(place for place, tensor in enumerate(op.inputs) if tensor is given)


def _last_size(tensor: Any) -> int | None:
    """A factor of unknown rank, such as `keep_prob`, hides a size that is known before it."""
    keeps_size = _SAME_SHAPE | RESHAPES | IFS | V1_BRANCHING

    def floats_into(op: tf.Operation) -> list[tf.Tensor]:
        return [tensor for tensor in op.inputs if tensor.dtype.is_floating] if op.type in keeps_size else []

    ops = reach([tensor.op], lambda op: [tensor.op for tensor in floats_into(op)])
    shapes = map(static_shape, chain([tensor], chain.from_iterable(map(floats_into, ops))))
    return next((shape[-1] for shape in shapes if shape and shape[-1] is not None), None)


def _shape_taken(op: Any) -> Shape | None:
    other = static_shape(op.inputs[1]) if len(op.inputs) > 1 else None
    if other and op.type in ("Conv2D", "DepthwiseConv2dNative", "Conv3D"):
        return (None,) * (len(other) - 1) + (other[-2],)
    if other and op.type == "MatMul":
        return None, other[-1 if op.get_attr("transpose_b") else 0]
    if other and len(other) == 2 and op.type.startswith("BatchMatMul"):  # `x @ w`, if x has no known rank.
        return None, other[-1 if op.get_attr("adj_y") else 0]
    if op.type == "Reshape" and (sizes := static_shape(op.outputs[0])) and None not in sizes[1:]:
        return None, math.prod(size or 1 for size in sizes[1:])
    return None
