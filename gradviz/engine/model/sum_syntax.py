"""What the user's source calls the things that it adds up."""

from __future__ import annotations

import ast
import functools

from gradviz.core.locations import Location
from gradviz.engine.model.syntax import holds, parsed

_REDUCTIONS = ("reduce_mean", "reduce_sum", "mean", "sum", "add_n", "cast")
_LONGEST_NAME = 40


def assigned_name(location: Location) -> str | None:
    statement = _statement(parsed(location.file), location.line)
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return _last_name(statement.target if isinstance(statement, ast.AnnAssign) else target)


def operand_names(location: Location) -> list[tuple[str, bool]]:
    """For each summand on the line, from left to right: a name, and whether that is a variable's."""
    statement = _statement(parsed(location.file), location.line)
    value = getattr(statement, "value", None)
    if value is None:
        return []
    first = [statement.target] if isinstance(statement, ast.AugAssign) else []
    return [_describe(operand) for operand in (*first, *_summands(value))]


@functools.lru_cache(256)
def _statement(tree: ast.AST, line: int) -> ast.stmt | None:
    simple = (
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr)
    )
    return next((statement for statement in simple if holds(statement, line)), None)


def _summands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Constant):
        return []
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return [*_summands(node.left), *_summands(node.right)]
    if isinstance(node, ast.List | ast.Tuple):
        return [summand for item in node.elts for summand in _summands(item)]
    inner = _unweighted(node)
    return _summands(inner) if inner is not node and len(_summands(inner)) > 1 else [node]


def _unweighted(node: ast.expr) -> ast.expr:
    """Below one weight, sign or mean."""
    if isinstance(node, ast.UnaryOp):
        return node.operand
    if isinstance(node, ast.Call) and node.args and _last_name(node.func) in _REDUCTIONS:
        return node.args[0]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return node.left
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return max((node.right, node.left), key=_likeness_to_a_term)
    return node


def _likeness_to_a_term(node: ast.expr) -> int:
    """A weight is mostly a number, a constant or a setting, and stands on the left."""
    if isinstance(node, ast.Call) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
        return 3
    if isinstance(node, ast.Name):
        return (
            1
            if node.id.isupper() or any(part in node.id.lower() for part in ("weight", "lambda", "coef"))
            else 2
        )
    return 0


def _describe(node: ast.expr) -> tuple[str, bool]:
    """A product of two names inside a mean is a formula, not a weighted variable."""
    is_reduced = False
    while (inner := _unweighted(node)) is not node:
        if (
            is_reduced
            and isinstance(node, ast.BinOp)
            and min(map(_likeness_to_a_term, (node.left, node.right))) > 1
        ):
            break
        node, is_reduced = inner, is_reduced or isinstance(node, ast.Call)
    if isinstance(node, ast.Name):
        return node.id, True
    text = ast.unparse(node)
    for prefix in ("tf.math.", "tf.nn.", "tf.", "keras.losses.", "keras.ops.", "ops.", "self."):
        text = text.replace(prefix, "")
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…", False


def _last_name(node: ast.expr | None) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None
