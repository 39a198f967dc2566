"""The settings that can change during a run, and the moments that it can be looked at or go back to."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core.formatting import format_count, format_names, format_number
from gradviz.core.statistics import ClipKind


def format_clipping(kind: ClipKind | None, bound: float | None) -> str:
    return "none" if kind is None or bound is None else f"{kind.replace('_', ' ')} {format_number(bound)}"


@dataclass(frozen=True)
class Tuning:
    rate: str  # A number, or a schedule in words.
    clip_kind: ClipKind | None
    clip_bound: float | None
    variables: list[str]
    code: str  # The same, as lines of TensorFlow.

    @property
    def clipping(self) -> str:
        return format_clipping(self.clip_kind, self.clip_bound)

    def changes_since(self, old: Tuning) -> str:
        parts = []
        if self.rate != old.rate:
            parts.append(f"learning rate {old.rate} → {self.rate}")
        if (self.clip_kind, self.clip_bound) != (old.clip_kind, old.clip_bound):
            parts.append(f"clipping {old.clipping} → {self.clipping}")
        for verb, these, those in (("froze", old, self), ("training", self, old)):
            others = set(those.variables)
            if names := [name for name in these.variables if name not in others]:
                parts.append(f"{verb} {format_names(names, 3)}")
        return "; ".join(parts)


@dataclass(frozen=True)
class Pause:
    """Where a run rests."""

    step: int | None = None  # The newest step, if it can be looked inside.
    reason: str = ""  # What a breakpoint saw.
    hit_step: int | None = None
    stream: str | None = None
    variables: tuple[str, ...] = ()
    held: bool = False  # The step's update waits for the run to go on.
    steps_later: int | None = None  # In a script: how far it ran on after `hit_step`.

    def __str__(self) -> str:
        if self.hit_step is None:
            return self.reason
        when = "before its update" if self.held else "paused before the next"
        if self.steps_later:
            when = f"paused {format_count(self.steps_later, 'step')} later"
        return f"Step {self.hit_step:,}, {when}: {self.reason}"


@dataclass(frozen=True)
class SnapshotInfo:
    """The state before a step of the recording at `path`: this run's, or an ancestor's."""

    number: int  # Steps since the first ancestor began.
    path: str
    step: int
    changes: str  # How the present settings differ from those that it was taken with.


@dataclass(frozen=True)
class History:
    snapshots: tuple[SnapshotInfo, ...] = ()  # Oldest first.
    bytes_each: int = 0
    budget_bytes: int = 0
    caveats: tuple[str, ...] = ()  # Why a branch would not repeat its parent's numbers.
