"""What every reader returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gradviz.core.statistics import Array

Arrays = Mapping[str, Array]
ROWS = "\0rows"  # In a batch of a stream, each example's place in its epoch. No array can have this name.


@dataclass
class Reading:
    kind: str
    arrays: Arrays  # All examples, or the first ones of a stream.
    stream: Callable[[int], Arrays] | None = None  # Returns a step's batch.
    examples: int | None = None  # Of a stream, if known.
    inputs: Sequence[str] | None = None  # The array for each input. None: match them by name.
    targets: Sequence[str] | None = None  # The arrays that are meant as targets. None: match them by name.
    no_targets: str = ""  # Why there are none, and what to do if a loss needs them.
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Of text arrays, if not all are read.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # What an array was put together from.
    row_numbers: Sequence[int] | None = None  # Each example's row in the file.
    head: Sequence[Sequence[str]] = ()  # Titles, and then the first rows as people know them.
    details: dict[str, str] = field(default_factory=dict)  # How it was read.
    notes: list[str] = field(default_factory=list)  # What a user might not expect.
