"""Clips of tensors that are not known to be gradients, until an optimizer shows that they were."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow as tf

from gradviz.engine.watch.clip import Clip

_LONGEST_CHAIN = 4
# What people do to a gradient between clipping and applying it: scale it, or add noise.
_PASSED_THROUGH = ("Identity", "Mul", "RealDiv", "AddV2", "Add", "Cast", "Neg")


class LooseClips:
    def __init__(self) -> None:
        # By the output's id. An entry lasts only as long as the program holds that output.
        self._clips: dict[int, tuple[weakref.ref[Any], int, Clip, Any]] = {}

    def add(self, output: Any, clip: Clip, given: Any) -> None:
        key = id(output)
        length = 1 + self._clips[id(given)][1] if id(given) in self._clips else 1
        if length <= _LONGEST_CHAIN:  # `x = clip(x)` in a loop must not hold every x.
            self._clips[key] = weakref.ref(output, lambda _: self._clips.pop(key, None)), length, clip, given

    def take(self, gradient: Any, reach: int = 3) -> list[tuple[Clip, Any]]:
        """The clips that led to this gradient, first one first, each with what it was given."""
        if (entry := self._clips.pop(id(gradient), None)) is not None:
            _, _, clip, given = entry
            return [*self.take(given), (clip, given)]
        if reach and self._clips and tf.is_symbolic_tensor(gradient) and gradient.op.type in _PASSED_THROUGH:
            alike = (
                tensor
                for tensor in gradient.op.inputs
                if tensor.shape == gradient.shape and tensor.shape.rank
            )
            return next(filter(None, (self.take(other, reach - 1) for other in alike)), [])
        return []
