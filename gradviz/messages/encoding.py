"""Turns a message into one line of JSON, and back into the same types.

Each JSON object has one key, which says what it stands for: a tuple, a dict, an array, or one of our
dataclasses. So a new message or field needs no code here.
"""

from __future__ import annotations

import base64
import functools
import importlib
import json
from dataclasses import fields, is_dataclass
from typing import Any


def encode(message: object) -> bytes:
    return json.dumps(_tagged(message)).encode()


def decode(line: bytes) -> Any:
    return json.loads(line, object_hook=_untagged)


def _tagged(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [_tagged(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if is_dataclass(value):
        # By position: both ends run the same copy of this package.
        values = [_tagged(getattr(value, field.name)) for field in fields(value)]
        return {f"{type(value).__module__}:{type(value).__name__}": values}
    import numpy as np

    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]}
    raise TypeError(f"A message cannot hold a {type(value).__name__}.")


def _untagged(tagged: dict[str, list[Any]]) -> object:
    ((tag, items),) = tagged.items()
    if tag == "tuple":
        return tuple(items)
    if tag == "dict":
        return dict(items)
    if tag == "array":
        import numpy as np

        dtype, shape, content = items
        return np.frombuffer(base64.b64decode(content), dtype).reshape(shape)
    return _dataclass_named(tag)(*items)


@functools.cache
def _dataclass_named(tag: str) -> type:
    module, _, name = tag.partition(":")
    found = getattr(importlib.import_module(module), name) if module.startswith("gradviz.") else None
    if not (isinstance(found, type) and is_dataclass(found)):
        raise TypeError(f"A message can hold only gradviz's own dataclasses, not {tag}.")
    return found
