"""One clipping call, as the hooks saw it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import ClipKind
from gradviz.engine.ops import reductions
from gradviz.engine.private.tf_private import Tensor


@dataclass(frozen=True, eq=False)
class Clip:
    """One clipping call. Only a global norm takes several gradients."""

    kind: ClipKind
    bound: Any
    inputs: tuple[Any, ...]
    low: Any = None  # By value: the lower bound.
    axes: Any = None  # By norm: each slice along these is clipped on its own.
    given_norm: Any = None  # By global norm: the norm that the caller supplied.
    location: Any = None

    @property
    def scalar_bound(self) -> Tensor | None:
        shape = getattr(self.bound, "shape", None)
        dimensions = np.shape(self.bound) if shape is None else tf.TensorShape(shape)
        return reductions.number(self.bound) if tf.TensorShape(dimensions).num_elements() == 1 else None
