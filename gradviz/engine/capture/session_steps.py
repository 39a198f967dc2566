"""Captures a Session's steps, by fetching the state before the run and the batch in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.batch_queue import KeptBatch
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.export import StateVariable
from gradviz.engine.capture.keeper import StepKeeper
from gradviz.engine.capture.step_tensors import StepTensors, parts_of
from gradviz.engine.capture.wishes import Wishes
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read
from gradviz.engine.watch.listener import ExtraFetches, Fetch, SessionRun


@dataclass
class _Planned:
    tensors: StepTensors
    cut: StepCut
    state: list[StateVariable]
    reads: list[Tensor]
    inputs: list[Tensor]  # Copies, since what is fed cannot be fetched.


class SessionSteps:
    def __init__(self, keeper: StepKeeper, wishes: Wishes) -> None:
        self._keeper = keeper
        self._wishes = wishes
        self._latest: tuple[Fetch, list[_Planned]] | None = None

    def plan(self, steps: Sequence[StepTensors], run: SessionRun) -> ExtraFetches | None:
        plan = []
        for tensors in steps:
            if any(
                part.op in run.ops
                for gradient in tensors.gradients.values()
                for part in parts_of(gradient)[:1]
            ):
                try:
                    plan.append(self._planned(tensors, run))
                except KnownLimit as limit:
                    self._wishes.give_up(tensors.site, str(limit))

        def prepare(fetch: Fetch) -> tuple[list[Tensor], Callable[[list[Any]], None]]:
            self._latest = fetch, plan
            wanted = [(planned, take) for planned in plan if (take := self._prepare(planned, fetch))]

            def take_all(values: list[Any]) -> None:
                rest = iter(values)
                for planned, take in wanted:
                    take([np.array(next(rest)) for _ in planned.inputs])

            return [tensor for planned, _ in wanted for tensor in planned.inputs], take_all

        return prepare if plan else None

    def save_bad(self, tensors: StepTensors, number: int, kept: Sequence[tuple[Tensor, Any]]) -> None:
        fetch, plan = self._latest or (None, [])
        planned = next((planned for planned in plan if planned.tensors is tensors), None)
        try:
            values = fetch(planned.reads) if fetch and planned else None
        except RuntimeError:  # The Session is closed.
            values = None
        if planned is None or values is None:
            raise KnownLimit("its Session had gone on to other work")
        self._keeper.save_afterwards(tensors, planned.cut, number, planned.state, values, kept)

    def _planned(self, tensors: StepTensors, run: SessionRun) -> _Planned:
        ops = [op for op in run.graph.get_operations() if op in run.ops]
        cut = StepCut.of(tensors.results, ops, run.fed, in_session=True)
        if unfed := [
            tensor for tensor in cut.inputs if tensor.name not in run.fed and tensor.op not in run.ops
        ]:
            raise KnownLimit(f"its gradients need {unfed[0].name}, which the run does not compute")
        state = self._keeper.state_of(tensors, cut, lambda handle: handle)
        with Placement(run.graph).measuring():
            reads = [read(variable) if handle is None else _read_op(handle) for handle, variable, _ in state]
            return _Planned(tensors, cut, state, reads, [tf.identity(tensor) for tensor in cut.inputs])

    def _prepare(self, planned: _Planned, fetch: Fetch) -> Callable[[list[Any]], None] | None:
        site, number = planned.tensors.site, planned.tensors.site.stream.steps_begun()
        # A fetched array may share the variable's memory.
        values = [*map(np.array, fetch(planned.reads))] if self._wishes.take(site, number) else None

        def take(batch: list[Any]) -> None:
            with self._wishes.capturing(site, number):
                self._keeper.follow(site, [KeptBatch(planned.cut.signature, batch)])
                if values is not None:
                    self._keeper.save(planned.tensors, planned.cut, number, planned.state, values, batch)

        return take if values is not None or self._keeper.missing(site) else None


def _read_op(handle: Tensor) -> Tensor:
    if handle.dtype != tf.resource:
        return tf.identity(handle)
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=handle.op.get_attr("dtype"))
