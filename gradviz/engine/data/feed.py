"""Matches data of any kind to a model, and makes its batches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_count, format_names
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data import fitting, npz
from gradviz.engine.data.ports import Input, Output, Target
from gradviz.engine.data.source import ArraySource, DataSource


class Feed:
    """Trace the model on `ports`, then call `match_targets` if there is a loss, and last `source`."""

    def __init__(
        self, arrays: Mapping[str, Array], title: str, ports: Sequence[Input], options: TrainOptions
    ) -> None:
        self._arrays, self._options = arrays, options
        self._input_names = npz.match_arrays(
            list(arrays), [port.name for port in ports], npz.INPUT_NAMES, "input"
        )
        npz.check_lengths({name: arrays[name] for name in self._input_names})
        self._inputs = [
            fitting.fit_input(name, arrays[name], port)
            for name, port in zip(self._input_names, ports, strict=True)
        ]
        self._target_names: list[str] = []
        self._outputs: Sequence[Output] = ()
        self.ports = [
            replace(port, shape=one.shape[1:]) for port, one in zip(ports, self._inputs, strict=True)
        ]
        self.batch_size = min(options.batch_size, len(self._inputs[0]))
        self.label = f"{title}, {format_count(len(self._inputs[0]), 'example')}"
        self.notes: list[str] = []

    def match_targets(self, outputs: Sequence[Output]) -> list[Array]:
        """Return targets, or the first of them, for these outputs: enough to choose a loss by."""
        free = [name for name in self._arrays if name not in self._input_names]
        self._outputs = outputs
        self._target_names = npz.match_arrays(free, [one.name for one in outputs], npz.TARGET_NAMES, "output")
        npz.check_lengths({name: self._arrays[name] for name in self._input_names + self._target_names})
        return [self._arrays[name] for name in self._target_names]

    def source(self, ports: Sequence[Input], needs: Sequence[tuple[Target, int | None]] = ()) -> DataSource:
        """Take the traced inputs, and for each matched output what its loss needs and the label it skips."""
        for name, array, port in zip(self._input_names, self._inputs, ports, strict=True):
            fitting.check_tokens(name, array, port)
            if array.dtype == np.uint8 and "float" in port.dtype and port.tokens is None and array.max() > 1:
                self.notes.append(
                    f"The array '{name}' holds bytes up to {array.max()}, which are fed without scaling."
                )
        targets = [
            fitting.fit_target(name, self._arrays[name], output, *need)
            for name, output, need in zip(self._target_names, self._outputs, needs, strict=True)
        ]
        used = self._input_names + self._target_names
        if unused := [f"'{name}'" for name in self._arrays if name not in used]:
            self.notes.append(f"Not used from the data: {format_names(unused)}.")
        if self.batch_size < self._options.batch_size:
            count = format_count(self.batch_size, "example")
            self.notes.append(f"The data has only {count}, so that is the batch size.")
        return ArraySource(self._inputs, targets, self.batch_size, self._options.seed, self._options.shuffle)
