"""What is read from a file must have the types that its readers count on. ValueError says it has not."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints, is_typeddict

T = TypeVar("T")
_Test = Callable[[Any], bool]
_LATEST_TIME = 2**34  # In the year 2514.
_SECTIONS = ("options", "settings", "device", "versions")


def checked(value: T) -> T:
    """Return a dataclass, if its fields hold what their annotations say."""
    for name, test in _field_tests(type(value)):  # type: ignore[arg-type]  # A class is hashable.
        if not test(getattr(value, name)):
            raise ValueError(f"a {type(value).__name__.lower()} has a bad {name}")
    return value


def checked_meta(meta: dict[str, Any]) -> dict[str, Any]:
    for key in ("started", "ended"):
        if not 0 <= meta.get(key, 0) < _LATEST_TIME:
            raise ValueError(f"the time that it {key} is out of range")
    for key in _SECTIONS:
        if not isinstance(meta.get(key), dict | None):
            raise ValueError(f"its {key} cannot be read")
    return meta


@cache
def _field_tests(kind: type) -> list[tuple[str, _Test]]:
    hints = get_type_hints(kind)
    return [(field.name, _test_for(hints[field.name])) for field in dataclasses.fields(kind)]


def _test_for(hint: Any) -> _Test:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return lambda value: value in parts
    if origin in (UnionType, Union):
        tests = [_test_for(part) for part in parts]
        return lambda value: any(test(value) for test in tests)
    if origin is tuple and not dataclasses.is_dataclass(parts[0]):
        tests = [_test_for(part) for part in parts if part is not Ellipsis]
        if parts[-1] is Ellipsis:
            return lambda value: value is not None and all(map(tests[0], value))
        return lambda value: all(test(item) for test, item in zip(tests, value, strict=True))
    if is_typeddict(hint):
        return lambda value: isinstance(value, dict)
    wanted = {bool: int, float: int | float, Any: object}.get(hint, origin or hint)
    return lambda value: isinstance(value, wanted)
