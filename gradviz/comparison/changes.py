"""The findings that the second run gained, lost and kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gradviz.core.findings import Finding

# These show on one step. The others are trends, whose cause is a description that can change.
_TRACED_KINDS = ("no_gradient", "setup_error", "non_finite")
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


def finding_changes(
    a: Sequence[Finding], b: Sequence[Finding], b_steps: range, b_shows_trends: bool
) -> list[FindingChange]:
    """`b_steps` are counted as A's are. A finding that B had no chance to make is not lost."""
    changes, unmatched = [], list(a)
    for finding in b:
        before = max(
            (other for other in unmatched if _is_same_trouble(other, finding)),
            key=lambda other: len({*other.variables} & {*finding.variables}),
            default=None,
        )
        changes.append(FindingChange("kept" if before else "gained", before, finding))
        if before:
            unmatched.remove(before)
    for finding in unmatched:
        reached = bool(b_steps) and (finding.first_step or 0) < b_steps.stop
        reached &= b_shows_trends or finding.kind in _TRACED_KINDS
        changes.append(FindingChange("lost" if reached else "not_reached", finding, None))
    return sorted(changes, key=lambda change: FATES.index(change.fate))


def _is_same_trouble(a: Finding, b: Finding) -> bool:
    """Not by line, which an edit moves."""
    if a.kind != b.kind or (a.kind in _TRACED_KINDS and a.cause != b.cause):
        return False
    return not (a.variables and b.variables) or not {*a.variables}.isdisjoint(b.variables)
