"""Where a sigmoid or tanh is flat, and which inputs are far from unit scale."""

from __future__ import annotations

import numpy as np

from gradviz.core.statistics import Array
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import op_types

MOSTLY = 0.7
_FLAT = 0.02  # Of the steepest slope.
_SLOPES = {"Sigmoid": lambda output: 4 * output * (1 - output), "Tanh": lambda output: 1 - output**2}
_LARGE, _SMALL = 30, 3e-3


def flat_elements(value: Value) -> Array | None:
    """None unless a sigmoid or tanh made it."""
    slope = _SLOPES.get(value.before(op_types.IDENTITY_OR_CAST).made_by)
    return None if slope is None else np.asarray(slope(value.numbers) < _FLAT)


def flat_share(value: Value) -> float:
    flat = flat_elements(value)
    return 0.0 if flat is None or not flat.size else float(flat.mean())


def unscaled_input(step: ExaminedStep) -> tuple[RanOp, Value, Array] | None:
    """A product that takes the batch as it is, what it takes, and the RMS of each column."""
    for op in (op for op in step.path if op.type in op_types.PRODUCTS and not op.is_backward):
        for value in (
            tensor
            for tensor in op.inputs
            if tensor.data and not tensor.state and tensor.is_float and len(tensor.shape) > 1
        ):
            sizes = np.sqrt(np.mean(value.numbers.reshape(-1, value.shape[-1]) ** 2, axis=0))
            if any(tensor.state for tensor in op.inputs) and (
                sizes.max() > _LARGE or 0 < sizes.max() < _SMALL
            ):
                return op, value, sizes
    return None
