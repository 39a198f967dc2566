"""Where a branch came from, and how its steps line up with another run's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from gradviz.core.errors import InputError
from gradviz.recording.reader import Recording

_MOST_GENERATIONS = 100


@dataclass(frozen=True)
class Parent:
    """A branch's step 0 is its parent's `step`."""

    path: str  # Where it was when the branch was made.
    step: int

    @property
    def name(self) -> str:
        return PureWindowsPath(self.path).name  # This knows both kinds of slash.


@dataclass(frozen=True)
class Alignment:
    """Both runs on one axis: the steps of their nearest common ancestor, or else their own."""

    offsets: tuple[int, int] = (0, 0)  # The place of each run's step 0.
    ancestor: str | None = None


@dataclass(frozen=True)
class _Ancestor:
    name: str
    started: float | None  # Tells a run, whatever its file is called by now. None if the file is gone.
    offset: int

    def is_same_run(self, other: _Ancestor) -> bool:
        if self.started is None or other.started is None:
            return self.name == other.name
        return self.started == other.started


def parent_of(recording: Recording) -> Parent | None:
    match recording.meta.get("parent"):
        case {"path": str(path), "step": int(step)} if step >= 0:
            return Parent(path, step)
    return None


def open_parent(recording: Recording) -> Recording | None:
    """Look where the parent was, then beside the branch. A newer run under its name is not the parent."""
    if (parent := parent_of(recording)) is None:
        return None
    for path in filter(os.path.isfile, (Path(parent.path), recording.path.parent / parent.name)):
        with contextlib.suppress(InputError):
            found = Recording(path)
            if started_of(found) < started_of(recording):
                return found
            found.close()
    return None


def steps_before(recording: Recording) -> int:
    """How many steps of its ancestors lead up to a branch."""
    return [*_ancestors(recording)][-1].offset


def align(a: Recording, b: Recording) -> Alignment:
    others = list(_ancestors(b))
    for ancestor in _ancestors(a):
        for other in others:
            if ancestor.is_same_run(other) and _could_be(ancestor, other, a, b):
                return Alignment(
                    (ancestor.offset, other.offset),
                    ancestor.name if ancestor.offset or other.offset else None,
                )
    return Alignment()


def _could_be(own: _Ancestor, other: _Ancestor, a: Recording, b: Recording) -> bool:
    """A run that is matched by name alone must at least be older than its supposed descendant."""
    for known, lost, descendant in ((own, other, b), (other, own, a)):
        if lost.started is None and known.started is not None:
            return known.started < started_of(descendant)
    return True


def _ancestors(recording: Recording) -> Iterator[_Ancestor]:
    """The run itself first."""
    yield _Ancestor(recording.path.name, started_of(recording), 0)
    offset = 0
    with contextlib.ExitStack() as opened:
        for _ in range(_MOST_GENERATIONS):
            if (parent := parent_of(recording)) is None:
                return
            offset += parent.step
            if (found := open_parent(recording)) is None:
                yield _Ancestor(parent.name, None, offset)
                return
            recording = opened.enter_context(found)
            yield _Ancestor(parent.name, started_of(recording), offset)


def started_of(recording: Recording) -> float:
    return float(recording.meta.get("started") or 0)
