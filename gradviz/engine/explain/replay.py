"""Runs a bad step again, and follows its NaN or Inf from op to op, within a bound on memory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import tensorflow as tf

from gradviz.core.expressions import Turn
from gradviz.engine.capture.captured_step import BadStep
from gradviz.engine.capture.interpreter import Interpreter, PureOp, Role, on_the_host
from gradviz.engine.capture.program import Instruction, port_of
from gradviz.engine.explain.blame import Blamer, Culprit, Refused
from gradviz.engine.explain.value_store import ValueStore, released, summary_of
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.places import Place
from gradviz.engine.private.tf_private import Tensor

_GRADIENT_SCOPE = re.compile(r"gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
# Under XLA and on a GPU these give NaN for inputs that they refuse on a CPU.
_NAN_FOR_AN_ERROR = ("SparseSoftmaxCrossEntropyWithLogits", "Cholesky", "MatrixInverse", "MatrixSolve")
_Seen = tuple[Instruction, Sequence[Any], Sequence[Any]]  # With summaries of its inputs and outputs.


class Replay(Interpreter[Any]):
    def __init__(self, bad: BadStep) -> None:
        super().__init__(bad.step)
        self.blamer = Blamer()
        self._results = bad.results
        self._values = ValueStore(self.blamer)
        self._seen: dict[str, _Seen] = {}  # By key, and also by name alone.

    @property
    def has_compiled_code(self) -> bool:
        return any(
            node.attr["_XlaMustCompile"].b
            for node in walks.all_nodes(self.graph.definition)
            if "_XlaMustCompile" in node.attr
        )

    def results(self) -> list[Any]:
        """The values that the step was asked for, or summaries of them. It may raise `Refused`."""
        with on_the_host(), closing(self._values):
            values = iter(self.evaluate([*filter(None, self._results)]))
            return [summary_of(next(values)) if name else None for name in self._results]

    def load(self, instruction: Instruction, tensor: Tensor, role: Role | None, place: int) -> Any:
        kinds = {"state": "ReadVariableOp", "constant": "Placeholder", None: "Const"}
        kind = self.graph.input_ops[place] if role == "input" else kinds[role]
        name = instruction.name.removeprefix("given/").removesuffix("_0")
        self.blamer.see(kind, [], [tensor], lambda: Culprit(kind, self._place(instruction), "forward", name))
        return self._values.put(tensor)

    def compute(self, op: PureOp, inputs: list[Any]) -> list[Any]:
        tensors, instruction = [*map(self._values.take, inputs)], op.instruction
        try:
            outputs = op.run(tensors)
        except tf.errors.InvalidArgumentError as error:
            if op.type not in _NAN_FOR_AN_ERROR:
                raise
            raise Refused(self._culprit(instruction), error) from None
        self.blamer.see(op.type, tensors, outputs, lambda: self._culprit(instruction))
        kept = [*map(self._values.put, outputs)]
        # In a loop, the last turn's values would be taken for those of another.
        is_repeated = any(caller.type in op_types.LOOPS for caller in self.callers)
        given, made = ([] if is_repeated else [*map(released, values)] for values in (inputs, kept))
        self._seen[instruction.key] = self._seen[instruction.name] = instruction, given, made
        return kept

    def tensor_of(self, value: Any) -> Tensor:
        return self._values.take(value)

    def _culprit(self, instruction: Instruction) -> Culprit:
        named = _GRADIENT_SCOPE.search(instruction.name)
        forward = self.graph.forward_nodes.get(instruction.key) or (named and named[1])
        is_backward = forward or "gradient_tape/" in instruction.name
        unseen = self.program.main.instructions.get(port_of(forward)[0]) if forward else None
        blamed, inputs, outputs = self._seen.get(forward or "", (unseen or instruction, (), ()))
        found = [tensor for tensor in inputs if tensor is not None]
        return Culprit(
            blamed.type,
            self._place(blamed),
            "backward" if is_backward else "forward",
            blamed.name,
            found,
            outputs,
            self._turn(blamed),
        )

    def _turn(self, instruction: Instruction) -> Turn | None:
        """A graph keeps an op's line but not its column, so the ops of a line are counted."""
        graph, function = self.graph, instruction.function
        body = self.program.body(function) if function else self.program.main
        line = graph.location_of(instruction.key)
        alike = [
            other
            for other in body.instructions.values()
            if other.type == instruction.type
            and other.key not in graph.forward_nodes
            and graph.location_of(other.key) == line
        ]
        return Turn(alike.index(instruction), len(alike)) if instruction in alike else None

    def _place(self, instruction: Instruction) -> Place:
        return Place(self.graph.location_of(instruction.key), instruction.name.rpartition("/")[0])
