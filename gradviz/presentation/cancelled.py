"""Finds the gradients that cancel by design. They are only rounding noise, so views set them apart."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gradviz.core.statistics import GRAD_NORM, Array
from gradviz.core.variables import Variable
from gradviz.diagnosis.layers import find_layers
from gradviz.diagnosis.window import quantile
from gradviz.recording.reader import Recording, Stream

CANCELS = "cancels by design"
_NOISE = 1e-4  # Rounding in float32 leaves 1e-7 to 1e-5 of what was added up.
_STEPS = 16
_NEIGHBOURS = 5


def cancelled_gradients(recording: Recording, stream: Stream) -> dict[int, str]:
    """Return why each such column cancels.

    A bias counts if it is noise beside both its own kernel and the vectors near it, early in the run and
    late. A layer that starves has a small kernel too, and huge inputs leave all biases small alike.
    """
    variables = stream.variables
    kernels, biases, is_vector = _layers(variables)
    if not len(biases) or not stream.steps:
        return {}
    is_noise, has_noise = np.ones(len(biases), bool), np.zeros(len(biases), bool)
    for start in (0, max(0, stream.steps - _STEPS)):
        steps = recording.values(stream, GRAD_NORM, start, start + _STEPS)
        norms = quantile(steps, 0.5)
        vectors = np.pad(np.where(is_vector, norms, np.nan), _NEIGHBOURS, constant_values=np.nan)
        near = np.fmax.reduce(vectors[biases[:, None] + np.arange(2 * _NEIGHBOURS + 1)], axis=1)
        # Steps that are NaN or all zero say nothing either way.
        is_known = norms[kernels] > 0
        is_noise &= (norms[biases] < _NOISE * np.fmin(norms[kernels], near)) | ~is_known
        has_noise |= is_known & (steps[:, biases] > 0).any(axis=0)  # An exact zero has a mark of its own.
    return {column: _why(variables, column) for column in biases[is_noise & has_noise].tolist()}


@lru_cache(8)
def _layers(variables: tuple[Variable, ...]) -> tuple[Array, Array, Array]:
    """The columns of kernels and of their biases, and which columns are vectors."""
    layers = [(layer.kernel, layer.bias) for layer in find_layers(variables) if layer.bias is not None]
    kernels, biases = np.array(layers, np.int64).reshape(-1, 2).T
    is_vector = np.array(
        [not variable.is_tensor and len(variable.shape or ()) <= 1 for variable in variables], bool
    )
    is_vector[biases] = True
    return kernels, biases, is_vector


def _why(variables: Sequence[Variable], column: int) -> str:
    if variables[column].scope.rpartition("/")[2].lower() in ("key", "k", "k_proj", "wk"):
        return "A key's bias shifts all of a query's scores alike, and softmax ignores that."
    if any(variable.name.endswith(("gamma", "beta")) for variable in variables[column + 1 : column + 2]):
        return "The normalisation that follows subtracts the mean, and this bias with it."
    return "The loss does not change with this bias: a softmax, a mean or a difference takes it out again."
