"""Finds the tensors that `--objective` and `--wrt` name, in a traced or a stored graph."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.engine.model.signature import softmax_logits
from gradviz.engine.ops.autograph import as_written
from gradviz.engine.private.tf_private import replace_input

LOSS = "loss"
TOP_LOGIT = "using the top class's logit."
_CHANNEL = re.compile(r"(.+)\[(?:\.\.\., *)?(-?[0-9]{1,9})\]")


def nearest(wrong: str, names: Collection[str]) -> str:
    """Return a sentence with the right names that are most like a wrong one."""
    lower = wrong.lower()

    def likeness(name: str) -> tuple[bool, float]:
        tail = "/".join(name.lower().split("/")[-1 - lower.count("/") :])
        ratio = max(
            difflib.SequenceMatcher(None, lower, spelling).ratio() for spelling in {tail, name.lower()}
        )
        return lower in name.lower(), ratio

    return f"The nearest: {', '.join(sorted(names, key=likeness, reverse=True)[:5])}."


def find_name(given: str, names: Collection[str], flag: str) -> str:
    """Take a name with or without `:0`, or the end of one where that is unique."""
    for name in (given, given.removesuffix(":0")):
        if name in names:
            return name
    endings = [name for name in names if name.endswith(f"/{given.removesuffix(':0')}")]
    if len(endings) != 1:
        raise InputError(f"{flag}: the model has no tensor '{given}'. {nearest(given, names)}")
    return endings[0]


def split_channel(given: str, names: Collection[str]) -> tuple[str, int | None]:
    match = None if given in names else _CHANNEL.fullmatch(given)
    return (match[1], int(match[2])) if match else (given, None)


@as_written
def objective_tensor(given: str, tensors: Mapping[str, Any], notes: list[str]) -> Any:
    """Return the scalar to differentiate: a sum over all elements, as in `tf.gradients`."""
    name, channel = split_channel(given, tensors)
    name = find_name(name, tensors, "--objective")
    tensor = _differentiable(name, tensors[name], "--objective")
    if channel is not None:
        tensor = tensor[..., _check_channel(name, tensor, channel)]
    elif (logits := softmax_logits(tensor)) is not None:
        notes.append(f"'{name}' is a softmax, whose sum is always 1: {TOP_LOGIT}")
        tensor = tf.reduce_max(logits, axis=-1)
    if tensor.dtype.size < tf.float32.size:
        tensor = tf.cast(tensor, tf.float32)
    return tensor if tensor.shape.rank == 0 else tf.reduce_sum(tensor)


@as_written
def source_tensor(given: str, tensors: dict[str, Any]) -> tuple[str, Any]:
    """Return a tensor to differentiate by, and its name. Call this before finding the objective."""
    name, channel = split_channel(given, tensors)
    name = find_name(name, tensors, "--wrt")
    tensor = _differentiable(name, tensors[name], "--wrt")
    if channel is None:
        return name, tensor
    # A slice off to the side would get no gradient, so the graph is led through it.
    place = _check_channel(name, tensor, channel)
    consumers = list(tensor.consumers())
    part = tensor[..., place : place + 1]
    joined = tf.concat([tensor[..., :place], part, tensor[..., place + 1 :]], axis=-1)
    for op in consumers:
        for index in [index for index, operand in enumerate(op.inputs) if operand is tensor]:
            replace_input(op, index, joined)
    tensors.update({other: joined for other, candidate in tensors.items() if candidate is tensor})
    return f"{name}[{place}]", part


def _differentiable(name: str, tensor: Any, flag: str) -> Any:
    if not tensor.dtype.is_floating:
        raise InputError(
            f"{flag}: '{name}' holds {tensor.dtype.name}, and only floats have gradients. "
            "Name a tensor next to it, such as an embedding's output."
        )
    return tensor


def _check_channel(name: str, tensor: Any, channel: int) -> int:
    count = tensor.shape[-1] if tensor.shape.rank else None
    if tensor.shape.rank == 0 or not (channel >= 0 if count is None else -count <= channel < count):
        held = f"channels 0 to {count - 1}" if count else "no known number of channels"
        raise InputError(f"There is no channel {channel}: '{name}' has {held} on its last axis.")
    return int(channel if channel >= 0 else channel + (count or 0))
