"""Finds, on a line of the user's code, the expression that made an op."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from typing import NamedTuple

from gradviz.core.locations import Location

_OPERATORS = {ast.Div: "RealDiv", ast.Pow: "Pow", ast.Mult: "Mul", ast.MatMult: "MatMul", ast.Sub: "Sub"}
# Functions whose name is not their op's.
_FUNCTIONS = {
    **dict.fromkeys(("divide", "truediv", "true_divide"), "RealDiv"),
    **dict.fromkeys(("norm", "reduce_std", "std"), "Sqrt"),
    "reduce_mean": "Mean",
    "reduce_sum": "Sum",
    "multiply": "Mul",
    "subtract": "Sub",
    "power": "Pow",
}
# Inside these, the order in which ops are made need not be that of the text.
_BRANCHING = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Turn(NamedTuple):
    """An op's place among the ops of its type that its line made, in the order of their making."""

    place: int
    among: int


def expression_of(location: Location, op_type: str, turn: Turn | None = None) -> str | None:
    """The expression's text, up to the end of its line. None unless it is certain."""
    lines = linecache.getlines(location.file)
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError, RecursionError):
        return None
    found = list(_makers(tree, location.line, op_type, False))
    if len(found) == 1:
        node = found[0][0]
    elif found and turn and turn.among % len(found) == 0 and not any(branched for _, branched in found):
        node = found[turn.place % len(found)][0]  # A line in a loop makes the same ops again.
    else:
        return None
    stop = node.end_col_offset if node.end_lineno == node.lineno else None
    return lines[node.lineno - 1].encode()[node.col_offset : stop].decode().rstrip()  # Offsets count bytes.


def _makers(node: ast.AST, line: int, op_type: str, is_branched: bool) -> Iterator[tuple[ast.expr, bool]]:
    """In the order in which Python evaluates them, each with whether it may run any number of times."""
    if isinstance(node, ast.stmt | ast.expr) and not node.lineno <= line <= (node.end_lineno or line):
        return
    for child in ast.iter_child_nodes(node):
        yield from _makers(child, line, op_type, is_branched or isinstance(node, _BRANCHING))
    if isinstance(node, ast.Call | ast.BinOp) and node.lineno == line and _op_of(node) == op_type.lower():
        yield node, is_branched


def _op_of(node: ast.Call | ast.BinOp) -> str:
    if isinstance(node, ast.BinOp):
        return _OPERATORS.get(type(node.op), "").lower()
    name: str = getattr(node.func, "attr", getattr(node.func, "id", ""))
    return _FUNCTIONS.get(name, name).replace("_", "").lower()
