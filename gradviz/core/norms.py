"""Gradients' norms, as they were recorded."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Status


@dataclass(frozen=True)
class NormReading:
    status: Status
    norm: float

    def __str__(self) -> str:
        words = {Status.ABSENT: "–", Status.NONE: "None", Status.ZERO: "0"}
        return words.get(self.status) or format_number(self.norm)
