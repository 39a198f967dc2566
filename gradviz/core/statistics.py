"""The series that a recording holds for each step."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ClipKind = Literal["value", "norm", "global_norm"]


class Status(IntEnum):
    """A gradient's state. Each is a bit, so that a span of steps can hold several."""

    ABSENT = 0  # Not differentiated on this step, or the step was dropped.
    OK = 1
    NONE = 2
    ZERO = 4
    NON_FINITE = 8

    @property
    def label(self) -> str:
        return self.name.lower()

    @classmethod
    def worst(cls, bits: int) -> Status:
        return next(
            (status for status in (cls.NON_FINITE, cls.NONE, cls.ZERO, cls.OK) if bits & status), cls.ABSENT
        )


# A column for each variable. An empty cell is NaN; the flag series tell it from a real NaN.
STATUS = "status"
GRAD_NORM = "grad_norm"
APPLIED = "applied"  # 1 where an optimizer took the gradient.
APPLIED_NORM = "applied_norm"
CLIPPED_FRACTION = "clipped_fraction"
MAX_ABS = "max_abs"
ZERO_FRACTION = "zero_fraction"
WEIGHT_NORM = "weight_norm"
UPDATE_NORM = "update_norm"
SAMPLED_SERIES = (MAX_ABS, ZERO_FRACTION, WEIGHT_NORM, UPDATE_NORM)
# Not stored: `recording/derived.py` works them out.
GRAD_RMS = "grad_rms"
UPDATE_RATIO = "update_ratio"
DERIVED_SERIES = (GRAD_RMS, UPDATE_RATIO)

# One column for the whole stream.
LOSS = "loss"
LOSS_STATUS = "loss_status"
LEARNING_RATE = "learning_rate"
CLIP_BOUND = "clip_bound"
LOSS_SCALE = "loss_scale"
UPDATES = "updates"  # Optimizer updates so far, this step's included.
GLOBAL_STEP = "global_step"
WALL_TIME = "wall_time"  # Seconds since the Unix epoch.
STEP_SERIES = (LOSS, LOSS_STATUS, LEARNING_RATE, CLIP_BOUND, LOSS_SCALE, UPDATES, GLOBAL_STEP, WALL_TIME)

FLAG_SERIES = (STATUS, APPLIED, LOSS_STATUS)
# Drawn on a log axis, where an exact zero has a mark instead of a place.
MAGNITUDE_SERIES = (GRAD_NORM, APPLIED_NORM, MAX_ABS, WEIGHT_NORM, UPDATE_NORM)


def status_of(values: Array) -> Array:
    """Return the status of each norm or loss that was really measured."""
    finite_status = np.where(values == 0, Status.ZERO, Status.OK)
    return np.where(np.isfinite(values), finite_status, Status.NON_FINITE).astype(np.uint8)
