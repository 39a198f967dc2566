"""Reads the user's source code, for what no trace can tell."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator

from gradviz.engine.describe.locations import Location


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
        sorted((one for one in ast.walk(node) if isinstance(one, ast.Call)), key=lambda one: one.lineno)
    )


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def filter_behind_sources(location: Location) -> Location | None:
    """The comprehension that made the list which a `gradient` or `minimize` call on this line takes."""
    tree = parsed(location.file)
    asked = [call for call in calls(tree) if holds(call, location.line)]
    lists = {ast.unparse(one.value) for call in asked for one in call.keywords if one.arg == "var_list"}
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
