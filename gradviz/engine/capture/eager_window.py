"""Writes the ops of one eager step down, from its tape's start to the next's."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import tensorflow as tf

from gradviz.engine.capture.cut import is_a_source
from gradviz.engine.capture.marks import Marks
from gradviz.engine.ops import op_types
from gradviz.engine.ops.eager_ops import EagerOp, identity, outline, value_of
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read

MOST_OPS = 100_000
MOST_GIVEN = 2**28  # Elements. An evaluation between two steps would else be held whole.


class EagerWindow:
    def __init__(
        self, variables: Iterable[Any] | None, most_ops: int = MOST_OPS, room: float = MOST_GIVEN
    ) -> None:
        """An op is seen only once it has run, so all `variables` that it may change are read now."""
        self.is_full, self.has_state = False, variables is not None
        self.entries: list[EagerOp] = []
        self.marks = Marks(_stand_in)
        self.state: dict[int, Tensor] = {}  # By the handle's number.
        self.given: dict[int, Tensor] = {}  # What no op here computed, by number, in the order of first use.
        self.python_on_results: set[int] = set()  # Among those, what Python made of the step's own values.
        self.made: set[int] = set()  # The variables that were made meanwhile.
        self._most_ops, self._room = most_ops, min(room, MOST_GIVEN)
        self._computed: set[int] = set()
        self._new: set[int] = set()  # Variables that have no value yet.
        with tf_private.stop_recording():
            for variable in sorted(variables or (), key=lambda variable: variable.shape.num_elements() or 0):
                if (room := room - (variable.shape.num_elements() or 0)) >= 0:
                    self.state[identity(variable)] = read(variable)

    @classmethod
    def of_log(cls, entries: Iterable[EagerOp], variables: Iterable[Any]) -> EagerWindow:
        """For a step that is wanted only now that it has its gradients. No update has come yet."""
        taped = [
            inner
            for entry in entries
            if entry.is_taped
            for inner in (entry.attributes if entry.callee is not None else [entry])
        ]
        window = cls(variables, room=float("inf"))
        for entry in reversed(taped):
            if entry.type == "ReadVariableOp" and (value := value_of(entry.outputs[0])) is not None:
                window.state[identity(entry.inputs[0])] = value
        for entry in taped:
            window.add(entry)
            for handle in (
                value_of(tensor)
                for tensor in entry.inputs
                if tensor is not None and tensor.dtype == tf.resource
            ):
                dtype = None if handle is None else tf_private.resource_dtype(handle)
                if dtype is not None and dtype != tf.variant and identity(handle) not in window.state:
                    window.state[identity(handle)] = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
        return window

    def add(self, entry: EagerOp) -> None:
        """Of its tensors, only those that no op here computed are held."""
        if entry.type == "VarHandleOp":  # As when an optimizer makes its slots on its first step.
            self._new.add(identity(entry.outputs[0]))
            return
        if entry.type == "AssignVariableOp" and (handle := identity(entry.inputs[0])) in self._new:
            self._new.remove(handle)
            self.made.add(handle)
            if self.has_state and (value := value_of(entry.inputs[1])) is not None:
                self.state[handle] = value
            return
        outputs = [*map(value_of, entry.outputs)]
        if is_a_source(entry.type) and all(tensor is not None for tensor in outputs):
            if entry.type in op_types.PYTHON and not self._computed.isdisjoint(map(identity, entry.inputs)):
                self.python_on_results.update(map(identity, outputs))
            self._hold(outputs)
        else:
            self._hold(value_of(tensor) for tensor in entry.inputs if identity(tensor) not in self._computed)
            self._computed.update(map(identity, entry.outputs))
        self.entries.append(
            entry._replace(inputs=[*map(outline, entry.inputs)], outputs=[*map(outline, entry.outputs)])
        )
        self.is_full = self._room < 0 or len(self.entries) >= self._most_ops

    @cached_property
    def layout(self) -> int:
        """The same for two windows that run the same ops on the same variables. Ask once it is whole."""
        places: dict[int, object] = {
            number: number if tensor.dtype == tf.resource else (at, tensor.dtype, tensor.shape.rank)
            for at, (number, tensor) in enumerate(self.given.items())
        }
        ops = []
        for index, entry in enumerate(self.entries):
            attributes = entry.attributes if tf_private.op_definition(entry.type) else None
            ops.append(
                (
                    entry.type,
                    attributes,
                    [places.get(identity(tensor)) for tensor in entry.inputs],
                    entry.is_taped,
                )
            )
            for at, output in enumerate(entry.outputs):
                places.setdefault(identity(output), (index, at))
        return hash(repr(ops))

    def _hold(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            if isinstance(tensor, tf_private.EagerTensor) and (number := identity(tensor)) not in self.given:
                self.given[number] = tensor
                self._room -= tf_private.element_count(tensor)


def _stand_in(value: Any) -> Any:
    variable = tf_private.plain_variable(value)
    return outline(value if variable is None else getattr(variable, "handle", None))
