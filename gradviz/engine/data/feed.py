"""Matches data of any kind to a model, and makes its batches."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradviz.core import limits
from gradviz.core.data_preview import DataPreview
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data import fitting, npz
from gradviz.engine.data.elements import WEIGHTS
from gradviz.engine.data.flaws import Flaws, Part
from gradviz.engine.data.preview import make_preview
from gradviz.engine.data.reading import ROWS, Arrays, Reading
from gradviz.engine.data.source import ArraySource, Batch, DataSource
from gradviz.engine.data.targets import TargetMaker
from gradviz.engine.model.ports import Input, Output, Target


@dataclass(frozen=True)
class _Source:
    make: Callable[[int], Batch]
    makers: Sequence[TargetMaker]

    def batch(self, step: int) -> Batch:
        inputs, targets = self.make(step)
        finished = [maker.finish(target) for maker, target in zip(self.makers, targets, strict=False)]
        return Batch(inputs, [*finished, *targets[len(finished) :]])


class Feed:
    """Trace the model on `ports`, match targets and weights if there is a loss, and last call `source`."""

    def __init__(self, reading: Reading, title: str, ports: Sequence[Input], options: TrainOptions) -> None:
        self._reading, self._title, self._options = reading, title, options
        self.arrays = arrays = reading.arrays
        self._input_names = list(
            reading.inputs
            or npz.match_arrays(list(arrays), [port.name for port in ports], npz.INPUT_NAMES, "input")
        )
        inputs = {name: arrays[name] for name in self._input_names}
        self._counted = {name: array for name, array in inputs.items() if array.ndim}
        if not inputs:
            raise InputError(f"The model has no input that the data {title} could feed.")
        npz.check_lengths(self._counted or inputs)
        self._inputs = self._fit_inputs(arrays, ports)
        self._makers: list[TargetMaker] = []
        self._weight_names: list[str] = []
        self.ports = [
            replace(port, shape=array.shape[1:]) if array.ndim else port
            for port, array in zip(ports, self._inputs, strict=True)
        ]
        at_hand = len(next(iter(self._counted.values())))
        self.examples = reading.examples if reading.stream else at_hand
        self.batch_size = min(options.batch_size, self.examples or at_hand)
        limits.check_batch(self.batch_size, sum(array[0].size for array in self._counted.values()))
        self.label = f"{title}, {format_count(self.examples, 'example') if self.examples else 'streamed'}"
        self.notes = list(reading.notes)
        self.flaws = Flaws(reading, title)
        self.comes_from_code = reading.kind == "function" and reading.stream is not None

    def match_targets(self, outputs: Sequence[Output]) -> list[Array]:
        """Return targets, or the first of them, for these outputs: enough to choose a loss by."""
        groups = self._find_targets(outputs) if outputs else []
        npz.check_lengths(self._counted | {name: self.arrays[name] for group in groups for name in group})
        self._makers = [TargetMaker(self._reading, *pair) for pair in zip(groups, outputs, strict=True)]
        return [maker.numbers(self.arrays) for maker in self._makers]

    def match_weights(self, outputs: Sequence[Output]) -> None:
        """Find the sample weights of the matched outputs, in any form that Keras takes."""
        given = [name for name in self.arrays if re.fullmatch(rf"{WEIGHTS}([/\[].+)?", name)]
        taken = {*self._input_names, *(name for maker in self._makers for name in maker.names)}
        if not (given := [name for name in given if name not in taken]):
            return
        for place, output in enumerate(outputs):
            choices = [f"{WEIGHTS}/{output.name}", WEIGHTS]
            choices += [f"{WEIGHTS}[{place}]"] * (len(given) == len(outputs))
            if (name := next((choice for choice in choices if choice in given), None)) is None:
                raise InputError(f"The data has sample weights, but none for the output '{output.name}'.")
            if self.arrays[name].dtype.kind not in "biuf":
                raise InputError(f"The sample weights in '{name}' are no numbers.")
            self._weight_names.append(name)
        npz.check_lengths(self._counted | {name: self.arrays[name] for name in self._weight_names})

    def source(self, ports: Sequence[Input], needs: Sequence[tuple[Target, int | None]] = ()) -> DataSource:
        """Take the traced inputs, and for each matched output what its loss needs and the label it skips."""

        def fit(arrays: Arrays) -> Batch:
            inputs = self._inputs if arrays is self.arrays else self._fit_inputs(arrays, self.ports)
            for name, array, port in zip(self._input_names, inputs, ports, strict=True):
                fitting.check_tokens(name, array, port)
            targets = [maker.make(arrays, *need) for maker, need in zip(self._makers, needs, strict=True)]
            return Batch(inputs, targets + [arrays[name].astype(np.float32) for name in self._weight_names])

        fitted = fit(self.arrays)
        self.notes += [*self._target_notes(), *self._feeding_notes(ports)]
        parts, stream = self._parts(ports), self._reading.stream
        whole = ArraySource(*fitted, self.batch_size, self._options.seed, self._options.shuffle)

        def make(step: int) -> Batch:
            if stream:
                arrays = stream(step)
                batch, rows = fit(arrays), arrays.get(ROWS)
            else:
                batch = whole.take(rows := whole.rows(step))
            if rows is not None:  # Image files have none, and can hold neither NaN nor Inf.
                self.flaws.look(step, rows, parts, [*batch.inputs, *batch.targets])
            return batch

        return _Source(make, self._makers)

    def preview(self) -> DataPreview:
        """Describe the inputs, and the targets if they have been matched."""
        inputs = list(zip(self._input_names, self.ports, self._inputs, strict=True))
        notes = list(dict.fromkeys([*self.notes, *self._target_notes()]))
        return make_preview(self._reading, self.examples, inputs, self._makers, notes)

    def _parts(self, ports: Sequence[Input]) -> list[Part]:
        def largest(dtype: str) -> float:
            return float(np.finfo(dtype if dtype in ("float16", "float64") else "float32").max)

        inputs = [
            Part(name, self._reading.columns.get(name, ()), largest(port.dtype))
            for name, port in zip(self._input_names, ports, strict=True)
        ]
        widest = max(largest("float32"), *(tensor.largest for tensor in inputs))
        is_table, by_name = self._reading.kind == "table", {tensor.name: tensor for tensor in inputs}
        targets = [
            by_name.get(maker.name) or Part(maker.name, maker.names if is_table else (), widest)
            for maker in self._makers
        ]
        return [*inputs, *targets, *(Part(name, (), widest) for name in self._weight_names)]

    def _fit_inputs(self, arrays: Arrays, ports: Sequence[Input]) -> list[Array]:
        return [
            fitting.fit_input(name, arrays[name], port)
            for name, port in zip(self._input_names, ports, strict=True)
        ]

    def _find_targets(self, outputs: Sequence[Output]) -> list[list[str]]:
        meant, wanted = self._reading.targets, [output.name for output in outputs]
        free = [name for name in self.arrays if name not in self._input_names]
        is_labelled_images = self._reading.kind == "image folder" and len(outputs[0].shape) > 1
        if (meant == [] or is_labelled_images) and self._rebuilds_its_input(outputs):
            self.notes.append("The output has the input's shape: using the input as the target.")
            return [self._input_names]
        if meant == []:
            advice = self._reading.no_targets or "Give (inputs, targets)."
            raise InputError(f"The data {self._title} has no target for the output '{wanted[0]}'. {advice}")
        if meant is None:
            return [[name] for name in npz.match_arrays(free, wanted, npz.TARGET_NAMES, "output")]
        if len(outputs) == 1 and self._reading.kind == "table":
            return [list(meant)]
        is_named = any(name.lower() in map(str.lower, wanted) for name in meant)
        if len(meant) == len(outputs) and not is_named:
            if len(meant) > 1:
                pairs = (f"'{name}' for '{output}'" for name, output in zip(meant, wanted, strict=True))
                self.notes.append(f"The targets are taken in order: {', '.join(pairs)}.")
            return [[name] for name in meant]
        if self._reading.kind == "table" and len(meant) < len(outputs):
            raise InputError(
                f"The outputs {format_names(wanted, 8)} each need a column. "
                "List them in --target, with commas between them."
            )
        return [[name] for name in npz.match_arrays(meant, wanted, npz.TARGET_NAMES, "output")]

    def _rebuilds_its_input(self, outputs: Sequence[Output]) -> bool:
        if len(outputs) != 1 or len(self._inputs) != 1 or outputs[0].activation == "softmax":
            return False
        return self._inputs[0][0].size > 1 and self._inputs[0].shape[1:] == outputs[0].shape

    def _target_notes(self) -> list[str]:
        return [note for maker in self._makers for note in maker.notes]

    def _feeding_notes(self, ports: Sequence[Input]) -> list[str]:
        notes = [
            f"The array '{name}' holds bytes up to {array.max()}, which are fed without scaling."
            for name, array, port in zip(self._input_names, self._inputs, ports, strict=True)
            if array.dtype == np.uint8 and "float" in port.dtype and port.tokens is None and array.max() > 1
        ]
        used = {
            *self._input_names,
            *self._weight_names,
            *(name for maker in self._makers for name in maker.names),
        }
        if unused := [f"'{name}'" for name in self.arrays if name not in used]:
            notes.append(f"Not used from the data: {format_names(unused)}.")
        if self.batch_size < self._options.batch_size:
            notes.append(
                f"The data has only {format_count(self.batch_size, 'example')}, so that is the batch size."
            )
        return notes
