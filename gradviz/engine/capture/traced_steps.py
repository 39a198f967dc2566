"""Captures a `tf.function`'s steps. The host reads the state before the call; a queue gives the batch."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.batch_queue import BatchQueue, KeptBatch
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.export import StateVariable
from gradviz.engine.capture.keeper import LATER_BATCHES, StepKeeper
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.capture.wishes import Wishes
from gradviz.engine.ops.placement import outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.listener import FunctionCall
from gradviz.engine.watch.sites import Site


class TracedSteps:
    def __init__(self, keeper: StepKeeper, wishes: Wishes) -> None:
        self._keeper = keeper
        self._wishes = wishes
        self._queues = weakref.WeakKeyDictionary[Site, BatchQueue]()
        self._awaited: dict[Site, Callable[[KeptBatch], None]] = {}  # Saves a step, given its batch.
        self._signatures = weakref.WeakKeyDictionary[StepTensors, str]()

    def trace_ends(self, tensors: StepTensors) -> None:
        graph = tensors.graph
        assert graph is not None
        try:
            tensors.cut = StepCut.of(
                tensors.results, graph.get_operations(), keeps_draws=not tensors.is_compiled
            )
        except KnownLimit as limit:
            tensors.limit = str(limit)
            return
        if tensors.site not in self._queues:
            self._queues[tensors.site] = BatchQueue()
        self._signatures[tensors] = tensors.cut.signature
        if not tensors.is_compiled:
            self._queues[tensors.site].offer(self._signatures[tensors], tensors.cut.inputs)

    def before_call(self, call: FunctionCall, steps: Sequence[StepTensors]) -> bool:
        steps = [tensors for tensors in steps if tensors.cut is None or tensors in self._signatures]
        if tf.executing_eagerly():
            self.collect()
            for tensors in {tensors.site: tensors for tensors in reversed(steps)}.values():
                self._prepare(tensors)
        for tensors in steps:
            if tensors.is_compiled and tensors.graph is call.graph:
                self._offer_arguments(tensors, call)
        return bool(steps)

    def collect(self) -> None:
        for site, queue in list(self._queues.items()):
            if site in self._awaited or self._keeper.missing(site):
                with tf_private.eager_mode():
                    batches = queue.take()
                if batches and (save := self._awaited.pop(site, None)):
                    self._keeper.follow(site, batches[:1])
                    save(batches.pop(0))
                with self._wishes.capturing(site, site.stream.steps_begun()):
                    self._keeper.follow(site, batches)

    def save_bad(self, tensors: StepTensors, number: int, kept: Sequence[tuple[Tensor, Any]]) -> None:
        if tensors.cut is None:
            raise KnownLimit(tensors.limit or "its trace was not finished")
        self._keeper.save_afterwards(
            tensors, tensors.cut, number, *self._state_of(tensors, tensors.cut), kept
        )

    def _state_of(self, tensors: StepTensors, cut: StepCut) -> tuple[list[StateVariable], list[Tensor]]:
        """Its variables, and their values now."""
        held = steps_of(tensors.graph)
        assert held is not None
        attachments = (one for step in held.steps for one in step.attachments.values())
        ours = {id(buffer.handle) for attachment in attachments for buffer in attachment.buffers}
        state = self._keeper.state_of(tensors, cut, lambda one: _outer(one, held.handles, ours))
        values = [
            read(variable) if handle is None else _read_handle(_outer(handle, held.handles, ours))
            for handle, variable, _ in state
        ]
        return state, values

    def _prepare(self, tensors: StepTensors) -> None:
        site, cut = tensors.site, tensors.cut
        if cut is None:
            self._wishes.give_up(site, tensors.limit or "its trace was not finished")
            return
        if self._wishes.open_for(site) and self._wishes.take(site, number := site.stream.steps_begun()):
            with self._wishes.capturing(site, number):
                self._awaited[site] = partial(self._save, tensors, cut, number, *self._state_of(tensors, cut))
        if count := LATER_BATCHES + 1 if site in self._awaited else self._keeper.missing(site):
            self._queues[site].want(count)

    def _save(
        self,
        tensors: StepTensors,
        cut: StepCut,
        number: int,
        state: list[StateVariable],
        values: list[Tensor],
        batch: KeptBatch,
    ) -> None:
        with self._wishes.capturing(tensors.site, number):
            if batch.signature != self._signatures[tensors]:
                raise KnownLimit("its function holds several kinds of step")
            self._keeper.save(tensors, cut, number, state, values, batch.arrays)

    def _offer_arguments(self, tensors: StepTensors, call: FunctionCall) -> None:
        """XLA has no tensors of any shape to keep them in, so they are taken from the caller."""
        if tensors.cut is None:
            return
        arguments = dict(zip(map(id, call.graph.inputs), call.inputs, strict=False))
        caller = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        # The call itself marks its caller as compiled, so ask the graph around that.
        is_compiled = caller is not None and tf_private.is_compiled(getattr(caller, "outer_graph", None))
        if is_compiled or any(id(tensor) not in arguments for tensor in tensors.cut.inputs):
            tensors.cut, tensors.limit = None, "its batch is made inside compiled code"
            return
        inputs = [arguments[id(tensor)] for tensor in tensors.cut.inputs]
        self._queues[tensors.site].offer(self._signatures[tensors], inputs)


def _outer(handle: Tensor, traced_with: Mapping[int, Any], ours: set[int]) -> Tensor | None:
    outer = outermost(traced_with.get(id(handle), handle))
    if not isinstance(outer, tf_private.EagerTensor):
        raise KnownLimit("its variables are arguments of a function inside another")
    return None if id(outer) in ours else outer


def _read_handle(handle: Tensor) -> Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf_private.resource_dtype(handle))
