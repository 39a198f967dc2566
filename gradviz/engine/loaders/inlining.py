"""Replaces function calls by the functions' ops, so that every tensor can be seen and differentiated by."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from gradviz.engine.loaders import limits
from gradviz.engine.ops.op_types import CALLS
from gradviz.engine.ops.walks import called_functions, functions_of, node_of, reach
from gradviz.engine.private.graph_private import (
    COLOCATION,
    GRADIENT_OVERRIDE,
    INFERRED_SHAPES,
    MUST_COMPILE,
    op_definition,
)

_MOST_DEPTH = 100
# Python functions of the program that saved the graph, which are not in this one.
_LOST_GRADIENT = re.compile(rb"CustomGradient|PartitionedCall")


class Inliner:
    """Loops and branches stay functions, but the calls inside them are inlined too."""

    def __init__(self, definition: Any, subject: object) -> None:
        self._functions = functions_of(definition)
        self._versions = definition.versions
        self._subject = subject
        self._sizes: dict[str, int] = {}
        self.custom_gradients: list[str] = []  # The ops whose gradient was the program's own.

    def graph(self, nodes: Iterable[Any]) -> tuple[Any, Callable[[str], str]]:
        """Return the flat graph, and a function that gives an old tensor's name in it."""
        nodes = list(nodes)
        if (size := self._size(nodes, 0)) > limits.MOST_OPS:
            raise limits.past_limit(self._subject, "its number of inlined ops is", size, limits.MOST_OPS)
        flat = tf.compat.v1.GraphDef(versions=self._versions)
        body = _Body(self._functions, flat.node, in_function=False)
        body.fill(nodes, ())
        self._clean(flat.node)
        calls: dict[str, list[str]] = {}  # Those that are left once a function is flat.
        for name in reach(called_functions(flat.node, self._functions), calls.__getitem__):
            function = self._flat_function(name, flat.library.function.add())
            calls[name] = called_functions(function.node_def, self._functions)
        return flat, body.resolve

    def _flat_function(self, name: str, flat: Any) -> Any:
        stored = self._functions[name]
        flat.CopyFrom(stored)
        del flat.node_def[:]
        body = _Body(self._functions, flat.node_def, in_function=True)
        body.fill(stored.node_def, [argument.name for argument in stored.signature.input_arg])
        for key, reference in stored.ret.items():
            flat.ret[key] = body.resolve(reference)
        self._clean(flat.node_def)
        return flat

    def _size(self, nodes: Iterable[Any], depth: int) -> int:
        if depth > _MOST_DEPTH:
            raise limits.past_limit(self._subject, "its calls are nested to a depth of", depth, _MOST_DEPTH)
        size = 0
        for node in nodes:
            size += 1
            for name in called_functions([node], self._functions):
                if name not in self._sizes:
                    self._sizes[name] = self._size(self._functions[name].node_def, depth + 1)
                size += self._sizes[name]
        return size

    def _clean(self, nodes: Iterable[Any]) -> None:
        for node in nodes:
            node.device = ""
            if GRADIENT_OVERRIDE in node.attr and _LOST_GRADIENT.match(node.attr[GRADIENT_OVERRIDE].s):
                del node.attr[GRADIENT_OVERRIDE]
                if node.op == "IdentityN":
                    self.custom_gradients.append(node.name)
            for key in (COLOCATION, MUST_COMPILE, INFERRED_SHAPES):
                # Inferred shapes are kept where a loop needs them: its `output_shapes`.
                if key in node.attr and not (key == INFERRED_SHAPES and node.op == "Placeholder"):
                    del node.attr[key]
            if node.op == "VarHandleOp":  # Handles of one name would share their value.
                node.attr["shared_name"].s = node.name.encode()


class _Body:
    """The ops of one graph or function. A function writes `op:argument:0` where a graph writes `op:0`."""

    def __init__(self, functions: Mapping[str, Any], target: Any, in_function: bool) -> None:
        self._functions = functions
        self._target = target
        self._in_function = in_function
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._results: dict[str, dict[str, str]] = {}  # By call, and by what follows its name.

    def fill(self, nodes: Iterable[Any], arguments: Iterable[str]) -> None:
        nodes = list(nodes)
        self._taken = {name.lower() for name in (*arguments, *(node.name for node in nodes))}
        for node in nodes:
            self._add(node, node.name, list(node.input))
        for node in self._target:
            node.input[:] = _in_order([self.resolve(reference) for reference in node.input])

    def resolve(self, reference: str) -> str:
        for _ in range(len(self._results) + 1):
            name, _, rest = reference.partition(":")
            if name not in self._results:
                return reference
            reference = self._results[name][rest or "0"]
        raise ValueError(f"the call {reference} takes its own result")

    def _add(self, node: Any, name: str, inputs: list[str]) -> None:
        function = self._functions.get(node.attr["f"].func.name if node.op in CALLS else node.op)
        if function is None:
            copy = self._target.add()
            copy.CopyFrom(node)
            copy.name = name
            copy.input[:] = inputs
            return
        controls = [tensor for tensor in inputs if tensor.startswith("^")]
        arguments = dict(
            zip((argument.name for argument in function.signature.input_arg), inputs, strict=False)
        )
        scope = "".join(name.rpartition("/")[:2])
        inner = {inner_node.name: inner_node for inner_node in function.node_def}
        names = {old: self._free_name(scope + old) for old in inner}

        def outer(reference: str) -> str:
            old = node_of(reference)
            if old in arguments:
                return f"^{node_of(arguments[old])}" if reference.startswith("^") else arguments[old]
            if reference.startswith("^"):
                return f"^{names[old]}"
            _, argument, index = reference.split(":")
            if self._in_function:
                return f"{names[old]}:{argument}:{index}"
            return f"{names[old]}:{self._offset(inner[old], argument) + int(index)}"

        for old, inner_node in inner.items():
            self._add(inner_node, names[old], [*map(outer, inner_node.input), *controls])
        results = self._results[name] = {}
        for place, result in enumerate(function.signature.output_arg):
            keys = str(place), f"output:{place}" if node.op in CALLS else f"{result.name}:0"
            results.update(dict.fromkeys(keys, outer(function.ret[result.name])))
        effects = [f"^{names[old]}" for old in function.control_ret.values()]
        self._target.add(name=name, op="NoOp", input=[*effects, *controls])

    def _free_name(self, wanted: str) -> str:
        name = wanted
        while name.lower() in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name.lower())
        return name

    def _offset(self, node: Any, argument: str) -> int:
        known = self._functions[node.op].signature if node.op in self._functions else op_definition(node.op)
        offset = 0
        for output in known.output_arg if known else ():
            if output.name == argument:
                break
            if output.number_attr:
                offset += node.attr[output.number_attr].i
            else:
                offset += len(node.attr[output.type_list_attr].list.type) if output.type_list_attr else 1
        return offset


def _in_order(inputs: list[str]) -> list[str]:
    """Control inputs come last, and once each."""
    controls = dict.fromkeys(tensor for tensor in inputs if tensor.startswith("^"))
    return [*(tensor for tensor in inputs if tensor not in controls), *controls]
