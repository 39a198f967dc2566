"""Gives names to the arrays in what a dataset or a function yields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.core.statistics import Array
from gradviz.engine.data import npz
from gradviz.engine.model.ports import Input

WEIGHTS = "sample_weight"
_PARTS = ("x", "y", WEIGHTS)


def name_arrays(element: Any) -> dict[str, Array]:
    """Take `x`, `(x, y)` or `(x, y, sample_weight)` as Keras does, or one dict of all."""
    named: dict[str, Array] = {}
    for name, part in zip(_PARTS, _parts(element), strict=False):
        named |= _flatten(part, name, 0, named)
    return named


def find_roles(element: Any, ports: Sequence[Input]) -> tuple[list[str], list[str] | None]:
    """Return the array for each input, and those that are meant as targets, if their place tells."""
    parts = _parts(element)
    first = _flatten(parts[0], "x", 0, {})
    targets = list(_flatten(parts[1], "y", 0, first)) if len(parts) > 1 else None
    by_place = not isinstance(parts[0], Mapping) or (len(first) == 1 and len(ports) == 1)
    if not by_place:
        return npz.match_arrays(list(first), [port.name for port in ports], npz.INPUT_NAMES, "input"), targets
    if len(first) != len(ports):
        raise InputError(
            f"The model has {len(ports)} inputs, but the data gives {len(first)}. "
            "Give (inputs, targets), with several inputs in a tuple or a dict."
        )
    return list(first), targets


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def _parts(element: Any) -> Sequence[Any]:
    if not _is_group(element):
        return [element]
    if not 1 <= len(element) <= len(_PARTS):
        raise InputError(f"The data comes in {len(element)} parts. Give (inputs, targets), or a dict.")
    return list(element)


def _is_group(value: Any) -> bool:
    """A list of arrays is several inputs, and a list of numbers is one array."""
    if isinstance(value, list):
        return bool(value) and all(is_array(part) and not np.isscalar(part) for part in value)
    return isinstance(value, tuple)


def _flatten(value: Any, name: str, depth: int, taken: Mapping[str, Array]) -> dict[str, Array]:
    limits.check(depth, limits.NESTING, "The data is nested", "deep")
    if value is None:
        return {}
    if isinstance(value, Mapping):
        is_nested = depth or name == WEIGHTS
        children = {
            f"{name}/{key}" if is_nested or key in taken else str(key): part for key, part in value.items()
        }
    elif _is_group(value):
        children = {f"{name}[{place}]": part for place, part in enumerate(value)}
    else:
        return {name: _to_array(value, name)}
    return {
        label: array
        for child, part in children.items()
        for label, array in _flatten(part, child, depth + 1, taken).items()
    }


def _to_array(value: Any, name: str) -> Array:
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype != object:
        return array
    for kind in (bytes, str):  # TensorFlow and pandas hold text as objects.
        if all(isinstance(element, kind) for element in array.flat):
            return array.astype(kind)
    raise InputError(
        f"The data's '{name}' is no dense array of numbers or text, but a {type(value).__name__}."
    )
