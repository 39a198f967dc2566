"""A `GraphDef` in the form that is quick to run op by op."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.captured_step import StepGraph
from gradviz.engine.ops import walks
from gradviz.engine.private import tf_private

Port = tuple[str, int]  # A node, and which of its outputs.


def port_of(name: str) -> Port:
    node, _, index = name.partition(":")
    return node, int(index or 0)


@dataclass(eq=False)
class Instruction:
    """One node."""

    name: str
    type: str
    definition: Any
    function: str  # The one that it is in, if any.
    inputs: list[Port] = field(default_factory=list)
    waits_for: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        """As a `StepGraph` names it."""
        return f"{self.function}:{self.name}" if self.function else self.name

    @cached_property
    def attributes(self) -> dict[str, Any]:
        declared = getattr(tf_private.op_definition(self.type), "attr", ())
        stored = self.definition.attr
        return {
            attribute.name: _plain(stored.get(attribute.name, attribute.default_value))
            for attribute in declared
        }

    @cached_property
    def output_starts(self) -> dict[str, int]:
        """Where each of its op's named outputs begins. The empty name has their end."""
        starts, count = {}, 0
        for output in getattr(tf_private.op_definition(self.type), "output_arg", ()):
            starts[output.name] = count
            if output.number_attr:
                count += self.attributes[output.number_attr]
            else:
                count += len(self.attributes[output.type_list_attr]) if output.type_list_attr else 1
        return starts | {"": count}

    @cached_property
    def written_inputs(self) -> list[bool]:
        """For an op of TensorFlow 1's, which inputs are references."""
        return [argument.is_ref for argument in getattr(tf_private.op_definition(self.type), "input_arg", ())]


@dataclass(eq=False)
class Body:
    instructions: dict[str, Instruction]  # In the order in which they were made.
    arguments: list[str] = field(default_factory=list)
    results: list[Port] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)

    def needed_for(self, names: list[str], known: set[str]) -> list[Instruction]:
        """As they were made, so that no result lives longer than it did. A rewired op comes later."""

        def needs(name: str) -> list[str]:
            instruction = self.instructions[name]
            earlier = (*(node for node, _ in instruction.inputs), *instruction.waits_for)
            return [node for node in earlier if node not in known and node in self.instructions]

        wanted = set(
            walks.reach((name for name in names if name not in known and name in self.instructions), needs)
        )
        ordered = walks.in_dependency_order((name for name in self.instructions if name in wanted), needs)
        return [self.instructions[name] for name in ordered]

    @cached_property
    def whole(self) -> list[Instruction]:
        return self.needed_for([*(node for node, _ in self.results), *self.effects], set())


class Program:
    def __init__(self, definition: Any) -> None:
        self.functions = walks.functions_of(definition)
        self.main = _body(definition.node, "")
        for instruction in self.main.instructions.values():
            instruction.inputs = [
                port_of(source) for source in instruction.definition.input if source[0] != "^"
            ]
        self._bodies: dict[str, Body] = {}

    def body(self, name: str) -> Body:
        if name not in self._bodies:
            if name not in self.functions:
                raise KnownLimit(f"the function {name} is gone")
            self._bodies[name] = self._function_body(self.functions[name])
        return self._bodies[name]

    def _function_body(self, function: Any) -> Body:
        signature = function.signature
        body = _body(function.node_def, signature.name)

        def port(reference: str) -> Port:
            node, *rest = reference.split(":")
            if len(rest) < 2:
                return node, 0
            maker = body.instructions[node]
            if maker.type in self.functions:
                return node, [
                    argument.name for argument in self.functions[maker.type].signature.output_arg
                ].index(rest[0])
            return node, maker.output_starts[rest[0]] + int(rest[1])

        for instruction in body.instructions.values():
            instruction.inputs = [port(source) for source in instruction.definition.input if source[0] != "^"]
        body.arguments = [argument.name for argument in signature.input_arg]
        body.results = [port(function.ret[result.name]) for result in signature.output_arg]
        body.effects = list(function.control_ret.values())
        return body


_PROGRAMS = weakref.WeakKeyDictionary[StepGraph, Program]()


def program_of(graph: StepGraph) -> Program:
    return _PROGRAMS.get(graph) or _PROGRAMS.setdefault(graph, Program(graph.definition))


def _body(nodes: Any, function: str) -> Body:
    instructions = (
        Instruction(
            node.name, node.op, node, function, [], [source[1:] for source in node.input if source[0] == "^"]
        )
        for node in nodes
    )
    return Body({instruction.name: instruction for instruction in instructions})


def _plain(value: Any) -> Any:
    """An attribute as eager execution takes it."""
    kind = value.WhichOneof("value")
    if kind == "list":
        items = value.list
        return [*items.s, *items.i, *items.f, *items.b, *items.type, *map(_shape, items.shape)] + [
            function.name for function in items.func
        ]
    if kind == "shape":
        return _shape(value.shape)
    return value.func.name if kind == "func" else kind and getattr(value, kind)


def _shape(shape: Any) -> list[int | None] | None:
    return None if shape.unknown_rank else list(tf.TensorShape(shape).as_list())
