"""The ops between a gradient's sources and its targets, from a graph or from the eager log alike."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.eager_ops import EagerOp, identity
from gradviz.engine.ops.op_types import ALIAS, ASSIGNMENTS, CALLS, IFS, LOOPS, READS, SHAPE_ONLY
from gradviz.engine.ops.placement import SCOPE, outermost
from gradviz.engine.ops.places import Place, place_in_graph
from gradviz.engine.ops.walks import reach
from gradviz.engine.private import tf_private

Key = Hashable  # Of a tensor.
_DEEPEST_CALL = 12


@dataclass(eq=False)
class Op:
    type: str
    inputs: Sequence[Key]
    outputs: Sequence[Key]
    results: Sequence[Any]  # The outputs, or outlines of them.
    position: int  # Among the ops that a tape may have recorded. A function's ops share their call's.
    origin: Any  # A `Place`, or the graph's op.
    is_backward: bool = False
    given: Sequence[Any] = ()  # The inputs, or outlines of them.

    @property
    def place(self) -> Place:
        return self.origin if isinstance(self.origin, Place) else place_in_graph(self.origin)

    @property
    def name(self) -> str:
        return f"{self.origin.scope}{self.type}" if isinstance(self.origin, Place) else str(self.origin.name)


class OpGraph:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.consumers: dict[Key, list[Op]] = {}
        self.producers: dict[Key, list[Op]] = {}
        self.leaves: dict[Key, Any] = {}  # Eager inputs, or their outlines.

    @classmethod
    def of_graph(cls, graph: Any) -> OpGraph:
        trace = cls()
        trace._add_graph(graph, (), None)
        return trace

    @classmethod
    def of_log(cls, entries: Iterable[EagerOp]) -> OpGraph:
        trace = cls()
        for entry in entries:
            inputs, outputs = [*map(identity, entry.inputs)], [*map(identity, entry.outputs)]
            trace.leaves.update(
                (key, given)
                for key, given in zip(inputs, entry.inputs, strict=True)
                if key not in trace.producers
            )
            if entry.callee is not None:
                trace._inline(entry.callee, inputs, outputs, (entry.position,), entry.position, entry.place)
                continue
            backward = entry.backward_of is not None
            trace._add(
                Op(
                    entry.type,
                    inputs,
                    outputs,
                    entry.outputs,
                    entry.position,
                    entry.place,
                    backward,
                    entry.inputs,
                )
            )
        return trace

    def reach(self, start: Iterable[Key], follows: Callable[[Op], bool], forward: bool = True) -> set[Key]:
        """The tensors whose values depend on these (or that these depend on) through ops that `follows`."""
        touching = self.consumers if forward else self.producers

        def neighbours(key: Key) -> Iterator[Key]:
            for op in touching.get(key, ()):
                if op.type not in SHAPE_ONLY and follows(op):
                    yield from op.outputs if forward else op.inputs

        return set(reach(start, neighbours))

    def first_uses(self, sources: Sequence[Key], targets: Sequence[Key]) -> list[int | None]:
        """For each source, the place of the first op that computes with it on the way to the targets."""
        upstream = self.reach(targets, lambda op: op.type not in ASSIGNMENTS, forward=False)
        places = {op: place for place, op in enumerate(self.ops) if not upstream.isdisjoint(op.outputs)}
        readings = (self.reach([key], lambda op: op.type in READS) for key in sources)
        users = ((op for key in keys for op in self.consumers.get(key, ())) for keys in readings)
        return [
            min((places[op] for op in ops if op in places and op.type not in READS), default=None)
            for ops in users
        ]

    def _add(self, op: Op) -> None:
        if op.type in ASSIGNMENTS:  # The value flows into the variable.
            op.inputs, op.outputs = op.inputs[1:], [op.inputs[0], *op.outputs]
        op.inputs = [key for key in op.inputs if key is not None]
        self.ops.append(op)
        for key in op.inputs:
            self.consumers.setdefault(key, []).append(op)
        for key in op.outputs:
            self.producers.setdefault(key, []).append(op)

    def _add_graph(self, graph: Any, call: tuple[Any, ...], position: int | None) -> None:
        # A call's arguments are joined to its caller's. A small eager tensor is copied in as a constant.
        inners = (inner for _, inner in getattr(graph, "captures", ()))
        captured = {id(inner): key_of(inner) for inner in inners if not call or inner.op.type == "Const"}

        def key(tensor: Any) -> Key:
            return captured.get(id(tensor)) or ((call, identity(tensor)) if call else identity(tensor))

        for op in graph.get_operations():
            if op.name.startswith(SCOPE) or (
                op.type == "Placeholder" and (call or id(op.outputs[0]) in captured)
            ):
                continue
            inputs, outputs = [*map(key, op.inputs)], [*map(key, op.outputs)]
            at = tf_private.op_position(op) if position is None else position
            backward = "gradient_tape/" in op.name or "_grad/" in op.name
            bodies = [] if backward or len(call) >= _DEEPEST_CALL else function_attributes(op)
            for attribute in bodies:
                body, inner = tf_private.function_graph(op, attribute), (*call, id(op), attribute)
                self._inline(body, inputs[attribute.endswith("branch") :], outputs, inner, at, op)
                if attribute == "body":  # A loop's results feed its next round.
                    self._alias(_keys(body.outputs, inner), _keys(body.inputs, inner), at, op)
            if not bodies:
                self._add(Op(op.type, inputs, outputs, op.outputs, at, op, backward, op.inputs))

    def _inline(
        self, body: Any, inputs: list[Key], outputs: list[Key], call: Any, position: int, origin: Any
    ) -> None:
        self._alias(inputs, _keys(body.inputs, call), position, origin)
        self._add_graph(body, call, position)
        self._alias(_keys(body.outputs, call), outputs, position, origin)

    def _alias(self, sources: list[Key], targets: list[Key], position: int, origin: Any) -> None:
        for source, target in zip(sources, targets, strict=False):
            self._add(Op(ALIAS, [source], [target], (), position, origin))


def function_attributes(op: Any) -> list[str]:
    """The attributes that name the bodies through which an op's data flows."""
    if op.type in CALLS:
        return ["f"]
    if op.type in IFS:
        return ["then_branch", "else_branch"]
    return ["body"] if op.type in LOOPS else []


def key_of(source: Any) -> Key:
    """The key of a tensor or variable as the code that asks for a gradient holds it."""
    variable = tf_private.plain_variable(source)
    if variable is not None:
        return identity(variable)  # type: ignore[no-any-return]
    return identity(outermost(source.values if isinstance(source, tf.IndexedSlices) else source))  # type: ignore[no-any-return]


def _keys(tensors: Sequence[Any], call: Any) -> list[Key]:
    return [(call, identity(tensor)) for tensor in tensors]
