"""How much of a gradient was clipped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.measure.norms import Norms
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import beside
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.clip import Clip

Chain = Sequence[tuple[Clip, Any]]  # A variable's clips, each with the gradient that it was given.


def clipped_by_norm(chains: Iterable[Chain]) -> list[Tensor]:
    """The tensors whose norms `clipped_fractions` needs."""
    clips = dict.fromkeys(clip for chain in chains for clip, _ in chain if clip.kind != "value")
    return [
        tensor
        for clip in clips
        if clip.axes is None and clip.given_norm is None
        for tensor in _as_clipped(clip)
    ]


def clipped_fractions(chains: Sequence[Chain], norms: Norms) -> Tensor:
    """For each variable, the largest clipped fraction."""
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
        values = reductions.widened(_as_clipped(clip)[0])
        in_bounds = values / tf.cast(clip.bound, values.dtype)  # So only a square far from 1 can overflow.
        return tf.cast(tf.reduce_any(tf.reduce_sum(tf.square(in_bounds), clip.axes) > 1), tf.float64)
    if clip.given_norm is not None:
        total = reductions.number(clip.given_norm)
    else:
        own_norms = norms.of(_as_clipped(clip))
        total = _together(own_norms) if len(clip.inputs) > 1 else own_norms[0]
    exceeds = total > reductions.number(clip.bound)
    return float(exceeds) if isinstance(exceeds, bool | np.bool_) else reductions.number(exceeds)


def _together(norms: Tensor) -> Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(norms))) if tf.is_tensor(norms) else reductions.norm(norms)


def _share_beyond(gradient: Any, clip: Clip) -> Tensor:
    values = reductions.stored_values(gradient)
    with beside(values):
        beyond = tf.cast(reductions.beyond(values, clip.low, clip.bound), tf.float32)
        if isinstance(gradient, tf.IndexedSlices):  # An element counts once, however often its row repeats.
            beyond = tf.minimum(reductions.summed_rows(gradient, beyond), 1)
        return tf.cast(tf.reduce_sum(beyond), tf.float64) / reductions.size(gradient)


def _largest(fractions: Sequence[Tensor]) -> Tensor:
    if len(fractions) <= 1:
        return fractions[0] if fractions else 0.0
    return tf.reduce_max([tf.convert_to_tensor(fraction, tf.float64) for fraction in fractions])
