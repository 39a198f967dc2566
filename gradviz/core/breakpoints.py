"""What a run is to pause on. This imports no NumPy, which a watched script must be first to do."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from gradviz.core.errors import InputError
from gradviz.core.selection import Mode, compile_pattern

Kind = Literal["non_finite", "none", "norm_above", "norm_below", "clipped", "finding", "step"]
KINDS: dict[Kind, str] = {
    "non_finite": "NaN or Inf",
    "none": "None gradient",
    "norm_above": "Norm above",
    "norm_below": "Norm below",
    "clipped": "Clipped fraction above",
    "finding": "Any new finding",
    "step": "Step",
}
WITH_VALUE = ("norm_above", "norm_below", "clipped", "step")


@dataclass(frozen=True)
class Breakpoint:
    kind: Kind
    value: float = 0
    pattern: str = ""  # Empty for all variables.
    match: Mode = "regex"

    def check(self) -> None:
        compile_pattern(self.pattern, self.match)
        if self.kind == "step" and not (0 <= self.value < 2**53 and self.value == int(self.value)):
            raise InputError("A step is a whole number from 0 up.")
        if self.kind == "clipped" and not 0 <= self.value < 1:
            raise InputError("A clipped fraction is at least 0 and less than 1.")
        if self.kind in ("norm_above", "norm_below") and not 0 < self.value < math.inf:
            raise InputError("A norm to break on is a finite number above 0.")

    def __str__(self) -> str:
        value = f" {int(self.value):,}" if self.kind == "step" else f" {self.value:g}"
        text = KINDS[self.kind] + (value if self.kind in WITH_VALUE else "")
        return f"{text} in '{self.pattern}'" if self.pattern else text
