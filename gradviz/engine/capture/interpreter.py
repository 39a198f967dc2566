"""Runs a captured step op by op, on a copy, so that each result can be looked at.

Calls, loops and branches are followed. A variable is a cell that holds a value, so a subclass sees only ops
that turn values into values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.program import Body, Instruction, Port, port_of, program_of
from gradviz.engine.ops import op_types
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, read

V = TypeVar("V")
Role = Literal["state", "input", "constant"]
Frame = dict[str, list[Any]]  # Each node's outputs.

_MOST_OPS = 500_000
_NOT_TAKEN = object()  # What flows down the other side of a TensorFlow 1 branch.
_HANDED_ON = op_types.IDENTITIES | {"PlaceholderWithDefault", "EnsureShape", "Snapshot"}
_FOR_SHOW = frozenset({"NoOp", "Assert", "PrintV2", "DisableCopyOnRead", "DestroyResourceOp"})
_ADDITIONS = {
    "AssignAddVariableOp": "AddV2",
    "AssignAdd": "AddV2",
    "AssignSubVariableOp": "Sub",
    "AssignSub": "Sub",
}


@dataclass(eq=False)
class Cell(Generic[V]):
    """A variable."""

    place: int  # In the step's state, or -1.
    is_reference: bool  # TensorFlow 1's, which any op may read.
    value: V | None = None  # Until it is first needed.


@dataclass(frozen=True)
class PureOp:
    """What is computed for an instruction: mostly that itself."""

    type: str
    attributes: Mapping[str, Any]
    outputs: int
    instruction: Instruction
    variables: tuple[int, ...] = ()  # Inputs that it changes as variables. Their new values end its outputs.

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        flat = tuple(part for pair in self.attributes.items() for part in pair)
        held = {at: tf_private.new_variable(inputs[at]) for at in self.variables}
        given = [held[at].handle if at in held else tensor for at, tensor in enumerate(inputs)]
        return [*tf_private.run_op(self.type, self.outputs, given, flat), *map(read, held.values())]


@contextmanager
def on_the_host() -> Iterator[None]:
    """The training's own device may have no room."""
    with tf_private.eager_mode(), tf_private.stop_recording(), tf.device(HOST):
        yield


class Interpreter(Generic[V]):
    """Use it `on_the_host`."""

    def __init__(self, step: CapturedStep, batch: Sequence[Array] | None = None) -> None:
        self.step, self.graph, self.program = step, step.graph, program_of(step.graph)
        self.callers: list[Instruction] = []  # Of the instruction that runs just now, outermost first.
        self.frame: Frame = {}
        self.cells: dict[int, Cell[V]] = {}  # By place in the state.
        self.ops_run = 0
        self._given: dict[str, tuple[Role, int, Array]] = {}
        self._constants: dict[Instruction, V] = {}
        self._state_places = {entry.node: at for at, entry in enumerate(self.graph.state)}
        given: list[tuple[Role, Sequence[str], Sequence[Array]]] = [
            ("input", self.graph.inputs, step.batches[0] if batch is None else batch),
            ("constant", self.graph.constants, step.constants),
        ]
        for role, names, arrays in given:
            for at, (name, array) in enumerate(zip(names, arrays, strict=True)):
                self._given[port_of(name)[0]] = role, at, array

    def load(self, instruction: Instruction, tensor: Tensor, role: Role | None, place: int) -> V:
        """A value that the step starts from. A literal has no role."""
        raise NotImplementedError

    def compute(self, op: PureOp, inputs: list[V]) -> list[V]:
        raise NotImplementedError

    def tensor_of(self, value: V) -> Tensor:
        raise NotImplementedError

    def keeps_apart(self, instruction: Instruction) -> bool:
        """Whether an op that only hands its inputs on should give new values all the same."""
        return False

    def evaluate(self, names: Sequence[str], keeps_all: bool = False, frame: Frame | None = None) -> list[V]:
        """Give these tensors' values, or only run a node that has none. What is kept is not run again."""
        frame, ports = self.frame if frame is None else frame, [*map(port_of, names)]
        needed = self.program.main.needed_for([node for node, _ in ports], set(frame))
        self._run(needed, frame, None if keeps_all else ports)
        return [self.value_of(frame[node][index]) for node, index in ports if frame[node]]

    def value_of(self, held: V | Cell[V]) -> V:
        if not isinstance(held, Cell):
            return held
        if held.value is None:
            if held.place < 0:
                raise KnownLimit("a variable's value was not kept")
            instruction = self.program.main.instructions[self.graph.state[held.place].node or ""]
            held.value = self.load(instruction, tf.constant(self.step.state[held.place]), "state", held.place)
        return held.value

    def _run(self, instructions: list[Instruction], frame: Frame, results: Sequence[Port] | None) -> None:
        """With `results`, all else that is computed here is let go after its last use."""
        uses = (
            Counter(node for instruction in instructions for node, _ in instruction.inputs)
            if results is not None
            else None
        )
        lasting = {*frame, *(node for node, _ in results or ())}
        for instruction in instructions:
            inputs = [frame[node][index] for node, index in instruction.inputs]
            awaited = (frame[node][0] for node in instruction.waits_for if frame.get(node))
            if instruction.type != "Merge" and any(value is _NOT_TAKEN for value in (*inputs, *awaited)):
                frame[instruction.name] = [_NOT_TAKEN] * max(1, instruction.output_starts[""])
            else:
                frame[instruction.name] = self._execute(instruction, inputs)
            for node, _ in instruction.inputs if uses is not None else ():
                assert uses is not None
                uses[node] -= 1
                if not uses[node] and node not in lasting and not any(_stays(value) for value in frame[node]):
                    del frame[node]

    def _call(self, caller: Instruction, function: str, inputs: Sequence[Any]) -> list[Any]:
        body: Body = self.program.body(function)
        frame = {name: [value] for name, value in zip(body.arguments, inputs, strict=True)}
        self.callers.append(caller)
        try:
            self._run(body.whole, frame, body.results)
        finally:
            self.callers.pop()
        return [frame[node][index] for node, index in body.results]

    def _execute(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        self.ops_run += 1
        if self.ops_run > _MOST_OPS:
            raise KnownLimit("the step is too long to run op by op")
        kind = instruction.type
        if kind in _FOR_SHOW or "Summary" in kind:
            return [self._literal(instruction, tf.constant(False))] * instruction.output_starts[""]
        if kind == "Const":
            if instruction not in self._constants:
                literal = instruction.attributes["value"]
                tensor = tf.constant(tf.make_ndarray(literal), tf.as_dtype(literal.dtype))
                self._constants[instruction] = self.load(instruction, tensor, None, -1)
            return [self._constants[instruction]]
        if not instruction.function and instruction.name in self._given:
            role, at, array = self._given[instruction.name]
            return [
                self.load(
                    instruction, tf.constant(array, tf.as_dtype(instruction.attributes["dtype"])), role, at
                )
            ]
        if kind in op_types.VARIABLES or kind == "Placeholder":
            place = -1 if instruction.function else self._state_places.get(instruction.name, -1)
            cell = self.cells.get(place) or Cell(place, kind in op_types.REFERENCE_VARIABLES)
            return [self.cells.setdefault(place, cell) if place >= 0 else cell]
        if (outputs := self._follow_flow(instruction, inputs)) is not None:
            return outputs
        if kind in _HANDED_ON:
            inputs = [self._read_reference(tensor) for tensor in inputs]
            return [self._handed_on(instruction, tensor) for tensor in inputs]
        if (
            any(isinstance(tensor, Cell) for tensor in inputs)
            and (outputs := self._access(instruction, inputs)) is not None
        ):
            return outputs
        return self._compute(instruction, kind, [*map(self._read_reference, inputs)])

    def _follow_flow(self, instruction: Instruction, inputs: list[Any]) -> list[Any] | None:
        kind = instruction.type
        if kind in self.program.functions:
            return self._call(instruction, kind, inputs)
        if kind in op_types.CALLS:
            return self._call(instruction, instruction.attributes["f"], inputs)
        if kind in op_types.LOOPS:
            while self._number(self._call(instruction, instruction.attributes["cond"], inputs)[0]):
                inputs = self._call(instruction, instruction.attributes["body"], inputs)
            return inputs
        if kind in op_types.IFS:
            branch = "then_branch" if self._number(inputs[0]) else "else_branch"
            return self._call(instruction, instruction.attributes[branch], inputs[1:])
        if kind in op_types.BRANCHES:
            branches, index = instruction.attributes["branches"], self._number(inputs[0])
            return self._call(instruction, branches[index if 0 <= index < len(branches) else -1], inputs[1:])
        if kind in ("Switch", "RefSwitch"):
            return [_NOT_TAKEN, inputs[0]] if self._number(inputs[1]) else [inputs[0], _NOT_TAKEN]
        if kind == "Merge":
            taken = next((at for at, value in enumerate(inputs) if value is not _NOT_TAKEN), None)
            return (
                [_NOT_TAKEN] * 2
                if taken is None
                else [inputs[taken], self._literal(instruction, tf.constant(taken))]
            )
        if kind in ("Enter", "RefEnter"):
            raise KnownLimit("it has a loop of TensorFlow 1's")
        return None

    def _access(self, instruction: Instruction, inputs: list[Any]) -> list[Any] | None:
        """For an op that is given variables. None if it only takes the values of TensorFlow 1's."""
        kind, cell, attributes = instruction.type, inputs[0], instruction.attributes
        is_old = any(instruction.written_inputs)
        if not is_old and all(tensor.is_reference for tensor in inputs if isinstance(tensor, Cell)):
            return None
        if kind in op_types.ASSIGNMENTS:
            cell.value = self.value_of(inputs[1])
            self.wrote(instruction, cell)
            return [cell] * is_old
        values = [*map(self.value_of, inputs)]
        dtype = self.tensor_of(values[0]).dtype.as_datatype_enum
        if kind == "ReadVariableOp":
            return [self._handed_on(instruction, values[0])]
        if kind == "VariableShape":
            return self.compute(PureOp("Shape", {"T": dtype, **attributes}, 1, instruction), values)
        if kind in ("ResourceGather", "ResourceGatherNd"):
            named = {"Tparams": dtype, "Tindices": attributes["Tindices"]}
            if kind == "ResourceGatherNd":
                return self.compute(PureOp("GatherNd", named, 1, instruction), values)
            named |= {"batch_dims": attributes["batch_dims"], "Taxis": tf.int32.as_datatype_enum}
            axis = self._literal(instruction, tf.constant(attributes["batch_dims"]))
            return self.compute(PureOp("GatherV2", named, 1, instruction), [*values, axis])
        if kind in _ADDITIONS:
            written: tuple[int, ...] = (0,)
            op = PureOp(_ADDITIONS[kind], {"T": dtype}, 1, instruction)
        else:
            references = dict(enumerate(instruction.written_inputs))
            cells = ((at, value) for at, value in enumerate(inputs) if isinstance(value, Cell))
            written = tuple(at for at, cell in cells if references.get(at) or not cell.is_reference)
            op = _on_resources(instruction, dtype, is_old, written)
        results = self.compute(op, values)
        for at, value in zip(written, results[len(results) - len(written) :], strict=True):
            inputs[at].value = value
            self.wrote(instruction, inputs[at])
        return [cell] if is_old else results[: len(results) - len(written)]

    def wrote(self, instruction: Instruction, cell: Cell[V]) -> None:
        """A variable has a new value."""

    def _compute(self, instruction: Instruction, kind: str, inputs: list[V]) -> list[V]:
        attributes = instruction.attributes
        if (
            "seed2" in attributes
        ):  # Other numbers of the same kind, so that the program's sequence stays its own.
            attributes = attributes | {"seed": 0x67726164, "seed2": 1 + self.ops_run % 64}
        elif kind in op_types.PYTHON or _reaches_outside(kind):
            raise KnownLimit(f"{kind} cannot be run again")  # The user's code, or state of theirs.
        return self.compute(PureOp(kind, attributes, instruction.output_starts[""], instruction), inputs)

    def _handed_on(self, instruction: Instruction, value: Any) -> Any:
        if isinstance(value, Cell) or not self.keeps_apart(instruction):
            return value
        dtype = self.tensor_of(value).dtype.as_datatype_enum
        return self.compute(PureOp("Identity", {"T": dtype}, 1, instruction), [value])[0]

    def _read_reference(self, value: Any) -> Any:
        return self.value_of(value) if isinstance(value, Cell) and value.is_reference else value

    def _literal(self, instruction: Instruction, tensor: Tensor) -> V:
        return self.load(instruction, tensor, None, -1)

    def _number(self, value: Any) -> int:
        return int(self.tensor_of(self.value_of(value)).numpy().item())


def _stays(value: object) -> bool:
    return value is _NOT_TAKEN or isinstance(value, Cell)


def _reaches_outside(kind: str) -> bool:
    definition = tf_private.op_definition(kind)
    if definition is None:
        return True
    is_harmless = kind.startswith(("CheckNumerics", "CudnnRNN", "Print")) and kind != "PrintV2"
    return bool(definition.is_stateful and not is_harmless)


def _on_resources(instruction: Instruction, dtype: int, is_old: bool, written: tuple[int, ...]) -> PureOp:
    """Eager execution has no references, but each op on them has a twin on resources."""
    kind = f"Resource{instruction.type}" if is_old else instruction.type
    definition = tf_private.op_definition(kind)
    if definition is None:
        raise KnownLimit(f"{instruction.type} cannot be run again")
    known = {"dtype": dtype, **instruction.attributes}
    attributes = {
        attribute.name: known[attribute.name] for attribute in definition.attr if attribute.name in known
    }
    return PureOp(kind, attributes, len(definition.output_arg), instruction, written)
