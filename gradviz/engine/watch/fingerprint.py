"""Tells whether two traces compute the same, whatever their ops are called and whether they hold a probe."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.op_types import BRANCHES, CALLS, LOOPS, VALUE_OR_SHAPE_READS
from gradviz.engine.ops.placement import SCOPE
from gradviz.engine.ops.walks import functions_of
from gradviz.engine.private import tf_private

_COMPARED_BY_VALUE = 4096  # Elements of a captured tensor. A larger one must be the same object.


def fingerprint(function: Any) -> int:
    """Of a concrete function's results and side effects, in terms of its arguments and captures."""
    graph = function.graph
    captured = {id(inner): _identity(outer) for outer, inner in graph.captures}
    inputs = [hash(captured.get(id(tensor), position)) for position, tensor in enumerate(graph.inputs)]
    reader = _Hasher(functions_of(graph.as_graph_def()))
    return hash((*reader.results(function.function_def, inputs), *reader.effects))


class _Hasher:
    """Gives each value a hash of the ops that lead to it."""

    def __init__(self, library: dict[str, Any]) -> None:
        self.effects: list[int] = []
        self._library = library

    def results(self, body: Any, inputs: Sequence[int]) -> list[int]:
        arguments = dict(zip((argument.name for argument in body.signature.input_arg), inputs, strict=False))
        nodes = {node.name: node for node in body.node_def}
        outputs: dict[str, list[int] | int] = {}

        def value(reference: str) -> int:
            name, _, port = reference.partition(":")
            if not port:
                return arguments.get(name, 0)
            if name.startswith(SCOPE):
                return 0
            made = visit(name)
            if isinstance(made, int):
                return hash((made, port))
            return made[int(port.rpartition(":")[2])]

        def visit(name: str) -> list[int] | int:
            if name not in outputs:
                given = [value(reference) for reference in nodes[name].input if not reference.startswith("^")]
                outputs[name] = self._outputs(nodes[name], given)
            return outputs[name]

        for name in nodes:  # Inputs come first, but for an op that was rewired.
            if not name.startswith(SCOPE):
                visit(name)
        return [value(body.ret[argument.name]) for argument in body.signature.output_arg]

    def _outputs(self, node: Any, inputs: list[int]) -> list[int] | int:
        def call(attribute: str, given: list[int]) -> list[int]:
            return self.results(self._library[node.attr[attribute].func.name], given)

        if node.op in CALLS:
            return call("f", inputs)
        if node.op in LOOPS:
            self.effects.append(goes_on := hash(tuple(call("cond", inputs))))
            return [hash((goes_on, *pair)) for pair in zip(inputs, call("body", inputs), strict=True)]
        if node.op in BRANCHES:
            functions = [node.attr[name].func for name in ("then_branch", "else_branch") if name in node.attr]
            results = []
            for function in functions or node.attr["branches"].list.func:
                self.effects.append(inputs[0])
                results.append(self.results(self._library[function.name], inputs[1:]))
            return [hash((inputs[0], *choices)) for choices in zip(*results, strict=True)]
        # A Python function's token is new in each trace.
        names = sorted(name for name in node.attr if not name.startswith("_") and name != "token")
        made = hash((node.op, node.device, *inputs, *(self._setting(node.attr[name]) for name in names)))
        definition = tf_private.op_definition(node.op)
        if definition is None or definition.is_stateful:
            made = hash((made, len(self.effects)))
            self.effects += [] if node.op in VALUE_OR_SHAPE_READS else [made]
        return made

    def _setting(self, attribute: Any) -> Hashable:
        if attribute.HasField("func"):
            body = self._library[attribute.func.name]
            return tuple(self.results(body, range(len(body.signature.input_arg))))
        return bytes(attribute.SerializeToString(deterministic=True))


def _identity(tensor: Any) -> Hashable:
    has_value = isinstance(tensor, tf_private.EagerTensor) and tensor.dtype not in (tf.resource, tf.variant)
    if has_value and tf_private.element_count(tensor) <= _COMPARED_BY_VALUE:
        return tensor.dtype.name, repr(tf_private.host_array(tensor).tolist())
    return "object", id(tensor)
