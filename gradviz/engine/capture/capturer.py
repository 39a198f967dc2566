"""The listener that captures the steps which are asked for, in whatever style they run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gradviz.engine.capture.eager_steps import EagerSteps
from gradviz.engine.capture.keeper import StepKeeper
from gradviz.engine.capture.session_steps import SessionSteps
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.capture.traced_steps import TracedSteps
from gradviz.engine.capture.wishes import Wishes
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.graph_steps import steps_of
from gradviz.engine.watch.listener import ExtraFetches, FunctionCall, SessionRun, StepEnd, StepListener
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import TrainingStep, Update


class Capturer(StepListener):
    def __init__(self, program: WatchedProgram, folder: Path) -> None:
        keeper, self._wishes = StepKeeper(program, folder), Wishes(program)
        self._eager = EagerSteps(program, keeper, self._wishes)
        self._traced = TracedSteps(keeper, self._wishes)
        self._sessions = SessionSteps(keeper, self._wishes)

    def install(self, patches: Patches) -> None:
        self._eager.install(patches)

    def gradients_computed(self, step: TrainingStep, call: GradientCall, gradients: dict[int, Any]) -> None:
        if (tensors := StepTensors.of(step, call, gradients)).gradients:
            step.attach(tensors)
            if step.is_eager:
                self._eager.saw(tensors, bool(call.replicas))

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
            self._traced.trace_ends(tensors)

    def step_reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        if like.site.weights():
            self._wishes.give_up(like.site, "its function was traced for another watch, variable or device")

    def before_call(self, call: FunctionCall) -> bool:
        return self._traced.before_call(call, _tensors_of(call.steps))

    def plan_session_run(self, steps: Sequence[TrainingStep], run: SessionRun) -> ExtraFetches | None:
        return self._sessions.plan(_tensors_of(steps), run)

    def suspect(self, step: TrainingStep) -> Callable[[], None]:
        """An eager step is not finite. Return what saves it, should that prove to be a fault."""
        tensors = step.attached(StepTensors)
        return self._eager.suspect(tensors, step.number) if tensors else lambda: None

    def save_bad(self, site: Site, number: int, kept: Sequence[tuple[Tensor, Any]]) -> None:
        """A traced step was not finite. `kept` is what its gradients started from."""
        graph = kept[0][0].graph if kept else None
        held = steps_of(graph)
        for tensors in [one for one in _tensors_of(held.steps if held else ()) if one.site is site][:1]:
            with self._wishes.capturing(site, number):
                (self._traced if getattr(graph, "building_function", False) else self._sessions).save_bad(
                    tensors, number, kept
                )

    def close(self, error: BaseException | None) -> None:
        self._eager.close()
        self._traced.collect()
        self._wishes.note_the_unmet()


def _tensors_of(steps: Sequence[TrainingStep]) -> list[StepTensors]:
    return list(dict.fromkeys(tensors for step in steps if (tensors := step.attached(StepTensors))))
