"""Decides which of a step's eager tensors the log holds. The others can be computed again from those."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.eager_ops import outline
from gradviz.engine.private import tf_private

_MOST_GIVEN = 2**26  # Elements. What a step is given, it mostly holds itself.
_ALWAYS_HELD = 64  # Such a result may be a loss scale or a loss weight.
_MOST_TENSORS = 400_000
_OF_UNKNOWN_WEIGHT = (tf.resource, tf.variant)


@functools.cache
def cannot_be_repeated(op_type: str) -> bool:
    definition = tf_private.op_definition(op_type)
    return op_type == "_EagerConst" or (definition is not None and definition.is_stateful)


class HeldValues:
    def __init__(self) -> None:
        self._kept: dict[int, Any] = {}  # A tensor or its outline, by number.
        self._room = _MOST_GIVEN

    def keep(self, tensors: Iterable[Any], are_given: bool) -> list[Any]:
        """Return each tensor, or its outline once there is no room."""
        kept = []
        for tensor in tensors:
            if not isinstance(tensor, tf_private.EagerTensor):
                kept.append(outline(tensor))
                continue
            number = tf_private.tensor_id(tensor)
            if number not in self._kept:
                if len(self._kept) >= _MOST_TENSORS:  # A tape that stays open. The room stays used up.
                    self._kept.clear()
                self._kept[number] = tensor if self._takes(tensor, are_given) else outline(tensor)
            kept.append(self._kept[number])
        return kept

    def _takes(self, tensor: Any, is_given: bool) -> bool:
        count = tf_private.element_count(tensor)
        if count <= _ALWAYS_HELD:
            return count > 1 or tensor.dtype not in _OF_UNKNOWN_WEIGHT
        if not is_given or count > self._room:
            return False
        self._room -= count
        return True
