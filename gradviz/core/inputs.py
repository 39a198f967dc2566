"""The files that a run's options name, which no output may replace."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gradviz.core.options import split_function

_ROLES = {"model": "the model file", "data": "the data", "code": "the --code file", "script": "the script"}


def named_inputs(options: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each path with its role, from the fields of a run's options. Not all of them need exist."""
    for field, role in _ROLES.items():
        if (name := options.get(field)) and isinstance(name, str) and not options.get("is_module"):
            yield role, Path(split_function(name)[0])
    for argument in options.get("arguments", ()):  # Also as in --data=a.csv,b.csv.
        parts = filter(None, dict.fromkeys((argument, *re.split("[=,]", argument))))
        yield from (("one of the script's arguments", Path(part)) for part in parts if "\0" not in part)


def is_same(first: Path, second: Path) -> bool:
    with contextlib.suppress(OSError):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def is_inside(path: Path, folder: Path) -> bool:
    """The path may be a link in the folder, or a link to a file in it."""
    ends = Path(os.path.realpath(path.parent)) / path.name, Path(os.path.realpath(path))
    return any(is_same(parent, folder) for end in ends for parent in end.parents)
