"""Sums the replicas' gradients on their own devices, and only once if the optimizer sums them too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.op_types import IDENTITIES
from gradviz.engine.ops.walks import source_before
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import is_same_device
from gradviz.engine.watch.patches import Patches


def summed(strategy: Any, by_replica: Sequence[Sequence[Any]]) -> list[Any]:
    """The first replica's copy of each sum. `strategy.reduce` would take them all to the host."""
    parts = list(zip(*by_replica, strict=True))
    sums: list[Any] = [None] * len(parts)
    by_type: dict[Any, list[int]] = {}  # An all-reduce may pack its tensors into one.
    for position, (first, *_) in enumerate(parts):
        if first is not None:
            by_type.setdefault(first.dtype, []).append(position)
    for positions in by_type.values():
        values = [tf_private.per_replica(parts[position]) for position in positions]
        results = strategy.extended.batch_reduce_to("SUM", [(value, value) for value in values])
        for position, result in zip(positions, results, strict=True):
            _sums_so_far()[_key(parts[position])] = parts[position], result
            sums[position] = strategy.experimental_local_results(result)[0]
    return sums


def total_loss(strategy: Any, losses: Sequence[Any]) -> Any:
    """A plain sum where all replicas are here: an all-reduce would hide the loss's terms in its packing."""
    if losses[0] is None or strategy.num_replicas_in_sync > len(losses):
        return summed(strategy, [[loss] for loss in losses])[0]
    with tf.device(losses[0].device):
        return tf.add_n(losses)


def first_copies(graph: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Each further replica's copy of a sum that was made in this graph, with the first replica's."""
    for _, result in getattr(graph, "gradviz_sums", {}).values():
        copies = result.values if isinstance(result, tf.distribute.DistributedValues) else [result]
        first, *others = (tf.nest.flatten(copy, expand_composites=True) for copy in copies)
        for other in others:
            yield from zip(other, first, strict=True)


def install(patches: Patches) -> None:
    def batch_reduce_to(
        original: Any, extended: Any, reduce_op: Any, value_destination_pairs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        known, pairs = _sums_so_far(), value_destination_pairs
        if known and reduce_op in ("SUM", tf.distribute.ReduceOp.SUM) and isinstance(pairs, list | tuple):
            found = [
                known.get(_key(value.values)) if _is_all_reduce(value, to) else None for value, to in pairs
            ]
            if all(found):
                return [entry[1] for entry in found if entry]
        return original(extended, reduce_op, pairs, *args, **kwargs)

    patches.install(hook_places.SUM_REPLICAS, batch_reduce_to)


def _is_all_reduce(value: Any, destination: Any) -> bool:
    if not all(isinstance(part, tf.distribute.DistributedValues) for part in (value, destination)):
        return False
    return value is destination or all(
        is_same_device(part.device, place.device)
        for part, place in zip(value.values, destination.values, strict=False)
    )


def _sums_so_far() -> dict[tuple[int, ...], tuple[Any, Any]]:
    """They go with their graph. Eagerly none are kept, since nothing says when to let go of them."""
    if tf.executing_eagerly():
        return {}
    graph = tf.compat.v1.get_default_graph()
    sums: dict[tuple[int, ...], tuple[Any, Any]] = getattr(graph, "gradviz_sums", {})
    graph.gradviz_sums = sums
    return sums


def _key(parts: Sequence[Any]) -> tuple[int, ...]:
    return tuple(
        id(source_before(part, IDENTITIES) if tf.is_symbolic_tensor(part) else part) for part in parts
    )
