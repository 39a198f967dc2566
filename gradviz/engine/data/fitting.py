"""Checks that arrays fit a model. Broadcasting, casts and GPUs would hide most of these mistakes."""

from __future__ import annotations

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number, format_shape
from gradviz.core.statistics import Array
from gradviz.engine.model.ports import Input, Output, Shape, Target


def fit_input(name: str, array: Array, port: Input) -> Array:
    """Return the array in the input's shape. It keeps its type, since images are small as bytes."""
    if port.dtype == "string":
        if array.dtype.kind not in "SU":
            raise InputError(
                f"The input '{port.name}' takes text, but the array '{name}' holds {array.dtype}."
            )
        array = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array
    else:
        array = _numbers(name, array)
        if "int" in port.dtype and not holds_whole_numbers(array):
            raise InputError(
                f"The input '{port.name}' takes whole numbers, but the array '{name}' holds others."
            )
    return (
        array
        if port.shape is None or not array.ndim
        else _reshape(name, array, port.shape, f"the input '{port.name}' takes")
    )


def check_tokens(name: str, array: Array, port: Input) -> None:
    if port.tokens is not None and port.all_tokens and array.dtype.kind != "S":
        _check_indices(name, array, port.tokens, f"the input '{port.name}' takes tokens")


def fit_target(name: str, array: Array, output: Output, target: Target, ignored: int | None = None) -> Array:
    """Return the array in the shape that the loss needs. `ignored` is a label that the loss skips."""
    array = _numbers(name, array)
    needs = f"the loss on '{output.name}' needs"
    if target == "labels":
        advice = " For one-hot targets, pass --loss categorical_crossentropy."
        array = _reshape(name, array, output.shape[:-1], needs, advice * (array.shape[1:] == output.shape))
        _check_indices(
            name, array if ignored is None else array[array != ignored], output.classes, f"{needs} labels"
        )
        return array
    if target == "unknown":
        return array
    advice = " For class labels, pass --loss sparse_categorical_crossentropy."
    return _reshape(name, array, output.shape, needs, advice * looks_like_labels(array, output))


def looks_like_labels(array: Array, output: Output) -> bool:
    one_per_row = array.shape[1:] in (output.shape[:-1], (*output.shape[:-1], 1))
    return output.classes > 1 and one_per_row and holds_whole_numbers(array)


def holds_whole_numbers(array: Array) -> bool:
    return array.dtype.kind in "biu" or (array.dtype.kind == "f" and bool(np.all(array == np.floor(array))))


def _numbers(name: str, array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise InputError(f"The array '{name}' must hold real numbers, not {array.dtype}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def fit_shape(array: Array, shape: Shape) -> Array | None:
    """Only a last axis of length 1 is added or dropped, as for grey images or a column of labels."""
    candidates = [array, array[..., np.newaxis]]
    if array.ndim > 1 and array.shape[-1] == 1:
        candidates.append(array[..., 0])
    for candidate in candidates:
        sizes = candidate.shape[1:]
        if len(sizes) == len(shape) and all(
            want in (None, size) for want, size in zip(shape, sizes, strict=True)
        ):
            return candidate
    return None


def _reshape(name: str, array: Array, shape: Shape, who: str, advice: str = "") -> Array:
    if (fitted := fit_shape(array, shape)) is not None:
        return fitted
    raise InputError(
        f"The array '{name}' has the shape {format_shape(array.shape)}, "
        f"but {who} {format_shape((len(array), *shape))}.{advice}"
    )


def _check_indices(name: str, array: Array, count: int, who: str) -> None:
    if array.size and not (holds_whole_numbers(array) and array.min() >= 0 and array.max() < count):
        low, high = (
            f"{value:.0f}" if value % 1 == 0 else format_number(value)
            for value in map(float, (array.min(), array.max()))
        )
        raise InputError(
            f"The array '{name}' holds values from {low} to {high}, "
            f"but {who}: whole numbers from 0 to {count - 1}."
        )
