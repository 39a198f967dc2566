"""The steps on which the costlier statistics are sampled."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.engine.private.tf_private import Tensor

# Dense at the start, so that a short run can be judged too.
_CYCLE = 2048
_DUE = np.arange(_CYCLE) % 64 == 0
_DUE[[1, 2, 4, 8, 16, 24, 32, 48, 80, 96]] = True
_DUE_BEFORE = np.cumsum(_DUE) - _DUE
_NEXT_DUE = np.append(np.flatnonzero(_DUE), _CYCLE)[np.cumsum(_DUE)]


def is_due(step: int) -> bool:
    return bool(_DUE[step % _CYCLE])


def is_skipped(step: Tensor) -> Tensor:
    """In a graph, the opposite of `is_due`."""
    return tf.raw_ops.Gather(params=~_DUE, indices=step % _CYCLE)


def next_due(step: Tensor | int) -> Tensor:
    """The first sampled step after this one."""
    place = step % _CYCLE
    ahead = (
        tf.raw_ops.Gather(params=_NEXT_DUE, indices=place) if tf.is_tensor(step) else int(_NEXT_DUE[place])
    )
    return step - place + ahead


def due_steps(start: int, stop: int) -> Array:
    steps = np.arange(start, stop)
    due: Array = steps[_DUE[steps % _CYCLE]]
    return due


def samples_before(step: Tensor | Array) -> Tensor:
    place = step % _CYCLE
    before = (
        tf.raw_ops.Gather(params=_DUE_BEFORE, indices=place) if tf.is_tensor(step) else _DUE_BEFORE[place]
    )
    return step // _CYCLE * int(_DUE.sum()) + before
