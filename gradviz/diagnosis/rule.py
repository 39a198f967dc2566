"""What a rule declares. Those here judge a recording; those in the engine judge a captured step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Given = TypeVar("Given")
Found = TypeVar("Found")
Need = Literal[
    "many steps",  # Enough to believe a lasting state.
    "a descent",  # No line search or sampler.
    "real data",
    "a script",
    "the update",  # Which is run for a few of the examined steps.
    "a rest",  # The training has ended or is paused.
    "trouble",  # It does not learn, or its statistics show harm.
    "a poor fit",  # That, or it saves less than half of a constant guess's loss.
]
# What bad training does to the statistics, whatever its cause.
SYMPTOMS = ("exploding", "dead_units", "zero_gradient", "vanishing", "over_clipping", "not_updated")


@dataclass(frozen=True)
class Rule(Generic[Given, Found]):
    judge: Callable[[Given], Found | None]
    checks: str  # What a clean verdict may say was checked.
    needs: tuple[Need, ...] = ()
    hides: tuple[str, ...] = ()  # The kinds of finding that its warning explains, in the same stream.
