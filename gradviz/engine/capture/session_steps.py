"""Captures a Session's steps, by fetching the state before the run and the batch in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep, KeptBatch
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.definition import is_a_stand_in
from gradviz.engine.capture.export import Exporter, extra_results
from gradviz.engine.capture.recipients import Recipients
from gradviz.engine.capture.state import StateVariable, state_of
from gradviz.engine.capture.step_maker import StepMaker, as_arrays
from gradviz.engine.capture.step_tensors import StepTensors, parts_of
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import read
from gradviz.engine.watch.listener import ExtraFetches, Fetch, SessionRun
from gradviz.engine.watch.program import WatchedProgram


@dataclass
class _Planned:
    tensors: StepTensors
    cut: StepCut
    signature: str
    state: list[StateVariable]
    reads: list[Tensor]
    inputs: list[Tensor]  # Copies, since what is fed cannot be fetched.
    maker: StepMaker | None = None


class SessionSteps:
    def __init__(self, program: WatchedProgram, recipients: Recipients) -> None:
        self._program = program
        self._recipients = recipients
        self._latest: tuple[Fetch, list[_Planned]] | None = None

    def plan(self, steps: Sequence[StepTensors], run: SessionRun) -> ExtraFetches | None:
        plan: dict[Any, _Planned] = {}
        for tensors in steps:
            results = (part for gradient in tensors.gradients.values() for part in parts_of(gradient)[:1])
            if tensors.site not in plan and any(part.op in run.ops for part in results):
                try:
                    plan[tensors.site] = self._planned(tensors, run)
                except KnownLimit as limit:
                    self._recipients.give_up(tensors.site, str(limit))

        def prepare(fetch: Fetch) -> tuple[list[Tensor], Callable[[list[Any]], None]]:
            if self._recipients.of_bad_steps:
                self._latest = fetch, list(plan.values())
            wanted = [(planned, take) for planned in plan.values() if (take := self._prepare(planned, fetch))]

            def take_all(values: list[Any]) -> None:
                rest = iter(values)
                for planned, take in wanted:
                    take([np.array(array) for array in as_arrays([next(rest) for _ in planned.inputs])])

            return [tensor for planned, _ in wanted for tensor in planned.inputs], take_all

        return prepare if plan else None

    def whole_afterwards(
        self, tensors: StepTensors, number: int, kept: Sequence[tuple[Tensor, Array]]
    ) -> CapturedStep:
        fetch, plan = self._latest or (None, [])
        planned = next((planned for planned in plan if planned.tensors is tensors), None)
        try:
            values = fetch(planned.reads) if fetch and planned else None
        except RuntimeError:  # The Session is closed.
            values = None
        if planned is None or values is None:
            raise KnownLimit("its Session had gone on to other work")
        return self._maker(planned).step_afterwards(tensors.site, number, planned.cut, values, kept)

    def _planned(self, tensors: StepTensors, run: SessionRun) -> _Planned:
        def is_at_hand(tensor: Tensor) -> bool:
            return tensor.name in run.fed or tensor.op in run.ops

        ops = [op for op in run.graph.get_operations() if op in run.ops]
        cut = StepCut.of(tensors.results, ops, extra_results(run.graph), run.fed, in_session=True)
        if (
            not all(map(is_at_hand, cut.inputs)) and tensors.loss is not None
        ):  # The loss may need more than they.
            cut = StepCut.of(
                replace(tensors, loss=None, target=None).results, ops, (), run.fed, in_session=True
            )
        for tensor in (tensor for tensor in cut.inputs if not is_at_hand(tensor)):
            raise KnownLimit(f"its gradients need {tensor.name}, which the run does not compute")
        for tensor in (tensor for tensor in cut.inputs if not run.graph.is_fetchable(tensor.op)):
            raise KnownLimit(f"{tensor.name} is made inside TensorFlow 1 control flow")
        others = run.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        state = state_of(
            tensors,
            cut,
            lambda handle: None if is_a_stand_in(handle) else handle,
            self._program.streams.catalog,
            others,
        )
        with Placement(run.graph).measuring():
            reads = [*map(_reading, state)]
            return _Planned(tensors, cut, cut.signature, state, reads, [*map(tf.identity, cut.inputs)])

    def _prepare(self, planned: _Planned, fetch: Fetch) -> Callable[[list[Array]], None] | None:
        site, recipients, values = planned.tensors.site, self._recipients, list[Array]()
        number = site.stream.steps_begun()
        if due := recipients.accepting(site, number):
            with recipients.budget.spending(), recipients.capturing(site, number, due):
                size = sum(tensor.shape.num_elements() or 0 for tensor in planned.reads)
                takers, due = recipients.with_room(site, due, size), []
                # A fetched array may share the variable's memory.
                values, due = [*map(np.array, _fetched(fetch, planned.reads))] if takers else [], takers

        def take(batch: list[Array]) -> None:
            with recipients.budget.spending(), recipients.capturing(site, number, due):
                recipients.follow(site, [KeptBatch(planned.signature, batch)])
                for recipient in due:
                    recipient.receive(site, self._maker(planned).step(site, number, values, batch))

        return take if due or recipients.missing(site) else None

    def _maker(self, planned: _Planned) -> StepMaker:
        if planned.maker is None:
            tensors = planned.tensors
            exporter = Exporter(tensors.site, tensors.graph, planned.cut, self._program.origins)
            planned.maker = StepMaker(exporter.whole(tensors, planned.state), planned.cut, planned.state)
        return planned.maker


def _fetched(fetch: Fetch, reads: list[Tensor]) -> list[Any]:
    try:
        return fetch(reads)
    except tf.errors.FailedPreconditionError:
        raise KnownLimit("one of its variables has no value") from None


def _reading(variable: StateVariable) -> Tensor:
    if (handle := variable.handle) is None:
        return read(variable.own())
    if handle.dtype != tf.resource:
        return tf.identity(handle)
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=handle.op.get_attr("dtype"))
