"""Places in the user's own code."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from gradviz.core.masking.mask import Mask
from gradviz.core.stream_info import SourcePlace

_ENGINE = str(Path(__file__).parents[1] / "engine") + os.sep
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_STANDARD = sysconfig.get_paths()["stdlib"] + os.sep
_FRAMEWORKS = {"tensorflow", "keras", "tf_keras", "absl", "wrapt", "optree", "numpy"}
_HOSTS = {
    "IPython",
    "ipykernel",
    "ipykernel_launcher.py",
    "tornado",
    "traitlets",
    "_pytest",
    "pytest",
    "pluggy",
}
GENERATED = "__autograph_generated_file"
_CONTEXT_LINES = 3

LIBRARY, INSTALLED, USER = range(3)


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


@functools.cache
def ownership(file: str) -> int:
    """Whether a file is the user's, another installed package's, or that of the frameworks or Python."""
    parts = Path(file).parts
    if file.startswith(_PACKAGE) and "_resources" in parts:  # The examples stand for a user's scripts.
        return USER
    if file.startswith((_PACKAGE, "<frozen", "<attrs")):
        return LIBRARY
    if getattr(sys, "frozen", False) and not Path(file).is_absolute() and file.endswith(".py"):
        return LIBRARY  # Packed into the desktop bundle, which keeps only relative names.
    for folder in ("site-packages", "dist-packages"):
        if folder in parts:
            package = parts[len(parts) - parts[::-1].index(folder)]
            return LIBRARY if package in _FRAMEWORKS or package in _HOSTS else INSTALLED
    return LIBRARY if file.startswith(_STANDARD) else USER


def is_ours(file: str) -> bool:
    return file.startswith(_ENGINE)


def frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    """The calling frames, innermost first."""
    frame = frame or sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def innermost(places: Iterable[tuple[str, int]]) -> Location | None:
    """The first of these places that is the user's, or failing that, in a package that they installed."""
    installed = None
    for file, line in places:
        owner = ownership(file)
        if owner == USER and GENERATED not in file:
            return Location(file, line)
        if owner == INSTALLED and installed is None:
            installed = Location(file, line)
    return installed


def place_fields(location: Location) -> SourcePlace:
    """A file and line that a finding may point to later."""
    linecache.getlines(location.file)  # Now, because the user may edit the file while it runs.
    return {"file": location.file, "line": location.line}


def source_fields(location: Location | None) -> dict[str, Any]:
    """A finding's file, line and source. The lines are kept, so that it reads on another machine too."""
    if location is None:
        return {}
    lines = _masked_lines("".join(linecache.getlines(location.file)))
    first, last = max(1, location.line - _CONTEXT_LINES), min(len(lines), location.line + _CONTEXT_LINES)
    source = tuple((number, lines[number - 1].rstrip()[:400]) for number in range(first, last + 1))
    return {"file": location.file, "line": location.line, "source": source}


@functools.lru_cache(maxsize=8)
def _masked_lines(code: str) -> list[str]:
    """A secret's name may stand above the lines that are kept, so the whole file is masked first."""
    mask = Mask()
    mask.learn_process()
    mask.learn_code(code)
    return mask.code(code).removesuffix("\n").split("\n") if code else []
