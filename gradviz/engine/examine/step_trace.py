"""A captured step as the flat list of the ops that ran, with their values and what each depends on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.locations import Location
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.eager_graph import EAGER_INPUT
from gradviz.engine.capture.interpreter import Cell, Frame, Interpreter, PureOp, Role
from gradviz.engine.capture.program import Instruction, port_of
from gradviz.engine.ops import op_types, walks
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

MOST_BYTES = 2**28
_BACKWARD_SCOPES = ("gradient_tape/", "gradients/", "gradients_")


@dataclass(eq=False)
class Value:
    """`state`, `data` and `gradients` are sets of bits: of places in the state, and of the batch's arrays."""

    tensor: Tensor
    op: RanOp | None = None
    place: int = -1  # In the state, if this is a variable's value.
    state: int = 0  # The variables that it depends on...
    data: int = 0  # ...the arrays of the batch...
    gradients: int = 0  # ...and in the update, whose gradients it is made of.
    users: list[RanOp] = field(default_factory=list)

    @property
    def is_float(self) -> bool:
        return bool(self.tensor.dtype.is_floating)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape.as_list())

    @property
    def size(self) -> int:
        return tf_private.element_count(self.tensor)

    @property
    def numbers(self) -> Array:
        """A copy, in float64."""
        array = tf_private.host_array(self.tensor)
        return np.asarray(np.abs(array) if self.tensor.dtype.is_complex else array, np.float64)

    @property
    def made_by(self) -> str:
        return self.op.type if self.op else ""

    def before(self, types: Iterable[str]) -> Value:
        """What went into the chain of such ops that ends here."""
        value, skipped = self, frozenset(types)
        while value.op and value.op.type in skipped:
            value = value.op.inputs[0]
        return value


@dataclass(eq=False)
class RanOp:
    pure: PureOp
    inputs: list[Value]
    outputs: list[Value]
    position: int
    name: str  # With the scopes of its callers.
    location: Location | None
    is_top_level: bool
    is_taped: bool
    is_backward: bool  # It differentiates, as for a gradient penalty.

    @property
    def type(self) -> str:
        return self.pure.type

    @property
    def node(self) -> str:
        return self.pure.instruction.name


@dataclass(frozen=True)
class Write:
    place: int
    before: Value | None  # None if the old value was never needed.
    value: Value  # As it was computed.
    location: Location | None


class StepTrace(Interpreter[Value]):
    """Creating it runs the forward pass."""

    def __init__(
        self, step: CapturedStep, batch: Sequence[Array] | None = None, most_bytes: float = MOST_BYTES
    ) -> None:
        super().__init__(step, batch)
        graph = self.graph
        self.ops: list[RanOp] = []
        self.writes: list[Write] = []
        self.given: dict[int, Value] = {}  # The inputs, by place.
        self.batch_values: dict[int, Value] = {}  # By their bit: the inputs' places, and then others.
        self.trained = sum(1 << at for at, entry in enumerate(graph.state) if entry.name in graph.gradients)
        self._most_bytes, self._bytes, self._is_recording = most_bytes, 0, True
        self._latest: dict[int, Value] = {}
        self._untaped = set(graph.untaped)
        self._apart = self._untaped | {
            port_of(name)[0] for gradient in graph.custom_gradients for name in gradient.outputs
        }
        arrays = step.batches[0] if batch is None else batch
        own = [
            array
            for array, kind in zip(arrays, graph.input_ops, strict=False)
            if not op_types.has_hidden_state(kind)
        ]
        self._has_inputs = any(array.size > 1 for array in own)
        self.batch_size = _examples([*own] if self._has_inputs else [*step.constants, *arrays])
        root = graph.target or graph.loss
        if root is None:
            raise KnownLimit("it has no loss")
        self.evaluate(
            [
                *filter(
                    None, (graph.loss, graph.target, graph.scale if isinstance(graph.scale, str) else None)
                )
            ],
            keeps_all=True,
        )
        main = self.program.main.instructions
        squashes = (
            name
            for name, instruction in main.items()
            if instruction.type in ("Softmax", "Sigmoid") and instruction.inputs[0][0] in self.frame
        )
        self.evaluate([*squashes, *graph.added_losses], keeps_all=True)
        self.root = self.named(root)
        self.forward_frame: Frame = dict(self.frame)

    def named(self, name: str) -> Value:
        """A value that has been computed."""
        node, index = port_of(name)
        return self.value_of(self.frame[node][index])

    def has(self, name: str | None) -> bool:
        return name is not None and port_of(name)[0] in self.forward_frame

    def leading_to(self, values: Iterable[Value]) -> list[RanOp]:
        """The ops that these values are computed by, in the order in which they ran."""

        def makers(op: RanOp) -> list[RanOp]:
            return [] if op.type in op_types.SHAPE_ONLY else [value.op for value in op.inputs if value.op]

        return sorted(
            walks.reach((value.op for value in values if value.op), makers), key=lambda op: op.position
        )

    def names_in(self, state: int) -> list[str]:
        return [entry.name for at, entry in enumerate(self.graph.state) if state >> at & 1]

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """What runs meanwhile is let go as soon as it has been used."""
        was_recording, self._is_recording = self._is_recording, False
        try:
            yield
        finally:
            self._is_recording = was_recording

    def load(self, instruction: Instruction, tensor: Tensor, role: Role | None, place: int) -> Value:
        value = Value(tensor)
        if role == "state":
            return self._as_variable(value, place)
        if role == "input":
            self.given[place] = value
        if self._is_data(value, role, place):
            bit = place if role == "input" else len(self.graph.inputs) + len(self.batch_values)
            value.data, self.batch_values[bit] = 1 << bit, value
        return value

    def compute(self, op: PureOp, inputs: list[Value]) -> list[Value]:
        state = data = gradients = 0
        for value in () if op.type in op_types.SHAPE_ONLY else inputs:
            state, data = state | value.state, data | value.data
            gradients |= (
                value.gradients
                if value.gradients and value.size > 1 and op.type not in op_types.PRODUCTS
                else 0
            )
        tensors = op.run([value.tensor for value in inputs])
        outputs = [Value(tensor, None, -1, state, data, gradients) for tensor in tensors]
        if self._is_recording:
            self._record(op, inputs, outputs)
        return outputs

    def tensor_of(self, value: Value) -> Tensor:
        return value.tensor

    def keeps_apart(self, instruction: Instruction) -> bool:
        return instruction.key in self._apart

    def wrote(self, instruction: Instruction, cell: Cell[Value]) -> None:
        """No gradient flows back through an assignment."""
        assert cell.value is not None
        if cell.place >= 0 and self.graph.state[cell.place].copy_of is None:
            written = cell.value
            self.writes.append(
                Write(cell.place, self._latest.get(cell.place), written, self._location(instruction))
            )
            passed_on = 0 if self.trained >> cell.place & 1 else written.gradients
            cell.value = self._as_variable(Value(written.tensor, gradients=passed_on), cell.place)

    def _as_variable(self, value: Value, place: int) -> Value:
        first = self.graph.state[place].copy_of
        place = place if first is None else first
        value.place, value.state = place, 1 << place
        self._latest[place] = value if first is None else self._latest.get(place, value)
        return value

    def _is_data(self, value: Value, role: Role | None, place: int) -> bool:
        """An eager step is also given shapes and fixed matrices. A graph may hold its data as a literal."""
        if value.size <= 1 or value.tensor.dtype == tf.variant:
            return False
        if role == "input" and self.graph.input_ops[place : place + 1] != (EAGER_INPUT,):
            return True
        if role is None and (self._has_inputs or not value.is_float):
            return False
        if self.batch_size is None and len(value.shape) > 1:
            self.batch_size = value.shape[0]
        return value.shape[0] == self.batch_size and (value.is_float or value.size > 5)

    def _record(self, op: PureOp, inputs: list[Value], outputs: list[Value]) -> None:
        instruction, top = op.instruction, self.callers[0] if self.callers else op.instruction
        name = instruction.name
        for scope in (caller.name.rpartition("/")[0] for caller in reversed(self.callers)):
            name = name if name.startswith(scope) else f"{scope}/{name}"  # A loop's body repeats its scope.
        is_backward = top.name in self.graph.forward_nodes or any(scope in name for scope in _BACKWARD_SCOPES)
        location, is_taped = self._location(instruction), top.name not in self._untaped
        ran = RanOp(
            op, inputs, outputs, len(self.ops), name, location, not self.callers, is_taped, is_backward
        )
        self.ops.append(ran)
        for value in inputs:
            value.users.append(ran)
        for value in outputs:
            value.op = ran
            self._bytes += (
                0 if op.type in op_types.RESHAPES | op_types.IDENTITIES else value.size * _item_size(value)
            )
        if self._bytes > self._most_bytes:
            raise KnownLimit(f"its activations take more than {math.floor(self._most_bytes / 2**20):,} MB")

    def _location(self, instruction: Instruction) -> Location | None:
        found = (self.graph.location_of(call.key) for call in (instruction, *reversed(self.callers)))
        return next(filter(None, found), None)

    def let_go(self) -> None:
        """Values and ops refer to each other, so they would else wait for the next collection."""
        for op in self.ops:
            for value in (*op.inputs, *op.outputs):
                value.op, value.users = None, []
        self.ops.clear()
        self.frame.clear()
        self.forward_frame.clear()


def _item_size(value: Value) -> int:
    return int(value.tensor.dtype.size) if value.tensor.dtype.is_numeric else 1


def _examples(arrays: Sequence[Array]) -> int | None:
    largest = max(arrays, key=lambda array: array.size, default=None)
    return len(largest) if largest is not None and largest.size > 1 else None
