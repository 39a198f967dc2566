"""The findings that the second run gained, lost and kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gradviz.core.findings import Finding

# The cause of the other kinds is a description, which can change while the trouble stays.
_KINDS_WITH_ONE_CAUSE = ("no_gradient", "setup_error", "non_finite")
Fate = Literal["gained", "lost", "not_reached", "kept"]
FATES: tuple[Fate, ...] = ("gained", "lost", "not_reached", "kept")


@dataclass(frozen=True)
class FindingChange:
    fate: Fate
    a: Finding | None
    b: Finding | None

    @property
    def finding(self) -> Finding:
        latest = self.b or self.a
        assert latest is not None
        return latest


def finding_changes(a: Sequence[Finding], b: Sequence[Finding], b_ends_at: int) -> list[FindingChange]:
    """`b_ends_at` counts A's steps. A finding from there on is not cured: B has not come that far."""
    changes, unmatched = [], list(a)
    for finding in b:
        before = max(
            (one for one in unmatched if _is_same_trouble(one, finding)),
            key=lambda one: len({*one.variables} & {*finding.variables}),
            default=None,
        )
        changes.append(FindingChange("kept" if before else "gained", before, finding))
        if before:
            unmatched.remove(before)
    for finding in unmatched:
        reached = (finding.first_step or 0) < b_ends_at
        changes.append(FindingChange("lost" if reached else "not_reached", finding, None))
    return sorted(changes, key=lambda change: FATES.index(change.fate))


def _is_same_trouble(a: Finding, b: Finding) -> bool:
    """Not by line, which an edit moves."""
    if a.kind != b.kind or (a.kind in _KINDS_WITH_ONE_CAUSE and a.cause != b.cause):
        return False
    return not (a.variables and b.variables) or not {*a.variables}.isdisjoint(b.variables)
