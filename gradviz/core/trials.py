"""What came of training copies of a step, with and without a change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

TrialKind = Literal["fixes", "rates", "clipping"]


@dataclass(frozen=True)
class Trial:
    change: str
    losses: list[float]  # Of each step, on the batch that it trained on.
    score: float  # The loss at the end, on the scored examples. Infinite if it was not finite.
    gradient_norm: float  # The median.
    is_of_one_term: bool = False  # The losses and the score are those of the term that the change is for.


@dataclass(frozen=True)
class TrialResults:
    stream: str
    trials: list[Trial]  # The first has no change.
    conclusion: str
