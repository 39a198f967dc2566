"""Captures a step that is known to be wanted only once its gradients are there: the first with a NaN."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradviz.core.errors import KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.bad_step_buffers import BadStepBuffers, is_bad
from gradviz.engine.capture.bad_step_fetches import BadStepFetches
from gradviz.engine.capture.captured_step import BadStep, CapturedStep
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.eager_steps import EagerSteps
from gradviz.engine.capture.export import Exporter
from gradviz.engine.capture.recipients import Recipients
from gradviz.engine.capture.session_steps import SessionSteps
from gradviz.engine.capture.state import readings_of
from gradviz.engine.capture.step_maker import StepMaker
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.capture.traced_steps import TracedStep, TracedSteps
from gradviz.engine.ops import reductions
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep

# Makes the step and hands it to its recipients, once it has proved to be a fault. It may raise KnownLimit.
MakeBadStep = Callable[[], BadStep]


@dataclass(eq=False)
class Guard(Attachment):
    """Watches over the runs of one step."""

    step: Callable[[], TrainingStep | None]  # By a weak reference: a cycle would keep eager gradients.
    results: Sequence[Tensor]
    is_wanted: Callable[[], bool]  # Asked on a bad step, where the host sees that at once...
    on_bad: Callable[[MakeBadStep], None]
    on_good: Callable[[], None]
    kept: BadStepBuffers | None = None  # ...and else it waits here.

    @property
    def buffers(self) -> list[Any]:
        return self.kept.buffers if self.kept else []

    def empty(self) -> None:
        """Make room for the next bad step. Call it eagerly."""
        if self.kept:
            self.kept.empty()


class BadSteps:
    def __init__(
        self,
        program: WatchedProgram,
        recipients: Recipients,
        eager: EagerSteps,
        traced: TracedSteps,
        sessions: SessionSteps,
    ) -> None:
        self._program, self._recipients = program, recipients
        self._eager, self._traced, self._sessions = eager, traced, sessions

    def guard(self, step: TrainingStep, call: GradientCall, guard: Guard) -> None:
        """Raises KnownLimit if a bad run of this step could not be kept."""
        scale, whole_tables = call.scale if call.scale_adapts else None, bool(self._recipients.of_bad_steps)
        if step.is_eager:
            step.on_suspicion = partial(self._check_eagerly, guard, scale)
        elif step.is_in_session:
            pairs = list(zip(call.gradients, (source.reference() for source in step.sources), strict=True))
            step.session_suspicion = BadStepFetches(
                pairs, scale, whole_tables, partial(self._fetched, step.attach(guard))
            )
        else:
            kept = guard.kept = _buffers(step, guard.results, whole_tables)
            step.attach(guard)  # The graph holds it, so that a discarded model is freed along with it.
            step.on_suspicion = lambda norms, loss: kept.keep_if(is_bad(norms, loss, scale), step.number)

    def guard_like(self, step: TrainingStep, like: TrainingStep, guard: Guard) -> None:
        """For the same ops, run for another site."""
        earlier = step.attached(Guard)
        guard.kept = earlier.kept.anew(like.placement) if earlier and earlier.kept else None
        like.attach(guard)
        if isinstance(step.session_suspicion, BadStepFetches):
            like.session_suspicion = step.session_suspicion.telling(partial(self._fetched, guard))

    def waiting(self, guard: Guard) -> tuple[int, MakeBadStep] | None:
        """The bad step that a function's buffers hold, if any. Call it eagerly."""
        if guard.kept is None or (taken := guard.kept.take()) is None:
            return None
        return taken[0], partial(self._from_values, guard, guard.kept.cut, taken[1], taken[0])

    def _check_eagerly(self, guard: Guard, scale: Any, norms: Any, loss: Any) -> None:
        step = guard.step()
        if step is None or not _is_bad_now(norms, loss, scale):
            guard.on_good()
            return
        if not guard.is_wanted():
            return
        site, tensors, limit = step.site, step.attached(StepTensors), None
        try:
            make = self._eager.bad_step(site, step.number, guard.results)
        except KnownLimit as error:
            limit = str(error)
        wants_whole = tensors and tensors.replicas == 1 and self._recipients.of_bad_steps
        ask_for_whole = self._eager.suspect(tensors, step.number) if tensors and wants_whole else None

        def hand_out() -> BadStep:
            if limit:
                raise KnownLimit(limit)
            bad = make()
            for recipient in self._recipients.of_bad_steps:
                recipient.receive_bad(site, bad)
            if ask_for_whole:
                ask_for_whole(partial(self._hand_out_whole, site))
            return bad

        guard.on_bad(hand_out)

    def _fetched(self, guard: Guard, cut: StepCut, values: Sequence[Array], number: int) -> None:
        if guard.is_wanted():
            guard.on_bad(partial(self._from_values, guard, cut, values, number))

    def _from_values(self, guard: Guard, cut: StepCut, values: Sequence[Array], number: int) -> BadStep:
        if (step := guard.step()) is None:
            raise KnownLimit("the program has let go of its function")
        site, count, recipients = step.site, len(cut.handles), self._recipients.of_bad_steps
        state = readings_of(cut, self._program.streams.catalog)
        exporter = Exporter(site, step.placement.graph, cut, self._program.origins)
        captured = StepMaker(exporter.ops(state), cut, state).step(
            site, number, values[:count], values[count:]
        )
        bad = BadStep(captured, tuple(map(exporter.name_of, guard.results)))
        for recipient in recipients:
            recipient.receive_bad(site, bad)
        kept = list(zip(cut.leaves, values, strict=True))
        with self._recipients.capturing(site, number, recipients):
            if recipients and (traced := step.attached(TracedStep)):
                self._hand_out_whole(site, self._traced.whole_afterwards(traced, number, kept))
            elif recipients and step.is_in_session and (tensors := step.attached(StepTensors)):
                self._hand_out_whole(site, self._sessions.whole_afterwards(tensors, number, kept))
        return bad

    def _hand_out_whole(self, site: Site, step: CapturedStep) -> None:
        for recipient in self._recipients.of_bad_steps:
            recipient.receive_whole_bad(site, replace(step, batches=list(step.batches)))
        self._traced.look_again()


def _buffers(step: TrainingStep, results: Sequence[Tensor], whole_tables: bool) -> BadStepBuffers:
    """An embedding that is too large to keep must not cost the name of the op."""
    try:
        cut = StepCut.up_to_state(results, whole_tables=whole_tables)
        return BadStepBuffers(cut, step.placement, step.site.weights().values())
    except KnownLimit:
        if not whole_tables:
            raise
        return _buffers(step, results, whole_tables=False)


def _is_bad_now(norms: Any, loss: Any, adapting_scale: Any) -> bool:
    """`is_bad` for values that the host has."""
    if loss is not None and not math.isfinite(reductions.number(loss)):
        return True
    return not np.isfinite(norms).all() and (adapting_scale is None or reductions.number(adapting_scale) <= 1)
