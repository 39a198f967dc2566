"""Follows NaN and Inf through a step's ops, in the order they ran, to the one that made them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from gradviz.core.expressions import Turn
from gradviz.core.formatting import format_number
from gradviz.engine.ops.op_types import WEIGHT_SOURCES
from gradviz.engine.ops.places import Place
from gradviz.engine.private import tf_private

_HUGE = 1e9
_DATA = ("Placeholder", "Iterator", "QueueDequeue", "Optional", "Const", "_EagerConst", "MultiDeviceIterator")


@dataclass(frozen=True)
class Culprit:
    """An op as the user knows it: for a backward op, the forward op that it differentiates."""

    type: str
    place: Place
    pass_: str = "forward"
    name: str | None = None
    inputs: Sequence[Any] = ()
    outputs: Sequence[Any] = ()
    turn: Turn | None = None


@dataclass(frozen=True)
class Blame:
    kind: Literal["op", "input_data", "weights", "on_purpose"]
    order: int
    has_nan: bool
    made: str  # "3 NaN and 2 Inf among 40 values"
    culprit: Culprit | None = None
    input_ranges: tuple[str, ...] = ()
    overflowed: bool = False  # Its inputs were huge, rather than outside its domain.
    values: Any = None  # For data, to say where in the batch.
    refusal: str | None = None  # The error that the op raises on a CPU, where XLA or a GPU gives NaN.


class Refused(Exception):
    def __init__(self, culprit: Culprit, error: tf.errors.OpError) -> None:
        reason = re.split(r"\.\s|\s\[Op:", error.message.rpartition("}} ")[2])[0][:200].rstrip(".")
        super().__init__(reason)
        self.blame = Blame("op", 0, True, "NaN", replace(culprit, inputs=(), outputs=()), refusal=reason)


class Blamer:
    def __init__(self) -> None:
        self._blames: dict[int, Blame | None] = {}  # By tensor number; None for a finite one.

    def see(
        self, op_type: str, inputs: Sequence[Any], outputs: Sequence[Any], culprit: Callable[[], Culprit]
    ) -> None:
        incoming = [blame for blame in map(self.of, inputs) if blame is not None]
        # A NaN outweighs an Inf, which may be a mask's. Among equals the earliest counts.
        inherited = min(
            incoming,
            key=lambda blame: (blame.kind == "on_purpose", not blame.has_nan, blame.order),
            default=None,
        )
        for output in outputs:
            if not isinstance(output, tf_private.EagerTensor):
                continue
            number, array = tf_private.tensor_id(output), _floats(output)
            if output.dtype == tf.variant:  # A list of tensors, as loops keep.
                self._blames[number] = inherited
            elif array is None or np.isfinite(array).all():
                self._blames[number] = None
            elif inherited is None and op_type.startswith(_DATA):
                self._blames[number] = self._from_outside(array)
            elif inherited is None or (
                inherited.kind == "on_purpose" and self._spoils(op_type, inputs, array)
            ):
                self._blames[number] = self._made_by(op_type, inputs, array, culprit())
            else:
                self._blames[number] = replace(inherited, has_nan=bool(np.isnan(array).any()))

    def of(self, tensor: Any) -> Blame | None:
        if not isinstance(tensor, tf_private.EagerTensor):
            return None
        number = tf_private.tensor_id(tensor)
        if number not in self._blames:
            array = _floats(tensor)
            self._blames[number] = (
                None if array is None or np.isfinite(array).all() else self._from_outside(array)
            )
        return self._blames[number]

    def summary(self, tensor: Any) -> Any | None:
        """A small tensor with the same range and blame."""
        if (array := _floats(tensor)) is None:
            return None
        small = tf.constant(np.array([np.fmin.reduce(array, None), np.fmax.reduce(array, None)]))
        self.pass_on(tensor, small)
        return small

    def pass_on(self, tensor: Any | None, copy: Any) -> None:
        self._blames[tf_private.tensor_id(copy)] = self.of(tensor)

    def verdict(self, results: Sequence[Any]) -> Blame | None:
        blames = [
            blame for blame in map(self.of, results) if blame is not None and blame.kind != "on_purpose"
        ]
        return min(blames, key=lambda blame: blame.order, default=None)

    def _from_outside(self, array: Any) -> Blame:
        """A constant, or a mask of -Inf, is there on purpose. Anything else came with the data."""
        has_nan = bool(np.isnan(array).any())
        meant = array.ndim == 0 or not (has_nan or np.isposinf(array).any())
        return Blame(
            "on_purpose" if meant else "input_data", len(self._blames), has_nan, _count(array), values=array
        )

    def _spoils(self, op_type: str, inputs: Sequence[Any], array: Any) -> bool:
        """Whether an op turns a deliberate Inf into harm, rather than only carrying it along."""
        carries_nan = any((blame := self.of(tensor)) and blame.has_nan for tensor in inputs)
        copies = op_type in ("Identity", "Fill", "Cast", "BroadcastTo", "Reshape")
        return (bool(np.isnan(array).any()) and not (carries_nan and copies)) or (
            array.ndim == 0 and not copies and op_type != "Neg"
        )

    def _made_by(self, op_type: str, inputs: Sequence[Any], array: Any, culprit: Culprit) -> Blame:
        order, has_nan = len(self._blames), bool(np.isnan(array).any())
        if op_type in WEIGHT_SOURCES:
            return Blame("weights", order, has_nan, _count(array), culprit)
        if culprit.pass_ == "backward":
            # `where` hid what the forward op made, and its gradient brought that back.
            earlier = (
                self._blames.get(tf_private.tensor_id(tensor))
                for tensor in culprit.outputs
                if isinstance(tensor, tf_private.EagerTensor)
            )
            if hidden := next((blame for blame in earlier if blame and blame.kind == "op"), None):
                return replace(hidden, has_nan=has_nan)
        given = (
            _floats(tensor)
            for tensor in culprit.inputs or inputs
            if isinstance(tensor, tf_private.EagerTensor)
        )
        arrays = [array for array in given if array is not None and array.size][:3]
        huge = not has_nan and any(
            np.abs(array[np.isfinite(array)]).max(initial=0) > _HUGE for array in arrays
        )
        bare = replace(culprit, inputs=(), outputs=())
        return Blame("op", order, has_nan, _count(array), bare, tuple(map(_range, arrays)), huge)


def _floats(tensor: Any) -> Any | None:
    if not (tensor.dtype.is_floating or tensor.dtype.is_complex):
        return None
    array = tf_private.host_array(tensor)
    return (
        np.abs(array)
        if tensor.dtype.is_complex
        else np.asarray(
            array, np.result_type(np.float32, array.dtype) if array.dtype.kind == "f" else np.float32
        )
    )


def _count(array: Any) -> str:
    counts = {"NaN": np.isnan(array).sum(), "Inf": np.isposinf(array).sum(), "-Inf": np.isneginf(array).sum()}
    if array.size == 1:
        return next(name for name, count in counts.items() if count)
    return (
        " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        + f" among {array.size:,} values"
    )


def _range(array: Any) -> str:
    low, high = float(np.fmin.reduce(array, None)), float(np.fmax.reduce(array, None))
    return format_number(low) if low == high else f"{format_number(low)} to {format_number(high)}"
