"""One input and the gradient by it, small enough to cross the pipe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gradviz.core.statistics import Array

LONGEST_SIDE = 256
MOST_BARS = 512


@dataclass(frozen=True)
class InputFrame:
    """For an image, `values` are bytes of the shape (height, width, 1 or 3), and `gradient` has each pixel's
    largest magnitude. For bars, both have one signed number for each of the `labels`.
    """

    kind: Literal["image", "bars"]
    objective: str
    input: str
    step: int  # Of the ascent. 0 is the input as it was given.
    value: float  # The objective's.
    values: Array
    gradient: Array | None  # None where the two are not connected; the last note says why.
    labels: tuple[str, ...] = ()  # They may come from the user's file: show them as plain text.
    is_synthetic: bool = False
    notes: tuple[str, ...] = ()
    examples: int | None = None  # In the data, if it tells.
    is_from_file: bool = False  # An image file's pixels can be scaled to what the model expects.
    is_top_logit: bool = False  # The objective is a softmax, and this stands in for it.
