"""Finds the names under which a program holds its models, variables and tensors."""

from __future__ import annotations

import itertools
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType, FunctionType, ModuleType
from typing import Any

import tensorflow as tf

from gradviz.core.locations import LIBRARY, ownership
from gradviz.engine.model.model_names import Reference
from gradviz.engine.private import tf_private

_DEEPEST = 6
_MOST_OBJECTS = 50_000
_LONGEST_CONTAINER = 5_000
_KNOWN_PACKAGES = ("keras.", "tf_keras.", "tensorflow.")
_UPDATE_METHODS = {"apply", "apply_gradients", "minimize", "step", "update"}
_OPTIMIZER_NAME = re.compile("optimi[sz]er|adam|sgd|rmsprop|adagrad|momentum", re.IGNORECASE)


@dataclass
class Namespace:
    paths: dict[int, str] = field(default_factory=dict)  # By the id of a plain variable, tensor or layer.
    layers: list[Any] = field(default_factory=list)
    modules: dict[int, object] = field(default_factory=dict)  # The tf.Module that holds a variable.
    references: dict[int, list[Reference]] = field(default_factory=dict)
    unknown_optimizer: str | None = None  # The class of one that no hook sees.


def is_keras(value: Any, class_name: str = "Layer") -> bool:
    return any(
        base.__name__ == class_name and base.__module__.startswith(("keras.", "tf_keras."))
        for base in type(value).__mro__
    )


def scan(frames: Sequence[FrameType]) -> Namespace:
    """Search breadth first, so that each object gets its shortest name. No code of the user's is run."""
    found, seen = Namespace(), set()
    queue: deque[tuple[tuple[str, ...], Any, object | None]] = deque()
    for root, value in _roots(frames):
        if not root.key.startswith("_"):
            queue.append(((root.key,), value, None))
            found.references.setdefault(id(value), []).append(root)
    for _ in range(_MOST_OBJECTS):
        if not queue:
            break
        path, value, module = queue.popleft()
        if (
            id(value) in seen and not (module is not None and tf_private.plain_variable(value) is not None)
        ) or issubclass(type(value), (str, int, float, ModuleType, FunctionType, type)):
            continue
        seen.add(id(value))
        # The outermost model's name is no part of a variable's.
        name = "/".join(path[1:] if len(path) > 1 and (module is not None or path[0] == "self") else path)
        if is_keras(value):
            found.layers.append(value)
            found.paths[id(value)] = name
            _refer(found, value, [item for item in vars(value).items() if is_keras(item[1], "Model")])
        elif issubclass(type(value), tf.Tensor):
            found.paths[id(value)] = name
        elif (variable := tf_private.plain_variable(value)) is not None:
            found.paths.setdefault(id(variable), name)
            # A module's name for it is the better one.
            if module is not None and id(variable) not in found.modules:
                found.paths[id(variable)], found.modules[id(variable)] = name, module
        elif len(path) < _DEEPEST:
            if found.unknown_optimizer is None and _is_unknown_optimizer(type(value)):
                found.unknown_optimizer = type(value).__name__
            if len(path) == 1 and issubclass(type(value), tf.Module):
                module = value
            children = _children(value)
            _refer(found, value, children)
            queue.extend(((*path, str(key)), child, module) for key, child in children)
    return found


def _refer(found: Namespace, holder: object, children: Sequence[tuple[object, object]]) -> None:
    for key, child in children:
        found.references.setdefault(id(child), []).append(Reference(str(key).lstrip("_"), id(holder)))


def _is_unknown_optimizer(kind: type) -> bool:
    bases = kind.__mro__
    if any(base.__module__.startswith(_KNOWN_PACKAGES) and "Optimizer" in base.__name__ for base in bases):
        return False
    names = {name for base in bases[:-1] for name in vars(base)}
    return bool(names & _UPDATE_METHODS) and (
        "apply_gradients" in names or any(_OPTIMIZER_NAME.search(base.__name__) for base in bases)
    )


def _roots(frames: Sequence[FrameType]) -> Iterator[tuple[Reference, object]]:
    own = [frame for frame in frames if ownership(frame.f_code.co_filename) != LIBRARY]
    spaces = [
        *((frame.f_globals, True) for frame in own),
        *((frame.f_locals, False) for frame in reversed(own)),
        (vars(sys.modules["__main__"]), True),
    ]
    for space, is_global in spaces:
        named = [(name, value) for name, value in space.copy().items() if isinstance(name, str)]
        yield from ((Reference(name, None, is_global), value) for name, value in named)


def _children(value: Any) -> list[tuple[Any, Any]]:
    kind = type(value)
    if kind.__module__.startswith("tensorflow.") and hasattr(kind, "__wrapped__"):  # A tracked container.
        value = value.__wrapped__
        kind = type(value)
    if issubclass(kind, dict):
        items = itertools.islice(
            dict.copy(value).items() if kind is dict else dict.items(value), _LONGEST_CONTAINER
        )
        return [(key, child) for key, child in items if isinstance(key, str | int)]
    if issubclass(kind, list | tuple):
        holds_objects = len(value) <= _LONGEST_CONTAINER and not (
            value and isinstance(value[0], str | int | float)
        )
        return list(enumerate(value)) if holds_objects else []
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if issubclass(kind, tf.Module) or file is None or ownership(file) != LIBRARY:
        try:
            attributes = dict(object.__getattribute__(value, "__dict__"))
        except (AttributeError, TypeError):
            return []
        return [
            (key.lstrip("_"), child)
            for key, child in attributes.items()
            if not key.startswith((tf_private.TRACKING_PREFIX, "__"))
        ]
    return []
