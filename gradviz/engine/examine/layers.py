"""Which of a trace's values are the outputs of layers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from gradviz.core.locations import Location
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.step_trace import RanOp, StepTrace, Value
from gradviz.engine.model.origins import layer_in, without_suffix
from gradviz.engine.ops import op_types

_NO_LAYERS = ("Scope", "Variable", "Tensor")
_AFTER_A_PRODUCT = op_types.ACTIVATIONS | {"BiasAdd", "AddV2", "Add", "Cast", "Identity"}


@dataclass(eq=False)
class TracedLayer:
    name: str
    outputs: list[Value]  # One for each time that it is called, and each result.
    variables: tuple[str, ...]
    location: Location | None

    @property
    def position(self) -> int:
        return min(value.op.position for value in self.outputs if value.op)


class Layers:
    def __init__(self, trace: StepTrace, path: list[RanOp]) -> None:
        """`path` are the ops that lead to the loss."""
        self._trace = trace
        self._path = {op for op in path if not op.is_backward}
        self._uses = self._weights_used()
        self._of_scope = self._match_scopes()
        found = self._by_scope()
        self.all = sorted(
            [*found, *self._by_product({layer.name for layer in found})],
            key=lambda layer: (layer.position, -len(layer.name)),
        )

    def of(self, op: RanOp) -> TracedLayer | None:
        """The innermost that holds this op, or else the one that it ends."""
        named = {layer.name: layer for layer in self.all}
        inside = (named.get(self._of_scope.get(scope, "")) for scope in reversed(_scopes(op)))
        ended = (layer for layer in self.all if any(value.op is op for value in layer.outputs))
        return next(filter(None, inside), None) or next(ended, None)

    def holding(self, place: int) -> TracedLayer | None:
        name = self._trace.graph.state[place].name
        holders = (layer for layer in self.all if name in layer.variables)
        return max(holders, key=lambda layer: len(layer.name), default=None)

    def _weights_used(self) -> list[tuple[RanOp, int]]:
        """Each op that brings the batch and a variable together, with that variable's place."""
        uses = []
        for op in sorted(self._path, key=lambda op: op.position):
            if any(value.data for value in op.inputs):
                weights = (value.state for value in op.inputs if value.is_float and not value.data)
                uses += [(op, at) for state in weights for at in range(state.bit_length()) if state >> at & 1]
        return uses

    def _match_scopes(self) -> dict[str, str]:
        """A graph adds suffixes to its scopes, so a layer is known best by the variables that it uses."""
        state, shown = self._trace.graph.state, self._trace.step.shown_graph
        matched: dict[str, str] = {}
        for op, place in self._uses:
            variable = state[place].variable
            parts = variable.scope.split("/") if variable and variable.scope else []
            for scope in reversed(_scopes(op)):
                last = scope.rpartition("/")[2]
                depth = next((at for at in range(len(parts), 0, -1) if parts[at - 1] in _spellings(last)), 0)
                if depth:
                    matched.setdefault(scope, "/".join(parts[:depth]))
                    parts = parts[: depth - 1]
        nodes = [node for node in (shown.nodes if shown else ()) if not node.is_detail]
        is_keras = not any(node.kind in _NO_LAYERS for node in nodes)
        labels = {node.label for node in nodes if is_keras}
        taken = {name.rpartition("/")[2] for name in matched.values()}
        for scope in sorted({scope for op in self._path for scope in _scopes(op)} - matched.keys()):
            outer, _, last = scope.rpartition("/")
            label = layer_in(scope, labels)
            if label in _spellings(last) and label not in taken and outer:
                around = matched.get(outer)
                matched[scope] = f"{around}/{label}" if around else str(label)
        return matched

    def _by_scope(self) -> list[TracedLayer]:
        inside: dict[str, set[RanOp]] = {}
        for op in self._path:
            for name in {self._of_scope[scope] for scope in _scopes(op) if scope in self._of_scope}:
                inside.setdefault(name, set()).add(op)
        layers = []
        for name, ops in inside.items():
            leaving = [
                value
                for op in sorted(ops, key=lambda op: op.position)
                for value in op.outputs
                if value.is_float and value.data and self._leaves(value, ops)
            ]
            # A penalty that the layer adds to the loss leaves it too, but is no activation.
            leaving = [value for value in leaving if value.shape] or leaving
            if leaving:
                entries = [
                    variable
                    for variable in self._trace.graph.state
                    if variable.variable and variable.name.startswith(f"{name}/")
                ]
                own = next(
                    (entry.line for entry in entries if entry.line and entry.name.rpartition("/")[0] == name),
                    None,
                )
                location = as_location(own) or next(
                    (value.op.location for value in leaving if value.op), None
                )
                outputs = [self._squashed(value, name) for value in leaving]
                layers.append(TracedLayer(name, outputs, tuple(entry.name for entry in entries), location))
        return layers

    def _leaves(self, value: Value, ops: set[RanOp]) -> bool:
        users = (op for op in value.users if op in self._path and op.type not in op_types.SHAPE_ONLY)
        return value is self._trace.root or any(op not in ops for op in users)

    def _squashed(self, value: Value, name: str) -> Value:
        """Where the loss reaches back to a layer's logits, its output is still what follows them."""
        for op in value.users:
            is_own = any(self._of_scope.get(scope) == name for scope in _scopes(op))
            if op.type in ("Softmax", "Sigmoid") and op not in self._path and is_own:
                return op.outputs[0]
        return value

    def _by_product(self, known: set[str]) -> list[TracedLayer]:
        """Without scopes, a layer is a product with a matrix, its bias and its activation."""
        state = self._trace.graph.state
        products = [(op, at) for op, at in self._uses if op.type in op_types.PRODUCTS and state[at].variable]
        scopes = Counter(state[at].name.rpartition("/")[0] for at in {at for _, at in products})
        layers: dict[str, TracedLayer] = {}
        for op, place in products:
            entry, scope = state[place], state[place].name.rpartition("/")[0]
            if scope in known and (scopes[scope] == 1 or entry.line):
                continue
            value, held = op.outputs[0], 1 << place
            while (
                len(
                    users := [
                        user
                        for user in value.users
                        if user in self._path and user.type not in op_types.SHAPE_ONLY
                    ]
                )
                == 1
            ):
                others = [tensor for tensor in users[0].inputs if tensor is not value]
                if (
                    users[0].type not in _AFTER_A_PRODUCT
                    or any(other.data for other in others)
                    or value.made_by in op_types.ACTIVATIONS
                ):
                    break
                value, held = users[0].outputs[0], held | sum(other.state for other in others)
            name = scope if scope and scopes[scope] == 1 else entry.name
            location = as_location(entry.line) or op.location
            layer = layers.setdefault(
                name, TracedLayer(name, [], tuple(self._trace.names_in(held)), location)
            )
            layer.outputs.append(value)
        return list(layers.values())


def _scopes(op: RanOp) -> list[str]:
    """Outermost first."""
    parts = op.name.split("/")[:-1]
    return ["/".join(parts[: at + 1]) for at in range(len(parts))]


def _spellings(part: str) -> tuple[str, ...]:
    return part, without_suffix(part), without_suffix(without_suffix(part))
