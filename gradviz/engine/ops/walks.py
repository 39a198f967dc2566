"""Walks along ops: two general ones, and their uses on a `tf.Graph` and on a `GraphDef`.

None recurses, because a graph can be far deeper than Python's stack.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from gradviz.engine.ops.op_types import SHAPE_ONLY_OF_TENSORS, closes_v1_loop

if TYPE_CHECKING:
    from tensorflow import Operation, Tensor
    from tensorflow.compat.v1 import GraphDef, NodeDef

    from gradviz.engine.private.graph_private import FunctionDef

# A function's tensors have no hash: walk their ops, or their `ref()`.
Item = TypeVar("Item", bound=Hashable)


def reach(starts: Iterable[Item], neighbours: Callable[[Item], Iterable[Item]]) -> Iterator[Item]:
    """Yield the starts and all that they lead to: each once, the nearest first.

    An item is yielded before its neighbours are asked for.
    """
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:  # Which grows meanwhile.
        yield item
        for neighbour in neighbours(item):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)


def in_dependency_order(starts: Iterable[Item], needs: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """The starts and all that they need, each after its needs and otherwise in the order given.

    The edge that closes a cycle is ignored.
    """
    ordered: list[Item] = []
    seen: set[Item] = set()
    path: list[Item] = []
    unvisited = [iter(starts)]  # Of the starts, and of the needs of each item on the path.
    while unvisited:
        for item in unvisited[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                unvisited.append(iter(needs(item)))
                break
        else:
            unvisited.pop()
            if path:
                ordered.append(path.pop())
    return ordered


# A `tf.Graph`.


def upstream(fetches: Iterable[Tensor | Operation], is_fed: Callable[[Tensor], bool]) -> set[Operation]:
    """The ops that these tensors and ops wait for, up to the tensors that are fed."""
    starts = (
        getattr(fetch, "op", fetch) for fetch in fetches if not (hasattr(fetch, "op") and is_fed(fetch))
    )

    def awaited(op: Operation) -> list[Operation]:
        return [tensor.op for tensor in op.inputs if not is_fed(tensor)] + list(op.control_inputs)

    return set(reach(starts, awaited))


def executed(fetches: Iterable[Tensor | Operation], fed: Iterable[Tensor]) -> set[Operation]:
    """The ops that a Session runs for these tensors and ops, when the tensors `fed` are given."""
    names = {tensor.name for tensor in fed}
    return upstream(fetches, lambda tensor: bool(names) and tensor.name in names)


def consumers_through(tensors: Iterable[Tensor], follows: Callable[[Operation], bool]) -> Iterator[Operation]:
    """The ops that these tensors flow into by way of ops that `follows`, themselves such, nearest first."""
    first = [op for tensor in tensors for op in tensor.consumers() if follows(op)]
    return reach(
        first, lambda op: [after for tensor in op.outputs for after in tensor.consumers() if follows(after)]
    )


def downstream(tensors: Iterable[Tensor]) -> set[Operation]:
    """The ops that the values of these tensors flow into."""
    return set(consumers_through(tensors, lambda op: op.type not in SHAPE_ONLY_OF_TENSORS))


def in_flow_order(ops: Iterable[Operation]) -> list[Operation]:
    """Put each op after those that it takes from, except for the edge that closes a loop."""
    return in_dependency_order(
        ops, lambda op: [tensor.op for tensor in op.inputs if not closes_v1_loop(tensor.op.type)]
    )


def needed_for(
    results: Iterable[Tensor], is_given: Callable[[Operation], bool] = lambda op: False
) -> list[Operation]:
    """The ops that lead to these tensors, each after its inputs, from those whose results are given."""
    return in_dependency_order(
        (tensor.op for tensor in results),
        lambda op: () if is_given(op) else [tensor.op for tensor in op.inputs],
    )


def source_before(tensor: Tensor, op_types: Collection[str]) -> Tensor:
    """What went into the chain of such ops that ends in this tensor. Each hands input i to output i."""
    while tensor.op.type in op_types:
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


# A `GraphDef` with its functions.


def node_of(reference: str) -> str:
    return reference.lstrip("^").partition(":")[0]


def ancestors(nodes: Mapping[str, NodeDef], references: Iterable[str]) -> set[str]:
    """The names of these nodes and of all that lead to them. One that is missing is left out."""

    def known(given: Iterable[str]) -> list[str]:
        return [name for name in map(node_of, given) if name in nodes]

    return set(reach(known(references), lambda name: known(nodes[name].input)))


def descendants(nodes: Iterable[NodeDef], names: Iterable[str]) -> set[str]:
    """These names, and those of all nodes that follow them."""
    consumers: dict[str, list[str]] = {}
    for node in nodes:
        for reference in node.input:
            consumers.setdefault(node_of(reference), []).append(node.name)
    return set(reach(names, lambda name: consumers.get(name, ())))


def functions_of(definition: GraphDef) -> dict[str, FunctionDef]:
    return {function.signature.name: function for function in definition.library.function}


def all_nodes(definition: GraphDef) -> list[NodeDef]:
    """Those of a graph, and of each function in its library."""
    in_functions = (node for function in definition.library.function for node in function.node_def)
    return [*definition.node, *in_functions]


def function_references(nodes: Iterable[NodeDef]) -> list[str]:
    """All names by which the nodes may call a function. Those of TensorFlow 1 are called by their own."""
    names = []
    for node in nodes:
        names.append(node.op)
        for value in node.attr.values():
            if value.HasField("func"):
                names.append(value.func.name)
            elif value.HasField("list"):
                names += [function.name for function in value.list.func]
    return names


def called_functions(nodes: Iterable[NodeDef], functions: Collection[str]) -> list[str]:
    """Those of `functions` that the nodes themselves call, once for each call."""
    return [name for name in function_references(nodes) if name in functions]


def function_nodes(names: Iterable[str], functions: Mapping[str, FunctionDef]) -> list[NodeDef]:
    """The nodes of these functions, and of all that they call. One that is missing is left out."""
    starts = (name for name in names if name in functions)
    called = reach(starts, lambda name: called_functions(functions[name].node_def, functions))
    return [node for name in called for node in functions[name].node_def]


def with_called_nodes(nodes: Iterable[NodeDef], functions: Mapping[str, FunctionDef]) -> list[NodeDef]:
    """These nodes, and those of every function that running them could run."""
    nodes = list(nodes)
    return [*nodes, *function_nodes(called_functions(nodes, functions), functions)]
