"""Finds a tensor that was computed from a variable before the step, and so is a constant in it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

from gradviz.core.locations import Location
from gradviz.engine.explain.cuts import Cut, passes_gradients
from gradviz.engine.model.keras_model import all_layers
from gradviz.engine.model.namespace import is_keras, scan
from gradviz.engine.model.syntax import parsed
from gradviz.engine.ops.eager_ops import EagerOp
from gradviz.engine.ops.graph import Key, OpGraph, key_of
from gradviz.engine.ops.op_types import READS
from gradviz.engine.private import tf_private


def computed_once(
    source: Any, upstream: set[Key], entries: Iterable[EagerOp], frames: Sequence[FrameType]
) -> Cut | None:
    """`upstream` is what the loss depends on, and `entries` are the eager ops from before the step."""
    key, past = key_of(source), OpGraph.of_log(entries)
    derived = past.reach([key], passes_gradients)
    if used := (derived & upstream) - {key}:
        on_the_way = derived & past.reach(used, passes_gradients, forward=False)
        ops = [
            op
            for op in past.ops
            if not on_the_way.isdisjoint(op.outputs) and not derived.isdisjoint(op.inputs)
        ]
        op = next((op for op in ops if op.type not in READS), ops[0])
        return Cut("outside_tape", op, op.place.location, "once")
    # The log may have begun too late, but a layer still shows what it holds.
    holders = [*(frame.f_locals.get("self") for frame in frames), *scan(frames).layers]
    for layer in (layer for holder in holders if is_keras(holder) for layer in all_layers(holder)):
        if location := _assignment(layer, tf_private.plain_variable(source), upstream):
            return Cut("outside_tape", None, location, "once")
    return None


def _assignment(layer: Any, variable: Any, upstream: set[Key]) -> Location | None:
    """The line `self.a = f(self.b)`, where `b` is the variable and the loss depends on `a`."""
    held = vars(layer).items()
    weights = {
        name for name, value in held if variable is not None and tf_private.plain_variable(value) is variable
    }
    results = {
        name for name, value in held if type(value) is tf_private.EagerTensor and key_of(value) in upstream
    }
    file = getattr(getattr(type(layer).__init__, "__code__", None), "co_filename", None)
    files = (
        {file, getattr(sys.modules.get(type(layer).__module__), "__file__", None)}
        if weights and results
        else ()
    )
    for file in filter(None, files):
        for node in ast.walk(parsed(file)):
            if (
                isinstance(node, ast.Assign)
                and results & _attributes(node.targets)
                and weights & _attributes([node.value])
            ):
                return Location(file, node.lineno)
    return None


def _attributes(nodes: Iterable[ast.AST]) -> set[str]:
    """The names after `self.`, but for those whose shape alone is taken."""
    found = [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Attribute)]
    measured = {id(part.value) for part in found if part.attr in ("shape", "dtype")}
    return {part.attr for part in found if isinstance(part.value, ast.Name) and id(part) not in measured}
