"""Looking inside a tensor: what the window asks for, and the small part of it that comes back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_shape
from gradviz.core.statistics import Array

Quantity = Literal[
    "gradient", "weights", "update", "activation", "activation_gradient", "batch", "example_loss"
]
View = Literal["heatmap", "histogram", "table", "ranking", "images"]
CLIPPED, NON_FINITE = 1, 2  # The bits of a cell's marks.
MOST_CELLS_ACROSS = 1024


@dataclass(frozen=True)
class Query:
    quantity: Quantity
    name: str | None = None  # An unknown one stands for the first.
    view: View = "heatmap"
    slice: str = ""
    rows: tuple[int, int] | None = None  # Of the slice's `Plane`. None is all of them.
    columns: tuple[int, int] | None = None
    most: tuple[int, int] = (256, 256)  # Rows and columns of cells. More elements than that share cells.
    wants_names: bool = False


@dataclass(frozen=True)
class Plane:
    """A slice of any rank, laid flat: its last long axis runs across, and the others are stacked."""

    ranges: tuple[range, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], text: str) -> Plane:
        """`text` is an index as NumPy takes it, of numbers, ranges and `...`."""
        words = [word.strip() for word in text.strip().strip("[]").rstrip(", ").split(",") if text.strip()]
        if "..." in words:
            at = words.index("...")
            words[at : at + 1] = [":"] * (len(shape) - len(words) + 1)
        if len(words) > len(shape):
            raise InputError(f"The slice has {len(words)} axes, but the shape is {format_shape(shape)}.")
        words += [":"] * (len(shape) - len(words))
        return cls(tuple(_range(word, axis, shape[axis]) for axis, word in enumerate(words)))

    @property
    def across(self) -> int | None:
        return max((axis for axis, span in enumerate(self.ranges) if len(span) != 1), default=None)

    @property
    def size(self) -> tuple[int, int]:
        lengths, across = [len(span) for span in self.ranges], self.across
        return (1, 1) if across is None else (math.prod(lengths[:across]), lengths[across])

    def take(self, array: Array) -> Array:
        key = tuple(
            slice(span.start, span.stop if span.stop >= 0 else None, span.step) for span in self.ranges
        )
        return np.asarray(array[key]).reshape(self.size)

    def index(self, row: int, column: int) -> tuple[int, ...]:
        """Where an element of the plane is in the whole tensor."""
        places = np.unravel_index(row * self.size[1] + column, [len(span) for span in self.ranges])
        return tuple(span[int(place)] for span, place in zip(self.ranges, places, strict=True))


def _range(word: str, axis: int, size: int) -> range:
    try:
        if ":" not in word:
            place = range(size)[int(word)]
            return range(place, place + 1)
        chosen = range(size)[slice(*(int(bound) if bound.strip() else None for bound in word.split(":")))]
    except IndexError:
        raise InputError(f"Axis {axis} runs from 0 to {size - 1}, so it has no {word}.") from None
    except (ValueError, TypeError):
        raise InputError(f"'{word}' is neither a number nor a range. A slice looks like 0, :, 2:8") from None
    if size and not chosen:
        raise InputError(f"'{word}' leaves nothing of axis {axis}, which runs from 0 to {size - 1}.")
    return chosen


def as_images(shape: Sequence[int]) -> tuple[int, int, int, int] | None:
    """The shape as (images, height, width, channels), if it can be read so."""
    if len(shape) == 4 and shape[3] in (1, 3, 4):
        return shape[0], shape[1], shape[2], shape[3]
    return (shape[0], shape[1], shape[2], 1) if len(shape) == 3 else None


@dataclass
class Answer:
    name: str = ""
    names: list[str] | None = None
    problem: str = ""  # Why there is nothing to show.
    note: str = ""
    shape: list[int] = field(default_factory=list)
    dtype: str = ""
    # Of the whole slice: count, clipped, non_finite, zero; and low, high, mean, norm if any is finite.
    totals: dict[str, float] = field(default_factory=dict)
    rows: tuple[int, int] = (0, 0)
    columns: tuple[int, int] = (0, 0)
    # A heatmap's or table's cells, each the element of the largest size among those that share it.
    # For a histogram, three rows: each bin's middle, its count, and how many of those are clipped.
    # For a ranking, two rows: the places in the plane of the largest elements, NaN first, and their values.
    # For images, bytes as (images, height, width, 3), with a mark for each pixel.
    cells: Array = field(default_factory=lambda: np.empty((0, 0)))
    marks: Array = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    texts: list[list[str]] | None = None  # In place of cells, in a table of strings.
