"""Makes batches from data that can only be gone through from the start."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_shape
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data import npz
from gradviz.engine.data.elements import find_roles, name_arrays
from gradviz.engine.data.fitting import fit_shape
from gradviz.engine.data.reading import ROWS, Arrays, Reading
from gradviz.engine.model.ports import Input

_WINDOW_EXAMPLES = 2048
_WINDOW_BYTES = 64 * 2**20


def read_stream(
    kind: str, title: str, start: Callable[[], Iterable[Any]], ports: Sequence[Input], options: TrainOptions
) -> Reading:
    """`start` begins an epoch. Its elements are examples or batches."""
    with as_input_error(f"Cannot read the data {title}"):
        elements = iter(start())
        element = next(elements, None)
        if element is None:
            raise InputError(f"The data {title} holds no examples.")
        inputs, targets = find_roles(element, ports)
        arrays = name_arrays(element)
        is_batched = _is_batched([arrays[name] for name in inputs], ports, arrays)
        stream = _Stream(title, start, itertools.chain([element], elements), is_batched, options)
    reading = Reading(kind, stream.first, stream.batch, stream.examples, inputs, targets)
    reading.details["Elements"] = "batches" if is_batched else "single examples"
    return reading


def _is_batched(inputs: Sequence[Array], ports: Sequence[Input], arrays: Arrays) -> bool:
    for array, port in zip(inputs, ports, strict=True):
        if port.shape is None or not array.ndim:
            continue
        as_batch = fit_shape(array, port.shape) is not None
        if as_batch and array.ndim == len(port.shape) + 1:
            return True
        if fit_shape(array[np.newaxis], port.shape) is None:
            return as_batch or array.ndim > len(port.shape)
        if not as_batch:
            return False
    lengths = {array.shape[:1] for array in arrays.values()}
    return len(lengths) == 1 and lengths != {()}


class _Stream:
    """Shuffles window by window. Going back to an earlier step starts again from the beginning."""

    def __init__(
        self,
        title: str,
        start: Callable[[], Iterable[Any]],
        begun: Iterable[Any],
        is_batched: bool,
        options: TrainOptions,
    ) -> None:
        self._title, self._start, self._is_batched, self._options = title, start, is_batched, options
        self._shapes: dict[str, tuple[int, ...]] | None = None
        self.examples: int | None = None
        windows = self._windows(begun)
        self.first = next(windows, {})
        if not self.first:
            raise InputError(f"The data {title} holds no examples.")
        self._size = min(options.batch_size, _count(self.first))
        self._batches = self._all_batches(itertools.chain([self.first], windows))
        self._step, self._last = -1, self.first

    def batch(self, step: int) -> Arrays:
        with as_input_error(f"Cannot read the data {self._title}"):
            if step < self._step:
                self._batches, self._step = self._all_batches(self._windows(self._start())), -1
            while self._step < step:
                self._last = next(self._batches)
                self._step += 1
        return self._last

    def _all_batches(self, windows: Iterator[Arrays]) -> Iterator[Arrays]:
        rest: list[Arrays] = []
        for epoch in itertools.count():
            # The same generator as ArraySource's, so data of one window comes in the order of an .npz.
            random, seen = np.random.default_rng([self._options.seed, epoch]), 0
            for window in windows:
                order = np.arange(_count(window))
                if self._options.shuffle:
                    random.shuffle(order)
                pool = _join([*rest, {**_take(window, order), ROWS: seen + order}])
                seen += len(order)
                whole = _count(pool) - _count(pool) % self._size
                for start in range(0, whole, self._size):
                    yield _take(pool, slice(start, start + self._size))
                rest = [_take(pool, slice(whole, None))]
            if not seen:
                raise InputError(f"The data {self._title} gave no examples in epoch {epoch + 1}.")
            windows = self._windows(self._start())

    def _windows(self, elements: Iterable[Any]) -> Iterator[Arrays]:
        chunks: list[Arrays] = []
        count = size = total = 0
        for number, element in enumerate(elements, 1):
            chunks.append(self._chunk(element, number))
            count += _count(chunks[-1])
            size += sum(array.nbytes for array in chunks[-1].values())
            if count >= self._options.batch_size and (count >= _WINDOW_EXAMPLES or size >= _WINDOW_BYTES):
                yield _join(chunks)
                chunks, count, size, total = [], 0, 0, total + count
        self.examples = total + count
        if chunks:
            yield _join(chunks)

    def _chunk(self, element: Any, number: int) -> Arrays:
        arrays = name_arrays(element)
        if not self._is_batched:
            arrays = {name: array[np.newaxis] for name, array in arrays.items()}
        # A value without axes in a batch, such as keep_prob, is the same for all.
        counted = {name: array for name, array in arrays.items() if array.ndim}
        npz.check_lengths(counted or arrays)
        shapes = {name: array.shape[1:] for name, array in arrays.items()}
        if self._shapes is None:
            self._shapes = shapes
            limits.check_batch(self._options.batch_size, sum(array[0].size for array in counted.values()))
        elif shapes != self._shapes:
            now, first = (
                ", ".join(f"'{name}' {format_shape(shape)}" for name, shape in seen.items())
                for seen in (shapes, self._shapes)
            )
            raise InputError(
                f"Element {number:,} of the data {self._title} holds {now}, but the first holds {first}. "
                "Pad or resize all examples to one shape."
            )
        return arrays


def _count(arrays: Arrays) -> int:
    return next(len(array) for array in arrays.values() if array.ndim)


def _take(arrays: Arrays, rows: Array | slice) -> Arrays:
    return {name: array[rows] if array.ndim else array for name, array in arrays.items()}


def _join(chunks: Sequence[Arrays]) -> Arrays:
    return {
        name: np.concatenate([chunk[name] for chunk in chunks]) if array.ndim else array
        for name, array in chunks[-1].items()
    }
