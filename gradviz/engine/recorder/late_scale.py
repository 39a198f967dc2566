"""Takes a loss scale out of a trace's readings, where the program divides by it only after the call."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gradviz.core import histograms
from gradviz.core import statistics as series
from gradviz.core.statistics import Array
from gradviz.engine.recorder.row import Reading

MULTIPLIER = "multiplier"  # Not a series: what the loss was multiplied by last, which may be a scale.


def unscaled(readings: list[tuple[Array, Reading]], is_a_scale: bool) -> Iterator[tuple[Array, Reading]]:
    found = [(steps, values) for steps, (name, _, values) in readings if name == MULTIPLIER and is_a_scale]
    scales = {
        step: scale
        for steps, values in found
        for step, scale in zip(steps.tolist(), values[:, 0], strict=True)
    }
    for steps, (name, columns, values) in readings:
        if name == MULTIPLIER:
            yield from [(steps, (series.LOSS_SCALE, columns, values))] * is_a_scale
            continue
        if scales and name in (series.GRAD_NORM, series.MAX_ABS, series.LOSS, histograms.RAW):
            factors = np.array([[scales.get(step, 1.0)] for step in steps.tolist()])
            if name == histograms.RAW:  # Each variable's first cell is its highest power of two.
                values = values.copy()
                values[:, :: histograms.WIDTH] -= np.rint(np.log2(factors))
            else:
                values = values / factors
        yield steps, (name, columns, values)
