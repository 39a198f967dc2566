"""Finds a trip through NumPy: a chain of tensors ends, and the loss starts again from a fresh constant.

That alone also describes an unused head followed by a batch of labels, so there must be evidence that the
values left: a `.numpy()` that was seen, or the user's code handing them to a numerical package.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from types import FrameType, FunctionType, ModuleType
from typing import Any

from gradviz.core import locations
from gradviz.core.locations import Location
from gradviz.engine.model.syntax import calls, holds, parsed
from gradviz.engine.ops.graph import Key, OpGraph
from gradviz.engine.private import tf_private

_NUMERICAL = {"numpy", "scipy", "sklearn", "skimage", "cv2", "pandas", "math", "PIL", "librosa", "statistics"}


class Exits:
    def __init__(
        self,
        trace: OpGraph,
        targets: Sequence[Any],
        seen: Iterable[tuple[int, Location | None]],
        frames: Sequence[FrameType],
    ) -> None:
        self._trace = trace
        self._targets = {
            tf_private.tensor_id(target) for target in targets if isinstance(target, tf_private.EagerTensor)
        }
        self._seen = list(seen)
        self._globals = {frame.f_code.co_filename: frame.f_globals for frame in frames}

    def find(self, chain: set[Key], upstream: set[Key]) -> Location | None:
        fresh = [key for key in upstream if isinstance(key, int) and self._could_be_computed(key)]
        newest = max(fresh, default=-1)
        for number, location in self._seen:
            if number in chain and number < newest and location:
                return location
        earlier = [key for key in chain if isinstance(key, int) and key < newest]
        lines = {
            place
            for key in earlier
            for op in self._trace.producers.get(key, ())
            if (place := op.place.location)
        }
        return next(
            (found for line in sorted(lines, reverse=True) if (found := self._handed_over(line))), None
        )

    def _could_be_computed(self, key: int) -> bool:
        """Whether a tensor came from outside TensorFlow, and is no mere number from the source code."""
        producers = self._trace.producers.get(key, [])
        if any(op.type != "_EagerConst" for op in producers):
            return False
        tensor = producers[0].results[0] if producers else self._trace.leaves.get(key)
        if key in self._targets:
            return True
        if tensor is None or not (tensor.dtype.is_floating or tensor.dtype.is_integer):
            return False
        if tensor.shape.rank or not isinstance(tensor, tf_private.EagerTensor):
            return bool(tensor.dtype.is_floating or tensor.shape.num_elements() > 4)
        value = float(tf_private.host_array(tensor))
        return abs(float(f"{value:.3g}") - value) > 1e-6 * abs(value)

    def _handed_over(self, made_at: Location) -> Location | None:
        """The line at which what `made_at` computes is passed to a numerical package."""
        tree, names = parsed(made_at.file), self._globals.get(made_at.file, {})
        scopes = [
            node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and holds(node, made_at.line)
        ]
        scope = scopes[-1] if scopes else tree
        assignments = (
            node for node in ast.walk(scope) if isinstance(node, ast.Assign) and holds(node, made_at.line)
        )
        assigned = {name for node in assignments for target in node.targets for name in _names(target)}
        for call in calls(scope):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            takes_name = call.lineno > made_at.line and any(
                assigned & _names(argument) for argument in arguments
            )
            computes_it = holds(call, made_at.line) and any(
                not _is_numerical(inner, names) and not isinstance(_callee(inner, names), type)
                for argument in arguments
                for inner in calls(argument)
            )
            if takes_name or computes_it:
                if _is_numerical(call, names):
                    return Location(made_at.file, call.lineno)
                if inside := _numerical_line(_callee(call, names)):
                    return inside
        return None


def _numerical_line(function: Any) -> Location | None:
    """Where a function of the user's hands one of its arguments to a numerical package."""
    if (
        not isinstance(function, FunctionType)
        or locations.ownership(function.__code__.co_filename) != locations.USER
    ):
        return None
    code = function.__code__
    parameters = set(code.co_varnames[: code.co_argcount])
    for node in ast.walk(parsed(code.co_filename)):
        if (
            isinstance(node, ast.FunctionDef)
            and node.name == code.co_name
            and node.lineno >= code.co_firstlineno
        ):
            for call in calls(node):
                if _is_numerical(call, function.__globals__) and any(
                    parameters & _names(argument) for argument in call.args
                ):
                    return Location(code.co_filename, call.lineno)
    return None


def _is_numerical(call: ast.Call, names: dict[str, Any]) -> bool:
    root = call.func
    while isinstance(root, ast.Attribute):
        root = root.value
    value = names.get(root.id) if isinstance(root, ast.Name) else None
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (
        isinstance(module, str)
        and module.partition(".")[0] in _NUMERICAL
        and "random" not in module + ast.unparse(call.func)
    )


def _callee(call: ast.Call, names: dict[str, Any]) -> Any:
    return names.get(call.func.id) if isinstance(call.func, ast.Name) else None


def _names(node: ast.AST) -> set[str]:
    """The names whose values an expression uses. A shape is no value."""
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype"):
        return set()
    own = {node.id} if isinstance(node, ast.Name) else set()
    return own.union(*map(_names, ast.iter_child_nodes(node)))
