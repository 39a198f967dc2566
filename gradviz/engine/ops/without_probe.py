"""Takes the probe's ops out of a graph's definition."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gradviz.engine.ops import walks
from gradviz.engine.ops.placement import SCOPE


def drop_probe(definition: Any) -> None:
    """What a branch of the program's is given for the probe inside it has to stay."""
    _drop(definition.node, ())
    for function in definition.library.function:
        dropped = _drop(function.node_def, function.ret.values())
        for key in [key for key, name in function.control_ret.items() if name in dropped]:
            del function.control_ret[key]
            function.signature.control_output.remove(key)
    library, functions = definition.library.function, walks.functions_of(definition)
    called = set(walks.called_functions(walks.with_called_nodes(definition.node, functions), functions))
    for index, function in reversed(list(enumerate(library))):
        if function.signature.name.startswith(SCOPE) and function.signature.name not in called:
            del library[index]


def _drop(nodes: Any, results: Iterable[str]) -> set[str]:
    by_name = {node.name: node for node in nodes}

    def inputs(name: str) -> list[str]:
        references = (reference for reference in by_name[name].input if not reference.startswith("^"))
        return [other for other in map(walks.node_of, references) if other in by_name]

    own = [name for name in by_name if not name.startswith(f"{SCOPE}/")]
    if len(own) == len(by_name):
        return set()
    own += [name for name in map(walks.node_of, results) if name in by_name]
    dropped = by_name.keys() - set(walks.reach(own, inputs))
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if node.name in dropped:
            del nodes[index]
        elif any(reference[1:] in dropped for reference in node.input):
            node.input[:] = [
                source for source in node.input if not (source.startswith("^") and source[1:] in dropped)
            ]
    return dropped
