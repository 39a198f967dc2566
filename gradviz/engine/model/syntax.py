"""Reads the user's source code, for what no trace can tell."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator, Sequence

from gradviz.core.locations import Location


@functools.lru_cache(8)
def _parse(text: str) -> ast.AST:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.parse("")


def parsed(file: str) -> ast.AST:
    return _parse("".join(linecache.getlines(file)))


def calls(node: ast.AST) -> Iterator[ast.Call]:
    return iter(
        sorted(
            (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)), key=lambda call: call.lineno
        )
    )


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def are_in_one_pass(first: Sequence[Location], second: Sequence[Location]) -> bool:
    """Whether two stacks, outermost line first, part in one body of a function or loop, once each."""
    parting = next(
        (at for at, (own, other) in enumerate(zip(first, second, strict=False)) if own != other), None
    )
    if parting is None or first[parting].file != second[parting].file:
        return False
    blocks = _blocks_around(first[parting])
    if blocks != _blocks_around(second[parting]) or not any(kind != "branch" for kind, _ in blocks):
        return False
    deeper = (*first[parting + 1 :], *second[parting + 1 :])
    return not any(kind == "loop" for location in deeper for kind, _ in _blocks_around(location))


@functools.lru_cache(256)
def _blocks_in(tree: ast.AST, line: int) -> tuple[tuple[str, int], ...]:
    found: list[tuple[str, int]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr) and holds(node, line):
            if isinstance(node, ast.FunctionDef):
                found = [("function", node.lineno)]
            elif isinstance(node, ast.For | ast.While | ast.ListComp | ast.GeneratorExp | ast.DictComp):
                found.append(("loop", node.lineno))
            elif isinstance(node, ast.If):
                found.append(("branch", node.lineno * (1 if line <= (node.body[-1].end_lineno or 0) else -1)))
    return tuple(found)


def _blocks_around(location: Location) -> tuple[tuple[str, int], ...]:
    """The function, loops and branches that hold a line, each as its kind and its first line."""
    return _blocks_in(parsed(location.file), location.line)


def filter_behind_sources(location: Location) -> Location | None:
    """The comprehension that made the list which a `gradient` or `minimize` call on this line takes."""
    tree = parsed(location.file)
    asked = [call for call in calls(tree) if holds(call, location.line)]
    lists = {
        ast.unparse(keyword.value) for call in asked for keyword in call.keywords if keyword.arg == "var_list"
    }
    lists |= {
        ast.unparse(call.args[1])
        for call in asked
        if len(call.args) > 1 and "gradient" in getattr(call.func, "attr", "")
    }
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Assign)
            and isinstance(node.value, ast.ListComp)
            and ast.unparse(node.targets[0]) in lists
        ):
            return Location(location.file, node.lineno)
    return None
