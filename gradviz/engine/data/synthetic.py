"""Made-up data that fits a model. The targets depend on the inputs, so there is something to learn."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradviz.core import limits
from gradviz.core.statistics import Array
from gradviz.engine.model.ports import Input, Output, Shape, Target

_MOST_EXAMPLES = 2048
_USUAL_ELEMENTS = 2**23  # In all examples together, unless one batch needs more.
_TEACHER_FEATURES = 16
_WORDS = np.array(b"the of and to in is it that good bad".split())


def count_examples(shapes: Sequence[Shape], batch_size: int) -> int:
    elements = max(1, sum(math.prod(_sizes(shape)) for shape in shapes))
    limits.check_batch(batch_size, elements)
    return max(batch_size, min(_MOST_EXAMPLES, _USUAL_ELEMENTS // elements))


def make_input(port: Input, examples: int, random: np.random.Generator) -> Array:
    shape = (examples, *_sizes(port.shape or ()))
    if port.dtype == "string":
        return random.choice(_WORDS, shape)
    if port.tokens is not None:
        return random.integers(port.tokens, size=shape, dtype=np.int32)
    is_image = len(shape) >= 4
    if "float" not in port.dtype:
        return random.integers(256 if is_image and port.dtype == "uint8" else 2, size=shape, dtype=np.uint8)
    return random.random(shape, np.float32) if is_image else random.standard_normal(shape, np.float32)


def make_target(
    inputs: Sequence[Array], output: Output, target: Target, random: np.random.Generator
) -> Array:
    shape = _sizes(output.shape)
    if target == "labels":
        return _labels(_scores(inputs, shape[:-1], random), output.classes)
    if target == "one_hot" or (target != "binary" and output.activation == "softmax"):
        labels = _labels(_scores(inputs, shape[:-1], random), output.classes)
        return np.asarray(labels[..., np.newaxis] == np.arange(output.classes), np.float32)
    scores = _scores(inputs, shape, random)
    if target == "binary":
        return np.asarray(scores > 0, np.float32)
    if output.activation == "sigmoid":
        return np.asarray(1 / (1 + np.exp(-scores)))
    return np.abs(scores) if target == "non_negative" else scores


def _scores(inputs: Sequence[Array], shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Return a random linear function of a few features of each input, with a variance of about 1."""
    columns = []
    for array in inputs:
        flat = array.reshape(len(array), -1)[:, :_TEACHER_FEATURES]
        columns.append(np.char.str_len(flat) if flat.dtype.kind == "S" else flat)
    features = np.concatenate(columns, axis=1, dtype=np.float32)
    if len(features) > 1:
        features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)
    weights = random.standard_normal((features.shape[1], math.prod(shape)), np.float32)
    return np.reshape(features @ (weights / np.linalg.norm(weights, axis=0)), (len(features), *shape))


def _labels(scores: Array, classes: int) -> Array:
    """Cut the scores into bands of about equal weight. The logistic curve is close to the normal one."""
    return np.asarray(np.minimum(classes / (1 + np.exp(-1.7 * scores)), classes - 1), np.int32)


def _sizes(shape: Shape) -> tuple[int, ...]:
    return tuple(1 if size is None else size for size in shape)
