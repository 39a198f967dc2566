"""Where layers and optimizers were made, so that an op inside Keras still has a line of the user's."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable
from typing import Any

from gradviz.core.locations import Location
from gradviz.engine.ops.places import Place
from gradviz.engine.private.keras_private import stored_name

_UNIQUE_SUFFIX = re.compile(r"_\d+$")


class Origins:
    def __init__(self) -> None:
        self._by_id: dict[int, tuple[weakref.ref[Any], Location]] = {}
        self._by_name: dict[str, Location] = {}
        self._compiled = weakref.WeakKeyDictionary[Any, Location]()
        self.last_thawed_at: Location | None = None  # The latest `layer.trainable = True`.
        self._lines: set[Location] = set()

    def add(self, made: Any, location: Location | None) -> None:
        if location is None:
            return
        key = id(made)
        self._by_id[key] = weakref.ref(made, lambda _: self._by_id.pop(key, None)), location
        if isinstance(name := stored_name(made), str):
            self._by_name[name] = location
        self._lines.add(location)

    def compiled(self, model: Any, location: Location | None) -> None:
        if location is not None:
            self._compiled[model] = location

    def where_compiled(self, model: Any | None) -> Location | None:
        return None if model is None else self._compiled.get(model)

    def made_a_layer(self, location: Location | None) -> bool:
        return location in self._lines

    def of(self, made: Any) -> Location | None:
        return self._by_id.get(id(made), (None, None))[1]

    def of_variable(self, name: str) -> Location | None:
        """The line that made the layer which holds a variable."""
        return next(filter(None, map(self._by_name.get, reversed(name.split("/")[:-1]))), None)

    def line_of(self, place: Place, known_layers: Iterable[str] = ()) -> Location | None:
        """The line to blame for an op: the one that ran it, or made the Keras layer that did."""
        if not place.inside_keras:
            return place.location
        layer = layer_in(place.scope, {*self._by_name, *known_layers})
        return self._by_name.get(layer or "", place.location)


def without_suffix(scope: str) -> str:
    return _UNIQUE_SUFFIX.sub("", scope)


def layer_in(scope: str, layers: set[str]) -> str | None:
    """The innermost of these layers that a name scope mentions. Graphs add suffixes to keep names unique."""
    parts = [part for part in scope.split("/") if part]
    # Keras 3 has opened a model's scope before it traces, so that all its layers' scopes get a suffix.
    suffixed = any(part not in layers and without_suffix(part) in layers for part in parts)
    for part in reversed(parts):
        stripped = without_suffix(part)
        for name in (stripped, part) if suffixed else (part, stripped):
            if name in layers:
                return name
    return None
