"""Saliency for one example, and gradient ascent on it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from gradviz.core.data_preview import IMAGE_KINDS
from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.input_gradient import LONGEST_SIDE, MOST_BARS, InputFrame
from gradviz.core.options import TABLE_FIELDS, TrainOptions
from gradviz.core.pixels import BYTE_RANGE, USUAL_RANGES, PixelRange, scale_pixels
from gradviz.core.statistics import Array
from gradviz.engine.data.source import Batch
from gradviz.engine.model.tensors import TOP_LOGIT
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training.graph_plan import GraphPlan
from gradviz.engine.training.planning import plan_model
from gradviz.engine.training.task import SYNTHETIC_NOTE

_FRAME_SECONDS = 0.05
_LEAST_GREY_SIDE = 8
_OF_BATCHES = ("Images are fed at", "The data has only", "The model fixes")  # These notes are for training.


class InputGradient:
    def __init__(self, options: TrainOptions) -> None:
        self._options = _for_looking(options)
        self._plan = plan = plan_model(self._options, training=False)
        names, self._name = [port.name for port in plan.task.ports], plan.tensor_names[0]
        port = plan.ports_behind.get(self._name, self._name) if isinstance(plan, GraphPlan) else self._name
        if port not in names:
            raise InputError(
                f"'{self._name}' is no input of the model. Choose from {format_names(names, 8)}."
            )
        self._place = names.index(port)
        self.choose_example(0)

    def serves(self, options: TrainOptions) -> bool:
        return _for_looking(options) == self._options

    def choose_example(self, number: int, pixels: PixelRange | None = None) -> None:
        """`pixels` are the values of black and white that the model expects of an image file."""
        task = self._plan.task
        count = task.feed.examples if task.feed else None
        if not 0 <= number < (count or math.inf):
            raise InputError(f"There is no example {number:,} in {task.data_label}. They count from 0.")
        step, row = divmod(number, task.batch_size)
        # A graph may insist on its batch size, so the example is repeated.
        inputs, targets = (
            [np.repeat(array[row : row + 1], task.batch_size, axis=0) for array in part]
            for part in task.source.batch(step)
        )
        self._batch, self._step, dtype = Batch(inputs, targets), 0, task.ports[self._place].dtype
        self._takes_bytes = dtype == "uint8"
        self._input: Array = inputs[self._place][0].astype(np.float64 if dtype == "float64" else np.float32)
        self._kind = task.feed.preview().kind if task.feed else ""
        from_file = self._kind in IMAGE_KINDS
        self._layout = _pixel_layout(self._input.shape, from_file)
        self._is_image = self._layout is not None
        low, high = float(self._input.min()), float(self._input.max())
        usual = (
            bounds for bounds in USUAL_RANGES if self._is_image and bounds[0] <= low and high <= bounds[1]
        )
        self._low, self._high = next(usual, (low, high if high > low else low + 1))
        if self._takes_bytes:
            self._low, self._high = BYTE_RANGE
        elif from_file:
            self._low, self._high = pixels or BYTE_RANGE
            self._input = scale_pixels(self._input, (self._low, self._high))

    def frame(self) -> InputFrame:
        return self._frame(*self._differentiate())

    def ascend(self, steps: int, rate: float, control: RunControl) -> Iterator[InputFrame]:
        """The last frame is always that of the last input."""
        if steps < 1 or not 0 < rate < math.inf:
            raise InputError("Gradient ascent needs a number of steps and a rate above 0.")
        shown_at = -math.inf
        while True:
            value, gradient = self._differentiate()
            size = 0 if gradient is None else np.abs(gradient).mean(dtype=np.float64)
            is_last = gradient is None or not 0 < size < math.inf or self._step == steps
            is_shown = is_last or control.paused or time.monotonic() - shown_at > _FRAME_SECONDS
            if is_shown:
                shown_at = time.monotonic()
                yield self._frame(value, gradient)
            if is_last or gradient is None or not control.wait():
                if not is_shown:
                    yield self._frame(value, gradient)
                return
            moved = self._input + gradient / size * rate * (self._high - self._low)
            moved = np.clip(moved, self._low, self._high) if self._is_image else moved
            self._input = moved.astype(self._input.dtype)
            self._step += 1

    def save(self, path: Path) -> None:
        suffixes = (".png", ".npy") if self._is_image else (".npy",)
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path} must end in {' or '.join(suffixes)}.")
        with as_input_error(f"Cannot save {path}"), path.open("wb") as file:
            if path.suffix.lower() == ".png":
                file.write(tf.io.encode_png(self._as_bytes(self._as_image(self._input))).numpy())
            else:
                np.save(file, self._input)

    def _differentiate(self) -> tuple[float, Array | None]:
        inputs, size = list(self._batch.inputs), self._plan.task.batch_size
        fed = np.round(self._input).clip(0, 255).astype(np.uint8) if self._takes_bytes else self._input
        inputs[self._place] = np.repeat(fed[np.newaxis], size, axis=0)
        with self._plan.placement.scope(), as_input_error("Cannot compute the gradient"):
            value, gradient = self._plan.backend.look(Batch(inputs, self._batch.targets))
        # The copies add up in the objective, unless it is a mean. Either way this is one example's share.
        return float(value) / size, None if gradient is None else gradient[0]

    def _frame(self, value: float, gradient: Array | None) -> InputFrame:
        plan = self._plan
        objective = plan.differentiation.objective or "loss"
        notes = [note for note in plan.notes if note != SYNTHETIC_NOTE and not note.startswith(_OF_BATCHES)]
        if gradient is None:
            notes.append(
                f"The gradient is None: no differentiable path leads from {self._name} to {objective}. "
                "A run with this objective and input names the op that cuts it."
            )
        values, slopes, labels = self._picture(gradient) if self._is_image else self._bars(gradient)
        return InputFrame(
            "image" if self._is_image else "bars",
            objective,
            self._name,
            self._step,
            value,
            values,
            slopes,
            labels,
            plan.task.is_synthetic,
            tuple(notes),
            plan.task.feed.examples if plan.task.feed else None,
            self._kind in IMAGE_KINDS and not self._takes_bytes,
            any(note.endswith(TOP_LOGIT) for note in plan.differentiation.notes),
        )

    def _picture(self, gradient: Array | None) -> tuple[Array, Array | None, tuple[str, ...]]:
        image = self._as_image(self._input)
        stride = math.ceil(max(image.shape[:2]) / LONGEST_SIDE)
        if gradient is not None:  # A block keeps its strongest pixel, so that no peak is lost.
            gradient = np.abs(self._as_image(gradient)).max(axis=-1).astype(np.float32)
            for axis in (0, 1):
                gradient = np.maximum.reduceat(gradient, np.arange(0, gradient.shape[axis], stride), axis)
        return self._as_bytes(image[::stride, ::stride]), gradient, ()

    def _bars(self, gradient: Array | None) -> tuple[Array, Array | None, tuple[str, ...]]:
        """Of many elements, those with the largest gradient are kept, in their order."""
        values = self._input.astype(np.float64).ravel()
        slopes = np.zeros_like(values) if gradient is None else gradient.astype(np.float64).ravel()
        kept = np.sort(np.argsort(-np.abs(slopes), kind="stable")[:MOST_BARS])
        feed = self._plan.task.feed
        preview = feed.preview() if feed else None
        columns = preview.connections[self._place].sources if preview and preview.kind == "table" else ()
        shape = self._input.shape or (1,)
        labels = tuple(
            columns[at] if len(columns) == len(values) else ",".join(map(str, np.unravel_index(at, shape)))
            for at in kept
        )
        return values[kept], None if gradient is None else slopes[kept], labels

    def _as_image(self, values: Array) -> Array:
        return np.moveaxis(values, 0, -1) if self._layout == "channels first" else np.atleast_3d(values)

    def _as_bytes(self, image: Array) -> Array:
        shares = np.nan_to_num((image.astype(np.float32) - self._low) / (self._high - self._low))
        return np.asarray(np.round(np.clip(shares, 0, 1) * 255), np.uint8)


def _pixel_layout(shape: tuple[int, ...], from_file: bool) -> str | None:
    """None for what is no picture. A square of numbers counts as a grey one."""
    if len(shape) == 3:
        return "channels last" if shape[2] in (1, 3) else "channels first" if shape[0] in (1, 3) else None
    return "grey" if len(shape) == 2 and (from_file or shape[0] == shape[1] >= _LEAST_GREY_SIDE) else None


def _for_looking(options: TrainOptions) -> TrainOptions:
    """Leave out what only training needs. Pixels are scaled later, so that a new range needs no load."""
    kept = ("model", "example", "trust", "code", "data", "target", "signature", "feeds", "objective", "seed")
    looking = TrainOptions(**{name: getattr(options, name) for name in (*kept, *TABLE_FIELDS, "table")})
    return replace(
        looking,
        wrt=options.wrt[:1],
        loss=options.loss if options.objective == "loss" else None,
        device="auto" if options.device == "mirrored" else options.device,
        batch_size=1,
        shuffle=False,
    )
