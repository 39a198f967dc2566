"""A Keras model's variable names and layer graph.

Keras 3 and tf_keras are told apart by duck typing. Nothing here imports either, or builds, calls or
changes a model.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.core.formatting import format_shape
from gradviz.core.graph import Graph, Node
from gradviz.core.variables import Variable, unique_name
from gradviz.engine.private.keras_private import Call, direct_sublayers, functional_calls, scoped_name
from gradviz.engine.private.tf_private import plain_variable

_thawed_before_fit: dict[int, set[int]] = {}  # By the id of a model that is being fitted.


@dataclass
class _Place:
    """Where a layer first appears in the tree. The outermost model's path is empty."""

    layer: Any
    path: str
    weights: list[Any] = field(default_factory=list)  # Its own, not its sublayers'.
    children: list[_Place] = field(default_factory=list)

    def walk(self) -> Iterator[_Place]:
        yield self
        for child in self.children:
            yield from child.walk()


def name_variables(model: Any) -> list[tuple[Variable, Any]]:
    """Return every weight in forward order, with a unique name and the framework's own object."""
    trainable = {id(weight) for weight in _weights(model, "trainable_weights") if not is_overwritten(weight)}
    named: dict[str, tuple[Variable, Any]] = {}
    for place in _layer_tree(model).walk():
        for weight, own_name in zip(place.weights, _own_names(place.weights), strict=True):
            name = unique_name(_join(place.path, own_name), named)
            dtype = str(getattr(weight.dtype, "name", weight.dtype))
            named[name] = Variable(name, _shape(weight), dtype, id(weight) in trainable), weight
    return list(named.values())


def is_overwritten(weight: object) -> bool:
    """A float8 layer's scales and amax histories pass their next value off as a gradient."""
    return bool(getattr(weight, "overwrite_with_gradient", False))


def _own_names(weights: list[Any]) -> list[str]:
    """Each one's last name, and of its scopes as many as tell it from the layer's other weights."""
    paths = [scoped_name(weight).partition(":")[0].split("/") for weight in weights]
    names = []
    for path in paths:
        rivals = [other for other in paths if other != path and other[-1] == path[-1]]
        unique = (
            count for count in range(1, len(path)) if all(rival[-count:] != path[-count:] for rival in rivals)
        )
        names.append("/".join(path[-next(unique, len(path)) :]))
    return names


def layer_graph(model: Any, names: dict[int, str]) -> Graph:
    """Return the layers and the edges between them. `names` maps a variable's `id` to its name."""
    root = _layer_tree(model)
    wiring = _Wiring(root)
    wiring.connect(root)
    nodes: list[Node] = []

    def add(place: _Place, parent: str | None) -> None:
        held = tuple(names[id(weight)] for weight in place.weights if id(weight) in names)
        kind = type(place.layer).__name__
        if place.path:
            nodes.append(
                Node(place.path, place.layer.name, kind, parent, held, wiring.shapes.get(place.path))
            )
        elif held:  # The outermost model is no box, but the weights that it holds itself need one.
            nodes.append(Node(unique_name(model.name, wiring.taken), model.name, kind, None, held))
        for child in place.children:
            add(child, place.path or None)

    add(root, None)
    return Graph(tuple(nodes), tuple(wiring.edges))


def graph_of(model: Any, named: list[tuple[Variable, Any]]) -> Graph:
    return layer_graph(model, {id(weight): variable.name for variable, weight in named})


def named_layers(model: Any) -> dict[str, Any]:
    """Return the layers and operations inside a model, by their node in its graph."""
    return {place.path: place.layer for place in _layer_tree(model).walk() if place.path}


def thawed_ids(model: Any) -> set[int]:
    """Of its trainable variables, and of any that are frozen only while a `fit` lasts."""
    now = {id(plain_variable(weight)) for weight in _weights(model, "trainable_weights")}
    return now.union(*list(_thawed_before_fit.values()))


@contextmanager
def thawed_as_now(model: Any) -> Iterator[None]:
    """For `tf_keras`'s `fit`, which freezes the layers as they were when the model was compiled."""
    _thawed_before_fit[id(model)] = thawed_ids(model)
    try:
        yield
    finally:
        _thawed_before_fit.pop(id(model), None)


def frozen_and_untracked(models: Iterable[Any]) -> tuple[set[int], set[int]]:
    """The ids of these models' frozen variables, and of the plain ones that they hold but do not list."""
    frozen, listed, held = set[int](), set[int](), set[int]()
    for model in models:
        own, trainable = (
            {id(plain_variable(weight)) for weight in _weights(model, kind)}
            for kind in ("weights", "trainable_weights")
        )
        frozen, listed = frozen | (own - trainable), listed | own
        for value in (value for layer in all_layers(model) for value in vars(layer).values()):
            items = (
                value.values()
                if isinstance(value, dict)
                else value
                if isinstance(value, list | tuple)
                else [value]
            )
            held |= {id(item) for item in items if isinstance(item, tf.Variable)}
    return frozen, held - listed


def all_layers(model: Any) -> list[Any]:
    """Return the model and its layers at any depth."""
    return [place.layer for place in _layer_tree(model).walk() if _is_layer(place.layer)]


def _layer_tree(model: Any) -> _Place:
    # tf_keras lists the state of metrics among the weights.
    seen = {id(model), *(id(state) for metric in getattr(model, "metrics", ()) for state in _weights(metric))}
    paths: set[str] = set()

    def visit(layer: Any, path: str) -> _Place:
        place = _Place(layer, path)
        for part in _parts(layer, outermost=not path):
            if id(part) in seen:
                continue
            seen.add(id(part))
            child_path = unique_name(_join(path, part.name), paths)
            paths.add(child_path)
            place.children.append(visit(part, child_path))
        place.weights = [weight for weight in _weights(layer) if id(weight) not in seen]
        seen.update(map(id, place.weights))
        return place

    return visit(model, "")


def _parts(layer: Any, outermost: bool) -> list[Any]:
    """Return a layer's operations in forward order where that is known, then its other sublayers."""
    if not _is_layer(layer):
        return []
    parts = [call.operation for call in functional_calls(layer)] + direct_sublayers(layer)
    if _is_sequential(layer) and not outermost:  # Its input layer is made up by Keras.
        return [part for part in parts if type(part).__name__ != "InputLayer"]
    return parts


def _weights(layer: Any, kind: str = "weights") -> list[Any]:
    try:
        return list(getattr(layer, kind, ()))
    except ValueError:  # tf_keras refuses for a model that was never called, even if its layers were.
        if kind != "weights" and not layer.trainable:
            return []
        return [weight for part in direct_sublayers(layer) for weight in _weights(part, kind)]


class _Wiring:
    """Finds the edges and output shapes. An edge leads into and out of a nested model's own layers."""

    def __init__(self, root: _Place) -> None:
        self._places = {id(place.layer): place for place in root.walk()}
        self._ends: dict[int, tuple[list[str], list[str]]] = {}
        self.taken = {place.path for place in self._places.values()}
        self.edges: dict[tuple[str, str], None] = {}
        self.shapes: dict[str, str] = {}

    def connect(self, place: _Place) -> tuple[list[str], list[str]]:
        """Wire up a layer's inside. Return the nodes that take its inputs and give its outputs."""
        key = id(place.layer)
        if key not in self._ends:
            self._ends[key] = [place.path], [place.path]
            calls = [call for call in functional_calls(place.layer) if id(call.operation) in self._places]
            for call in calls:
                shapes = [format_shape(_shape(tensor)) for tensor in call.outputs]
                self.shapes.setdefault(self._places[id(call.operation)].path, ", ".join(shapes))
            if _is_sequential(place.layer):
                self._ends[key] = self._chain(place, calls) or self._ends[key]
            elif calls:
                self._ends[key] = self._follow(place, calls)
            for child in place.children:
                self.connect(child)
        return self._ends[key]

    def _chain(self, place: _Place, calls: list[Call]) -> tuple[list[str], list[str]] | None:
        layers = [call.operation for call in calls] or place.layer.layers
        ends = [self.connect(self._places[id(layer)]) for layer in layers if id(layer) in self._places]
        for (_, sources), (targets, _) in itertools.pairwise(ends):
            self._link(sources, targets)
        return (ends[0][0], ends[-1][1]) if ends else None

    def _follow(self, place: _Place, calls: list[Call]) -> tuple[list[str], list[str]]:
        makers: dict[int, str] = {}
        for call in calls:
            called = self._places[id(call.operation)]
            entries, exits = self.connect(called)
            self._link([makers[id(tensor)] for tensor in call.inputs if id(tensor) in makers], entries)
            if len(exits) != len(call.outputs):
                exits = [exits[0] if len(exits) == 1 else called.path] * len(call.outputs)
            makers.update(zip(map(id, call.outputs), exits, strict=True))
        return (
            [makers.get(id(tensor), place.path) for tensor in place.layer.inputs],
            [makers.get(id(tensor), place.path) for tensor in place.layer.outputs],
        )

    def _link(self, sources: list[str], targets: list[str]) -> None:
        matched = len(sources) == len(targets)
        pairs = zip(sources, targets, strict=True) if matched else itertools.product(sources, targets)
        self.edges.update({pair: None for pair in pairs if pair[0] != pair[1]})


def _is_layer(operation: Any) -> bool:
    """In Keras 3, `x + y` is an operation but no layer."""
    return hasattr(type(operation), "weights")


def _is_sequential(layer: Any) -> bool:
    return any(base.__name__ == "Sequential" for base in type(layer).__mro__)


def _shape(value: Any) -> tuple[int | None, ...] | None:
    try:
        return tuple(None if size is None else int(size) for size in tuple(value.shape))
    except (AttributeError, TypeError, ValueError):  # No tensor, or one of unknown rank.
        return None


def _join(scope: str, name: str) -> str:
    return f"{scope}/{name}" if scope else name
