"""Named secrets among the variables of a program that failed. None of the program's code is run."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from gradviz.core.masking.names import Secrecy, is_irregular, is_secret, secrecy

_DEPTH = 4  # Enough for `self.config["db"]["password"]`.
_MOST_NAMESPACES, _MOST_NAMES = 2000, 500
_MOST_CAUSES = 10
_NOT_USERS = {*sys.stdlib_module_names, "gradviz", "keras", "numpy", "tensorflow", "tf_keras"} - {"secrets"}


def held_secrets(error: BaseException) -> Iterator[str]:
    waiting = deque((names, 1) for names in _scopes(error))
    seen: dict[int, object] = {}
    while waiting and len(seen) < _MOST_NAMESPACES:
        names, depth = waiting.popleft()
        if id(names) in seen:
            continue
        seen[id(names)] = names
        for name, value in list(islice(dict.items(names), _MOST_NAMES)):
            if type(name) is not str or name.startswith("__"):
                continue
            if type(value) is str:
                if _is_secret(secrecy(name), value := value.strip()):
                    yield value
            elif depth < _DEPTH and (inner := _namespace(value)):
                waiting.append((inner, depth + 1))


def _is_secret(level: Secrecy, value: str) -> bool:
    """A `token` may as well hold a word of a text, and a `key` a column's name."""
    return is_secret(level, value) and (
        level is Secrecy.CERTAIN or (level is Secrecy.LIKELY and is_irregular(value))
    )


def _scopes(error: BaseException | None) -> Iterator[dict[Any, Any]]:
    for _ in range(_MOST_CAUSES):
        if error is None:
            return
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if _is_users(frame.f_globals):
                yield from (dict(frame.f_locals), frame.f_globals)
        error = error.__cause__ or error.__context__


def _namespace(value: Any) -> dict[Any, Any] | None:
    kind = type(value)
    if issubclass(kind, dict):
        return value  # type: ignore[no-any-return]
    if kind is not FunctionType:
        with contextlib.suppress(AttributeError, TypeError):
            names = dict(object.__getattribute__(value, "__dict__"))
            return names if not issubclass(kind, ModuleType) or _is_users(names) else None
    return None


def _is_users(names: dict[Any, Any]) -> bool:
    return str(names.get("__name__")).partition(".")[0] not in _NOT_USERS
