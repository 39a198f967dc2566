"""Cuts the part in view out of a tensor, so that no more than that crosses the pipe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.inspection import CLIPPED, MOST_CELLS_ACROSS, NON_FINITE, Answer, Plane, Quantity, Query
from gradviz.core.statistics import Array
from gradviz.engine.debugging.thumbnails import thumbnails

_BINS = 81
_CHUNK = 2**16
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Values:
    array: Array
    bound: float | None = None  # Elements beyond it are clipped.
    note: str = ""


class Viewer:
    """Serves one pause. It keeps the last slice, since panning asks for it again and again."""

    def __init__(
        self, names: Callable[[Quantity], Sequence[str]], read: Callable[[Quantity, str], Values]
    ) -> None:
        self._names, self._read = names, read
        self._values: tuple[object, Values] | None = None
        self._slice: tuple[object, Array, Array, dict[str, float]] | None = None

    def answer(self, query: Query) -> Answer:
        answer = Answer()
        try:
            with as_input_error("It cannot be read"), np.errstate(all="ignore"):
                self._fill(answer, query)
        except InputError as error:
            answer.problem = str(error)
        return answer

    def _fill(self, answer: Answer, query: Query) -> None:
        names = list(self._names(query.quantity))
        answer.names = names if query.wants_names else None
        if not names:
            raise InputError("There is none in this run.")
        answer.name = query.name if query.name in names else names[0]
        key = query.quantity, answer.name
        if self._values is None or self._values[0] != key:
            self._values = key, self._read(*key)
        values = self._values[1]
        answer.shape, answer.dtype, answer.note = (
            list(values.array.shape),
            values.array.dtype.name,
            values.note,
        )
        plane = Plane.of(values.array.shape, query.slice)
        if not values.array.size:
            raise InputError("It has no elements.")
        answer.rows, answer.columns = map(_within, (query.rows, query.columns), plane.size)
        part = slice(*answer.rows), slice(*answer.columns)
        most = [min(max(1, cells), MOST_CELLS_ACROSS) for cells in query.most]
        if values.array.dtype.kind in "OSU":
            answer.dtype = "string"
            if query.view != "table":
                raise InputError("It holds text, which only the table shows.")
            answer.texts = [
                [*map(_text, row)] for row in plane.take(values.array)[part][: most[0], : most[1]]
            ]
            return
        if self._slice is None or self._slice[0] != (key, plane):
            numbers = _numbers(plane.take(values.array))
            marks = _marks(numbers, values.bound)
            self._slice = (key, plane), numbers, marks, _totals(numbers, marks)
        _, numbers, marks, answer.totals = self._slice
        if query.view == "histogram":
            answer.cells = _histogram(numbers, marks, answer.totals)
        elif query.view == "ranking":
            answer.cells = _ranking(numbers.reshape(-1), most[0])
        elif query.view == "images":
            sliced = numbers.reshape([len(span) for span in plane.ranges])
            ends = (answer.totals.get(end, 0.0) for end in ("low", "high"))
            answer.cells, answer.marks = thumbnails(sliced, *ends)
        else:
            answer.cells, answer.marks = _shrunk(numbers[part], marks[part], most)


def _within(span: Sequence[int] | None, size: int) -> tuple[int, int]:
    start = min(max(0, span[0]), size - 1) if span else 0
    return start, min(max(start + 1, span[1]), size) if span else size


def _text(value: object) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value))[:_LONGEST_TEXT]


def _numbers(array: Array) -> Array:
    if array.dtype.kind == "c":
        return np.abs(array)
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def _marks(numbers: Array, bound: float | None) -> Array:
    marks = np.where(np.isfinite(numbers), np.uint8(0), np.uint8(NON_FINITE))
    if bound is not None:
        marks[np.abs(numbers) > numbers.dtype.type(bound)] |= CLIPPED
    return marks


def _totals(numbers: Array, marks: Array) -> dict[str, float]:
    finite = numbers[marks & NON_FINITE == 0] if (marks & NON_FINITE).any() else numbers
    totals: dict[str, float] = {
        "count": numbers.size,
        "clipped": int(np.count_nonzero(marks & CLIPPED)),
        "non_finite": numbers.size - finite.size,
        "zero": finite.size - int(np.count_nonzero(finite)),
    }
    if finite.size:
        low, high = float(finite.min()), float(finite.max())
        unit = max(-low, high) or 1.0  # So that sums neither overflow nor underflow.
        mean = unit * (sum(float((part / unit).sum()) for part in _chunks(finite)) / finite.size)
        totals |= {"low": low, "high": high, "mean": mean, "norm": norm(finite)}
    return totals


def norm(array: Array) -> float:
    largest = float(np.max([np.abs(part).max() for part in _chunks(array)], initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(sum(np.square(part / largest).sum() for part in _chunks(array)))


def _chunks(array: Array) -> Iterator[Array]:
    """In float64, without a second copy of a tensor that may fill much of the memory."""
    flat = array.reshape(-1)
    return (_numbers(flat[at : at + _CHUNK]).astype(np.float64) for at in range(0, flat.size, _CHUNK))


def _histogram(numbers: Array, marks: Array, totals: dict[str, float]) -> Array:
    if "low" not in totals:
        return np.empty((3, 0))
    is_finite = marks & NON_FINITE == 0
    low, high = totals["low"] / 2, totals["high"] / 2  # Halves, whose difference cannot overflow.
    bins = _BINS if high > low else 1
    shares = (numbers[is_finite].astype(np.float64) / 2 - low) / (high - low or 1)
    places = np.minimum((shares * bins).astype(np.int64), bins - 1)
    middles = 2 * (low + (high - low) * ((np.arange(bins) + 0.5) / bins))
    clipped = places[marks[is_finite] & CLIPPED > 0]
    return np.stack([middles, np.bincount(places, minlength=bins), np.bincount(clipped, minlength=bins)])


def _ranking(numbers: Array, most: int) -> Array:
    keys = np.where(np.isnan(numbers), -np.inf, -numbers)
    largest = np.sort(np.argpartition(keys, most)[:most]) if len(keys) > most else np.arange(len(keys))
    places = largest[np.argsort(keys[largest], kind="stable")]
    return np.stack([places, numbers[places].astype(np.float64)])


def _shrunk(numbers: Array, marks: Array, most: Sequence[int]) -> tuple[Array, Array]:
    """No extreme and no mark is lost where elements share a cell."""
    if all(size <= limit for size, limit in zip(numbers.shape, most, strict=True)):
        return numbers, marks
    low = high = np.where(marks & NON_FINITE, numbers.dtype.type(np.nan), numbers)
    for axis, (size, limit) in enumerate(zip(numbers.shape, most, strict=True)):
        if size > limit:
            starts = np.arange(limit) * size // limit
            low, high = np.fmin.reduceat(low, starts, axis), np.fmax.reduceat(high, starts, axis)
            marks = np.bitwise_or.reduceat(marks, starts, axis)
    return np.where(-low > high, low, high), marks
