"""Finds the variables that reach the loss only through a term whose weight is 0."""

from __future__ import annotations

from collections.abc import Sequence

from gradviz.engine.ops.graph import Key, Op, OpGraph
from gradviz.engine.ops.op_types import ASSIGNMENTS, READS
from gradviz.engine.ops.scalars import scalar_value

_SETTING = {*READS, "Const", "Cast"}


def switched_off(trace: OpGraph, sources: Sequence[Key], targets: Sequence[Key]) -> list[int]:
    """Return their positions. If that is all of them, nothing trains, which is no ablation."""

    def is_forward(op: Op) -> bool:
        return not op.is_backward and op.type not in ASSIGNMENTS

    def is_a_setting(key: Key) -> bool:
        behind = trace.reach([key], is_forward, forward=False)
        makers = (op for key in behind for op in trace.producers.get(key, ()) if is_forward(op))
        return behind.isdisjoint(sources) and all(op.type in _SETTING for op in makers)

    def weighs_a_term_by_zero(op: Op) -> bool:
        if (
            op.type != "Mul"
            or op.is_backward
            or op.results[0] is None
            or op.results[0].shape.rank not in (0, 1)
        ):
            return False
        pairs = zip(op.inputs, op.given, strict=False)
        return any(scalar_value(given) == 0 and is_a_setting(key) for key, given in pairs)

    if not (zeroed := set(filter(weighs_a_term_by_zero, trace.ops))):
        return []
    reached = trace.reach(targets, is_forward, forward=False)
    live = trace.reach(targets, lambda op: is_forward(op) and op not in zeroed, forward=False)
    if live.isdisjoint(sources):
        return []
    return [position for position, key in enumerate(sources) if key in reached and key not in live]
