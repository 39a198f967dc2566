"""One curve for a whole run, to lay over other runs'."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.norms import total_norm_of_known
from gradviz.core.statistics import Array, Status
from gradviz.diagnosis.outcome import training_stream
from gradviz.recording.reader import Recording
from gradviz.ui.state.continued import as_shown
from gradviz.ui.state.curves import Curve, zigzag

_BINS = 1024
_FLAGS = {series.LOSS: series.LOSS_STATUS, series.GRAD_NORM: series.STATUS}


@dataclass(frozen=True)
class RunCurve:
    curve: Curve
    non_finite: Array  # The steps with a NaN or Inf.
    is_exact: bool = True  # Otherwise it is an upper bound, from each variable's peak in a bin.


def run_curve(path: Path, quantity: str) -> RunCurve:
    """Raises InputError."""
    with as_shown(Recording(path)) as recording:
        if (stream := training_stream(recording)) is None:
            return RunCurve(Curve(np.empty(0), np.empty(0)), np.empty(0))
        bins = recording.envelope(stream, quantity, max_bins=_BINS)
        x = np.minimum(bins.steps + (bins.bin_steps - 1) / 2, stream.steps - 1)
        broken = np.empty(0)
        if quantity in _FLAGS:
            flags = recording.envelope(stream, _FLAGS[quantity], max_bins=_BINS).low
            broken = x[(flags & Status.NON_FINITE).any(axis=1)]
    if quantity == series.GRAD_NORM:
        return RunCurve(Curve(x, total_norm_of_known(bins.high)), broken, bins.bin_steps == 1)
    return RunCurve(zigzag(x, bins.low[:, 0], bins.high[:, 0]), broken)
