"""Gives every variable and differentiated tensor of a program one readable, unique name."""

from __future__ import annotations

import re
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from gradviz.core.graph import Graph, Node
from gradviz.core.variables import Variable, unique_name
from gradviz.engine.model.attention import wire_attention
from gradviz.engine.model.keras_model import (
    is_overwritten,
    layer_graph,
    name_variables,
    named_layers,
    thawed_ids,
)
from gradviz.engine.model.model_names import model_name
from gradviz.engine.model.namespace import Namespace, is_keras
from gradviz.engine.private import tf_private
from gradviz.engine.private.keras_private import direct_sublayers

_UNNAMED_VARIABLE = re.compile(r"(^|/)[Vv]ariable(_\d+)?$")


@dataclass(eq=False)
class Owner:
    """A model, described when it was first met: nothing here keeps it alive."""

    name: str
    graph: Graph | None = None
    variables: list[Variable] = field(default_factory=list)
    parts: list[tuple[str, frozenset[str]]] = field(default_factory=list)  # Inner models and their variables.
    layer: Callable[[], Any | None] = lambda: None  # A Keras model or layer, by a weak reference.

    def trainable_ids(self) -> set[int] | None:
        """Of its variables that are not frozen just now. None unless it is Keras's, and lives."""
        layer = self.layer()
        return None if layer is None else thawed_ids(layer)


@dataclass(eq=False)
class Source:
    """Something that is differentiated by."""

    variable: Variable
    reference: Callable[[], Any | None] = lambda: None  # Gives the TensorFlow variable, while it lives.
    owner: Owner | None = None
    storage: Callable[[], Any | None] = lambda: None  # Outlives `reference` after `w = w.assign_sub(...)`.
    uses: int = 0
    is_regularised: bool = False
    is_overwritten: bool = False  # What it gets is no gradient, and is not recorded.

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def lives(self) -> bool:
        return self.storage() is not None


class SourceCatalog:
    def __init__(self) -> None:
        self._sources: dict[int, Source] = {}
        self._taken: set[str] = set()
        self.layers_seen = weakref.WeakValueDictionary[int, Any]()  # Of Keras, near any gradient.
        self.tensor_names: Sequence[str] = ()  # By position, where the trainer declares them.

    def find(self, variable: Any) -> Source | None:
        storage = _storage(variable)
        source = self._sources.get(id(storage))
        if source is None or source.storage() is not storage:
            return None
        if source.reference() is None:
            source.reference = weakref.ref(variable)
        return source

    def living_sources(self) -> list[tuple[Source, Any]]:
        found = [(source, source.reference()) for source in list(self._sources.values())]
        return [(source, variable) for source, variable in found if variable is not None]

    def living(self) -> list[tuple[str, Any]]:
        return [(source.name, variable) for source, variable in self.living_sources()]

    def stand_in(self, source: Source) -> Source | None:
        """For a variable that is like this one, and of which only the handle is known."""
        if source.variable.is_tensor:
            self._taken.add(source.name)
            return None
        name = unique_name(source.name, self._taken)
        self._taken.add(name)
        return Source(replace(source.variable, name=name), storage=lambda: source)

    def forget(self, sources: Collection[Source]) -> None:
        """Free the names of sources that were never recorded."""
        loose = {source for source in sources if source.owner is None or not source.lives}
        self._sources = {key: source for key, source in self._sources.items() if source not in loose}
        self._taken -= {source.name for source in loose}

    def succeed(self, source: Source, variable: Any) -> None:
        """Let a new variable go on under an old one's name, if it is made alike."""
        shape = None if variable.shape.rank is None else tuple(variable.shape.as_list())
        if (shape, variable.dtype.base_dtype.name) == (source.variable.shape, source.variable.dtype):
            self._sources = {key: known for key, known in self._sources.items() if known is not source}
            self._attach(source, variable)

    def declare(self, name: str, graph: Graph | None, variables: Sequence[tuple[Variable, Any]]) -> Owner:
        owner = Owner(name, graph, [variable for variable, _ in variables])
        for variable, weight in variables:
            source = self._add(variable, tf_private.plain_variable(weight), owner)
            source.is_overwritten = is_overwritten(weight)
        return owner

    def adopt(self, sources: Sequence[Any], namespace: Namespace, fitted: Any | None) -> None:
        """Name those of the variables that are new: by their Keras models where they have any."""
        plain = [(tf_private.plain_variable(source), source) for source in sources]
        new = {
            id(variable): (variable, given)
            for variable, given in plain
            if variable is not None and not self.find(variable)
        }
        layers = namespace.layers if fitted is None else [fitted, *namespace.layers]
        self.layers_seen.update({id(layer): layer for layer in layers})
        holdings = [
            (layer, {id(tf_private.plain_variable(weight)) for weight in layer.weights}) for layer in layers
        ]
        while new and holdings:
            layer, held = max(holdings, key=lambda pair: _claim(pair[0], pair[1], set(new), fitted))
            if not held & set(new):
                break
            self._adopt_model(layer, namespace)
            holdings = [pair for pair in holdings if pair[0] is not layer]
            new = {key: pair for key, pair in new.items() if not self.find(pair[0])}
        self._adopt_loose(list(new.values()), namespace)

    def name_tensor(self, tensor: Any, position: int, namespace: Namespace) -> Source:
        declared = self.tensor_names[position] if position < len(self.tensor_names) else None
        name = declared or given_op_name(tensor) or namespace.paths.get(id(tensor)) or f"source_{position}"
        name = unique_name(name, self._taken)
        self._taken.add(name)
        shape = None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
        return Source(Variable(name, shape, tensor.dtype.name, trainable=False, is_tensor=True))

    def _adopt_model(self, model: Any, namespace: Namespace) -> None:
        owner = Owner(model_name(model, namespace.references))
        owner.layer, layers = weakref.ref(model), {"": model, **named_layers(model)}
        scope = "" if is_keras(model, "Model") else f"{model.name}/"
        names: dict[int, str] = {}
        for variable, weight in name_variables(model):
            plain = tf_private.plain_variable(weight)
            if plain is None:
                continue
            source = self.find(plain)
            if source is None:
                name = scope + variable.name
                name = f"{owner.name}/{variable.name}" if name in self._taken else name
                source = self._add(replace(variable, name=unique_name(name, self._taken)), plain, owner)
            source.owner, (path, _, own_name) = owner, variable.name.rpartition("/")
            in_keras_2 = getattr(layers.get(path), f"{own_name}_regularizer", None)
            source.is_regularised = getattr(weight, "regularizer", in_keras_2) is not None
            source.is_overwritten = is_overwritten(weight)
            names[id(weight)] = source.name
            owner.variables.append(source.variable)
        owner.graph = None if scope else wire_attention(layer_graph(model, names))
        inner = [layer for layer in direct_sublayers(model) if is_keras(layer, "Model")]
        owner.parts = [
            (
                model_name(layer, namespace.references),
                frozenset(names[id(weight)] for weight in layer.weights if id(weight) in names),
            )
            for layer in inner
        ]

    def _adopt_loose(self, variables: list[tuple[Any, Any]], namespace: Namespace) -> None:
        given = [
            getattr(source, "path", None) or str(plain.name).rpartition(":")[0] for plain, source in variables
        ]
        counts = Counter(given)
        owners: dict[str, Owner] = {}
        for (plain, weight), name in zip(variables, given, strict=True):
            path = namespace.paths.get(id(plain))
            if path and (_UNNAMED_VARIABLE.search(name) or counts[name] > 1 or name in self._taken):
                name = path
            owner = None
            if (module := namespace.modules.get(id(plain))) is not None:
                held_as = model_name(module, namespace.references)
                owner = owners.setdefault(held_as, Owner(held_as))
            shape = None if plain.shape.rank is None else tuple(plain.shape.as_list())
            name = unique_name(name or "Variable", self._taken)
            variable = Variable(name, shape, plain.dtype.base_dtype.name, bool(plain.trainable))
            self._add(variable, plain, owner).is_overwritten = is_overwritten(weight)

    def _add(self, variable: Variable, plain: Any, owner: Owner | None) -> Source:
        self._taken.add(variable.name)
        return self._attach(Source(variable, owner=owner), plain)

    def _attach(self, source: Source, plain: Any) -> Source:
        source.reference, source.storage, source.uses = weakref.ref(plain), weakref.ref(_storage(plain)), 0
        self._sources[id(_storage(plain))] = source
        return source


def stream_name(sources: Sequence[Source]) -> str:
    """The smallest model that holds all the sources, else the models or sources themselves."""
    owners = list(dict.fromkeys(source.owner for source in sources if source.owner))
    names = {source.name for source in sources}
    if len(owners) == 1:
        return next((name for name, held in owners[0].parts if names <= held), owners[0].name)
    if owners:
        return " + ".join(owner.name for owner in owners[:3])
    if all(source.variable.is_tensor for source in sources):
        return f"by {sources[0].name}"
    scopes = {name.partition("/")[0] if "/" in name else "" for name in names}
    return (scopes.pop() if len(scopes) == 1 else "") or "main"


def models_graph(sources: Sequence[Source]) -> Graph | None:
    """The layers of the sources' models, side by side. None unless every source is in one."""
    owners = list(dict.fromkeys(source.owner for source in sources))
    graphs = [(owner.name, owner.graph) for owner in owners if owner and owner.graph]
    if len(graphs) < len(owners):
        return None
    if len(graphs) == 1:
        return graphs[0][1]
    nodes: list[Node] = []
    edges: list[tuple[str, str]] = []
    for name, graph in graphs:
        scope = unique_name(name, {node.id for node in nodes})
        nodes.append(Node(scope, name, "Model"))
        nodes += [
            replace(node, id=f"{scope}/{node.id}", parent=f"{scope}/{node.parent}" if node.parent else scope)
            for node in graph.nodes
        ]
        edges += [(f"{scope}/{source}", f"{scope}/{target}") for source, target in graph.edges]
    return Graph(tuple(nodes), tuple(edges))


def _storage(variable: Any) -> Any:
    return getattr(variable, "handle", variable)


def _claim(layer: Any, held: set[int], wanted: set[int], fitted: Any) -> tuple[bool, int, bool, int]:
    """The model being fitted comes first, then the one with most of the variables and fewest others."""
    return layer is fitted, len(held & wanted), is_keras(layer, "Model"), -len(held)


def given_op_name(tensor: Any) -> str | None:
    """The op's name, if the user chose it. TensorFlow's own repeat the op's type."""
    if not tf.is_symbolic_tensor(tensor):
        return None
    stem = re.sub(r"_\d+$|_", "", tensor.op.name.rpartition("/")[2]).lower()
    automatic = tensor.op.type.lower().startswith(stem) or tensor.graph.building_function
    return None if automatic else str(tensor.op.name)
