"""How much of a gradient was clipped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.measure.norms import Norms
from gradviz.engine.ops import reductions
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.clip import Clip


def clipped_fractions(chains: Sequence[Sequence[tuple[Clip, Any]]], norms: Norms) -> Tensor:
    """For each variable's clips, each with the gradient that it was given, the largest clipped fraction."""
    pairs = [pair for chain in chains for pair in chain]
    clips = dict.fromkeys(clip for clip, _ in pairs if clip.kind != "value")
    by_norm = {id(one): one for clip in clips for one in _as_clipped(clip)}
    if by_norm:
        norms.of(list(by_norm.values()))  # All in one go, so that one branch guards them all.
    verdicts: dict[int, Tensor] = {}

    def fraction(clip: Clip, gradient: Any) -> Tensor:
        if clip.kind == "value":
            return _share_beyond(gradient, clip)
        if id(clip) not in verdicts:
            verdicts[id(clip)] = _scaled_down(clip, norms)
        return verdicts[id(clip)]

    return reductions.vector([_largest([fraction(*pair) for pair in chain]) for chain in chains])


def _as_clipped(clip: Clip) -> list[Tensor]:
    return [reductions.stored_values(gradient) for gradient in clip.inputs]


def _scaled_down(clip: Clip, norms: Norms) -> Tensor:
    if clip.axes is not None:
        values = tf.cast(_as_clipped(clip)[0], tf.float64)
        slices = tf.sqrt(tf.reduce_sum(tf.square(values), clip.axes, keepdims=True))
        return reductions.number(tf.reduce_any(slices > tf.cast(clip.bound, tf.float64)))
    if clip.given_norm is not None:
        total = reductions.number(clip.given_norm)
    else:
        each = norms.of(_as_clipped(clip))
        total = reductions.norm(each) if len(clip.inputs) > 1 else each[0]
    exceeds = total > reductions.number(clip.bound)
    return float(exceeds) if isinstance(exceeds, bool | np.bool_) else reductions.number(exceeds)


def _share_beyond(gradient: Any, clip: Clip) -> Tensor:
    beyond = reductions.beyond(reductions.stored_values(gradient), clip.low, clip.bound)
    if isinstance(gradient, tf.IndexedSlices):  # An element counts once, however often its row repeats.
        rows, count = reductions.distinct_rows(gradient.indices, static_shapes=True)
        beyond = tf.math.unsorted_segment_sum(tf.cast(beyond, tf.float32), rows, count)
    return reductions.count_nonzero(beyond) / reductions.size(gradient)


def _largest(fractions: Sequence[Tensor]) -> Tensor:
    if len(fractions) <= 1:
        return fractions[0] if fractions else 0.0
    together = reductions.vector(fractions)
    return float(together.max()) if isinstance(together, np.ndarray) else tf.reduce_max(together)
