"""The listener that captures the steps which are asked for, in whatever style they run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.locations import Location
from gradviz.engine.capture import marks
from gradviz.engine.capture.bad_steps import BadSteps
from gradviz.engine.capture.eager_steps import EagerSteps
from gradviz.engine.capture.recipients import Recipients
from gradviz.engine.capture.session_steps import SessionSteps
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.capture.time_budget import TimeBudget
from gradviz.engine.capture.traced_steps import TracedSteps
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.listener import ExtraFetches, FunctionCall, SessionRun, StepEnd, StepListener
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.training_step import TrainingStep, Update


class Capturer(StepListener):
    def __init__(self, program: WatchedProgram) -> None:
        self.recipients = Recipients(program, TimeBudget())
        self._program = program
        self._eager = EagerSteps(program, self.recipients)
        self._traced = TracedSteps(program, self.recipients)
        self._sessions = SessionSteps(program, self.recipients)
        self.bad_steps = BadSteps(program, self.recipients, self._eager, self._traced, self._sessions)

    def look_again(self) -> None:
        """A recipient wants a step sooner than it has said."""
        self._traced.look_again()

    def hand_out(self) -> None:
        """Between two steps: deliver those that would else wait for the next."""
        self._traced.collect()

    def install(self, patches: Patches) -> None:
        if self.recipients.all:
            self._eager.install(patches)
            marks.install(patches, self._present_marks)

    def gradients_computed(self, step: TrainingStep, call: GradientCall, gradients: dict[int, Any]) -> None:
        if not self.recipients.all:
            return
        tensors = StepTensors.of(step, call, gradients, self._program.log)
        wishes = (recipient.may_want(step.site) for recipient in self.recipients.all)
        if tensors.gradients and not sum(wishes):  # Not `any`: each recipient must be asked.
            return
        if tensors.gradients:
            step.attach(tensors)
        if step.is_eager:
            self._eager.saw(tensors)

    def loss_added(self, loss: Any, location: Location | None) -> None:
        if self.recipients.all and (present := self._present_marks()):
            present.added_losses.append((present.keep(loss), location))

    def update_begins(self, step: TrainingStep, around: TrainingStep | None) -> None:
        if around and (tensors := around.attached(StepTensors)):
            step.attach(tensors)

    def gradient_clipped(self, step: TrainingStep, column: int, clip: Clip, given: Any) -> None:
        if (tensors := step.attached(StepTensors)) and not step.strategy:
            tensors.clips.append((clip, column, given))

    def gradients_applied(self, step: TrainingStep, update: Update) -> None:
        if tensors := step.attached(StepTensors):
            tensors.applied |= update.gradients
            tensors.rate = update.learning_rate

    def step_finished(self, step: TrainingStep, end: StepEnd) -> None:
        tensors = step.attached(StepTensors)
        if tensors and not step.is_eager and tensors.graph is step.placement.graph:
            with self._program.attempt("A step cannot be captured"):
                self._traced.trace_ends(step, tensors)

    def step_reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        if not step.is_in_session:
            self._traced.reused(step, like, columns)
        elif tensors := step.attached(StepTensors):
            like.attach(tensors.for_site(like.site, columns))

    def before_step(self, session: Any | None) -> None:
        self._traced.before_step()

    def before_call(self, call: FunctionCall) -> bool:
        with self._program.attempt("A step cannot be captured"):
            return self._traced.before_call(call)
        return False

    def plan_session_run(self, steps: Sequence[TrainingStep], run: SessionRun) -> ExtraFetches | None:
        with self._program.attempt("A step cannot be captured"):
            return self._sessions.plan(
                [tensors for step in steps if (tensors := step.attached(StepTensors))], run
            )
        return None

    def close(self, error: BaseException | None) -> None:
        self._eager.close()
        self._traced.collect()
        for recipient in self.recipients.all:
            recipient.finish()

    def _present_marks(self) -> marks.Marks | None:
        return (
            self._eager.marks if tf.executing_eagerly() else marks.marks_of(tf.compat.v1.get_default_graph())
        )
