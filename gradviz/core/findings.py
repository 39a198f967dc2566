"""A finding says what is wrong, why, and on which line."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")
# A kind can cause those after it.
KINDS = (
    "no_gradient",
    "setup_error",
    "wrong_loss",
    "left_out",
    "wrong_gradient",
    "wrong_update",
    "non_finite",
    "bad_scale",
    "over_clipping",
    "dead_units",
    "exploding",
    "zero_gradient",
    "vanishing",
    "not_updated",
    "not_learning",
)


@dataclass(frozen=True)
class Tested:
    """A fix that was tried on a copy. Both losses are the same function on the same examples."""

    change: str
    steps: int
    loss_without: float
    loss_with: float


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    message: str
    fix: str
    cause: str | None = None
    variables: tuple[str, ...] = ()
    stream: str | None = None
    first_step: int | None = None
    op: str | None = None
    pass_: str | None = None
    node: str | None = None  # The graph node to mark.
    file: str | None = None
    line: int | None = None
    source: tuple[tuple[int, str], ...] = ()  # The numbered lines around `line`.
    tested: Tested | None = None
    expression: str | None = None  # The part of that line which made the op.

    def reaches(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)

    def to_json(self) -> dict[str, Any]:
        return {name.rstrip("_"): value for name, value in asdict(self).items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Finding:
        values: dict[str, Any] = {field.name: data.get(field.name.rstrip("_")) for field in fields(cls)}
        values["variables"] = tuple(values["variables"] or ())
        values["source"] = tuple((number, text) for number, text in values["source"] or ())
        values["tested"] = values["tested"] and Tested(**values["tested"])
        return cls(**values)


def root_first(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[int, int, int]:
        kind = KINDS.index(finding.kind) if finding.kind in KINDS else len(KINDS)
        return -SEVERITIES.index(finding.severity), finding.first_step or 0, kind

    return sorted(findings, key=rank)
