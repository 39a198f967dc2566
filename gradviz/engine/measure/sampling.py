"""The statistics that cost several passes over a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import histograms
from gradviz.core import statistics as series
from gradviz.engine.measure import counting
from gradviz.engine.measure.norms import QuickNorms
from gradviz.engine.measure.tensor_rows import TensorRows, joined_specs
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import new_buffer, read
from gradviz.engine.recorder.row import StepRow

_MOST_COPIED_ELEMENTS = 2**24  # A sampled step holds a copy of these weights until their update.
_MOST_READ_ELEMENTS = 2**26  # Reading a table that is updated by rows copies it.


def readable(weights: dict[int, Any]) -> dict[int, Any]:
    sizes = {column: variable.shape.num_elements() or 0 for column, variable in weights.items()}
    return {column: variable for column, variable in weights.items() if sizes[column] <= _MOST_READ_ELEMENTS}


def sample_gradients(
    row: StepRow, gradients: dict[int, Any], elements: Sequence[Tensor], norms: Tensor, scale: Tensor | None
) -> list[Tensor]:
    """Return what the next large piece of work should wait for."""
    if not gradients:
        return []
    columns, laid_out = tuple(gradients), TensorRows(elements)
    largest, nonzeros = laid_out.max_abs_and_nonzeros()
    largest = tf.where(tf.math.is_nan(norms), norms, largest)
    sizes = reductions.vector([reductions.size(gradient) for gradient in gradients.values()])
    cells = counting.histograms(laid_out, list(gradients.values()), scale)
    row.put(histograms.RAW, columns, cells)
    row.put(series.MAX_ABS, columns, largest if scale is None else largest / scale)
    row.put(series.ZERO_FRACTION, columns, (sizes - nonzeros) / sizes)
    return [cells, nonzeros]


class WeightSampler:
    """Takes the weights' norms, and keeps the smallest until their update has been made."""

    def __init__(self, variables: dict[int, Any], placement: Placement) -> None:
        self._placement = placement
        copied, room = set(), _MOST_COPIED_ELEMENTS
        for column, variable in sorted(variables.items(), key=lambda pair: pair[1].shape.num_elements() or 0):
            count = variable.shape.num_elements()
            if variable.dtype.is_floating and count is not None and count <= room:
                copied.add(column)
                room -= count
        self.columns = tuple(sorted(copied))  # Of those that it keeps.
        self._copied = [variables[column] for column in self.columns]
        self._others = {
            column: variable for column, variable in readable(variables).items() if column not in copied
        }
        # XLA's branches must agree in shape, so a usual step would fill a result as large as the copy.
        self.buffers = [
            new_buffer(placement.device, spec.shape, spec.dtype, 0)
            for spec in (joined_specs(self._copied) if placement.compiled else ())
        ]

    def take(self, row: StepRow | None = None) -> list[Tensor]:
        """Return the copy, unless that is in `buffers`. The norms go to `row`."""
        laid_out = TensorRows(self._copied)
        if row is not None:
            row.put(series.WEIGHT_NORM, self.columns, laid_out.norms())
        if row is not None and self._others:  # They are large, so it pays to try one pass first.
            values = [reductions.real(read(variable)) for variable in self._others.values()]
            row.put(series.WEIGHT_NORM, tuple(self._others), QuickNorms(values, self._placement).exact())
        for buffer, flat in zip(self.buffers, laid_out.flats, strict=False):
            tf.raw_ops.AssignVariableOp(resource=buffer.handle, value=flat)
        return [] if self.buffers else laid_out.flats

    def skip(self) -> list[Tensor]:
        """What a branch gives in place of the copy."""
        return [] if self.buffers else [tf.constant([], spec.dtype) for spec in joined_specs(self._copied)]

    def change_since(self, copy: list[Tensor]) -> Tensor:
        change = TensorRows(self._copied).norms(minus=copy or list(map(read, self.buffers)))
        return np.asarray(change) if self._placement.graph is None else change
