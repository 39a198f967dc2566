"""Finds the steps on which the weights change, which with accumulation need not be the sampled ones."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core import statistics as series
from gradviz.core.statistics import Array
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import SCOPE, Placement, outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder import schedule
from gradviz.engine.recorder.buffers import new_buffer, read
from gradviz.engine.recorder.row import Reading

_LONGEST_SEARCH = 1024
_REST_PER_STEP = 4  # So at most a fifth of the steps are searched.
_NEVER = 2**62


class UpdateSearch:
    """From a sampled step on, each step's update is measured until one is not zero."""

    def __init__(self, placement: Placement) -> None:
        self._start = 0  # Of the present search or the next. A graph has it in `state`.
        self.state = None if placement.graph is None else new_buffer(placement.device, (), tf.int64, 0)

    def anew(self, device: str) -> UpdateSearch:
        """One like it, for a stream that begins at step 0."""
        search = copy.copy(self)
        search.state = new_buffer(device, (), tf.int64, self._start)
        return search

    def give_up(self) -> None:
        """The graph turns out to hold no update."""
        self._start = _NEVER
        with tf.init_scope():
            self._store(tf.constant(_NEVER, tf.int64))

    def is_on(self, step: int) -> bool:
        return step >= self._start

    def rests(self, step: Tensor) -> Tensor:
        """In a graph."""
        return step < read(self.state)

    def saw(self, step: Tensor | int, change: Tensor) -> None:
        if self.state is None:
            length = step - self._start
            if length >= 0 and (np.any(change != 0) or length >= _LONGEST_SEARCH):
                self._start = schedule.next_due(step + _REST_PER_STEP * length)
            return
        moved = tf.reduce_any(tf.not_equal(change, 0))
        start = read(self.state)
        length = step - start
        is_over = (length >= 0) & (moved | (length >= _LONGEST_SEARCH))
        self._store(tf.where(is_over, schedule.next_due(step + _REST_PER_STEP * length), start))

    def _store(self, start: Tensor) -> None:
        assert self.state is not None
        tf.raw_ops.AssignVariableOp(resource=self.state.handle, value=start)


class UpdatesBetweenSteps:
    """An update that no hook sees, made after the Session's run that computed the gradients."""

    def __init__(self, amend: Callable[[int, list[Reading]], None]) -> None:
        self._amend = amend
        self._columns: tuple[int, ...] = ()
        self._before: Sequence[Tensor] = ()

    @property
    def is_waiting(self) -> bool:
        return bool(self._before)

    def keep(self, columns: tuple[int, ...], weights: Sequence[Tensor]) -> None:
        self._columns, self._before = columns, weights

    def measure(self, step: int, weights: Sequence[Tensor]) -> Array:
        """Record the change since `keep` as that step's update, and return it."""
        change = np.array(list(map(reductions.difference_norm, weights, self._before)), np.float64)
        self._amend(step, [(series.UPDATE_NORM, self._columns, change[None])])
        self._before = ()
        return change


def writers(ops: Iterable[Any], handles: Iterable[Any]) -> list[tuple[Any, int]]:
    """Each of the user's ops that may change one of these variables, with the id of its handle."""
    wanted = set(map(id, handles))
    stateful = (op for op in ops if op.op_def.is_stateful and not op.name.startswith(SCOPE))
    written = ((op, id(outermost(handle))) for op in stateful for handle in tf_private.written_handles(op))
    return [(op, handle) for op, handle in written if handle in wanted]
