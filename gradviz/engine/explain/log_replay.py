"""Follows a NaN through a logged eager step. What the log could not hold is computed again, on the host."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.explain.blame import Culprit
from gradviz.engine.explain.replay import Held, Replay, variable_type
from gradviz.engine.explain.shelf import released, summary_of
from gradviz.engine.ops.backward import forward_op_in_log
from gradviz.engine.ops.eager_ops import EagerOp, Outline, identity, value_of
from gradviz.engine.ops.op_types import VALUE_READS
from gradviz.engine.ops.places import Place
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import HOST
from gradviz.engine.watch.held_values import cannot_be_repeated

_TOO_LARGE = "the step's inputs are too large to keep"


def read_log(entries: Sequence[EagerOp]) -> Replay:
    reader = _Reader([entry for entry in entries if entry.is_taped])
    with tf.device(HOST), closing(reader.replay.shelf):
        reader.read()
    return reader.replay


class _Reader:
    def __init__(self, entries: list[EagerOp]) -> None:
        self.replay = Replay()
        self._entries = entries
        self._made_again: dict[int, Any] = {}  # By the number of the tensor that each stands for.

    def read(self) -> None:
        last_uses = {
            one.number: index
            for index, entry in enumerate(self._entries)
            for one in (*entry.inputs, *entry.outputs)
            if isinstance(one, Outline)
        }
        for index, entry in enumerate(self._entries):
            self._see(entry, index)
            for number in {
                identity(one) for one in (*entry.inputs, *entry.outputs)
            } & self._made_again.keys():
                if last_uses[number] == index:
                    self._made_again[number] = released(self._made_again[number])

    def _see(self, entry: EagerOp, index: int) -> None:
        blamer, shelf = self.replay.blamer, self.replay.shelf
        inputs, outputs = self._values(entry.inputs), self._values(entry.outputs)
        is_whole = not _gaps(entry.inputs, inputs)
        gaps = {
            at: one
            for at, one in _gaps(entry.outputs, outputs).items()
            if entry.outputs[at].dtype != tf.resource
        }
        if entry.callee is not None and is_whole:
            if entry.backward_of is not None or "__backward" in entry.callee.name:
                blamer.adopt(inputs)
            results = self.replay.call(entry.callee, [_held(one) for one in inputs])
            self._made_again |= {number: results[place] for place, number in gaps.items()}
            inputs, gaps = [*inputs, *results], {}
        elif gaps:
            results = _run_again(entry, [*map(shelf.take, inputs)] if is_whole else None)
            outputs = [results[place] if place in gaps else one for place, one in enumerate(outputs)]
        elif not is_whole and any(map(blamer.is_bad, outputs)):
            if not blamer.has_a_culprit:
                raise KnownLimit(_TOO_LARGE)
            blamer.adopt(outputs)
            return
        blamer.see(entry.type, [*map(summary_of, inputs)], outputs, partial(self._culprit, index))
        self._made_again |= {number: shelf.put(outputs[place]) for place, number in gaps.items()}

    def _values(self, kept: Sequence[Any]) -> list[Any]:
        return [
            self._made_again.get(one.number, value_of(one)) if isinstance(one, Outline) else one
            for one in kept
        ]

    def _culprit(self, index: int) -> Culprit:
        entry = self._entries[index]
        if entry.backward_of is None:
            return Culprit(entry.type, entry.place)
        if (place := forward_op_in_log(self._entries, index)) is None:
            return Culprit(entry.backward_of.type, Place(None), "backward")
        forward = self._entries[place]
        inputs, outputs = ([*map(summary_of, self._values(one))] for one in (forward.inputs, forward.outputs))
        return Culprit(forward.type, forward.place, "backward", None, inputs, outputs)


def _gaps(kept: Sequence[Any], values: Sequence[Any]) -> dict[int, int]:
    """The numbers of the tensors that are gone, by their place."""
    pairs = enumerate(zip(kept, values, strict=True))
    return {place: one.number for place, (one, value) in pairs if value is None and isinstance(one, Outline)}


def _run_again(entry: EagerOp, inputs: list[Any] | None) -> list[Any]:
    if entry.type == "_EagerConst" and inputs:
        return inputs
    attributes = dict(zip((entry.attributes or ())[::2], (entry.attributes or ())[1::2], strict=True))
    if "seed2" in attributes:  # Other numbers of the same kind, so that the program's sequence stays its own.
        attributes |= {"seed": 1, "seed2": entry.position}
    elif cannot_be_repeated(entry.type) and entry.type not in VALUE_READS:  # No update has come yet.
        inputs = None
    if inputs is None:
        raise KnownLimit(_TOO_LARGE)
    flat = tuple(part for pair in attributes.items() if pair[1] is not None for part in pair)
    return tf_private.run_op(entry.type, len(entry.outputs), inputs, flat)


def _held(tensor: Any) -> Any:
    if tensor is None or tensor.dtype != tf.resource:
        return tensor
    return Held(tf.raw_ops.ReadVariableOp(resource=tensor, dtype=variable_type(tensor)))
