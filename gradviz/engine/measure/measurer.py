"""The listener that puts a probe on every step."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.engine.measure import clock
from gradviz.engine.measure.between_calls import BetweenCalls
from gradviz.engine.measure.returned_scale import ReturnedScale
from gradviz.engine.measure.session import SessionProbe, plan_fetches
from gradviz.engine.measure.step import StepProbe, Storage
from gradviz.engine.measure.stream_probe import StreamProbe
from gradviz.engine.measure.unscaling import Unscaling
from gradviz.engine.ops.placement import is_argument
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.listener import ExtraFetches, FunctionCall, SessionRun, StepEnd, StepListener
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep, Update


@dataclass(eq=False)
class _Measuring(Attachment):
    """Until the step is finished."""

    probe: StepProbe
    gradients: dict[int, Any] = field(default_factory=dict)
    unscaling: Unscaling | None = None
    thread: int = field(default_factory=threading.get_ident)


class Measurer(StepListener):
    def __init__(self, program: WatchedProgram) -> None:
        self._log = program.log
        self._probes = weakref.WeakKeyDictionary[Site, StreamProbe]()
        self._eager_steps = weakref.WeakSet[_Measuring]()  # Those that may yet show a scale by hand.
        self._between_calls = BetweenCalls()
        self._returned = weakref.WeakValueDictionary[Site, ReturnedScale]()  # To look at once more.

    def install(self, patches: Patches) -> None:
        if patches.find(hook_places.SET_DETERMINISM):
            patches.install_for_good(hook_places.SET_DETERMINISM, clock.on_determinism)
            clock.follow_determinism()

    def gradients_computed(self, step: TrainingStep, call: GradientCall, gradients: dict[int, Any]) -> None:
        if not gradients:
            return
        stream, placement, weights = self._probe(step.site), step.placement, step.site.weights(set(gradients))
        unscaling = Unscaling(call, step.site, stream, self._log)
        if step.is_in_session:
            planned = SessionProbe(stream, gradients, weights, call.loss, call.scale, step.session_suspicion)
            planned.example_losses = call.example_losses
            step.attach(planned).before_first_run = lambda: unscaling.settle_session(planned, placement.graph)
            return
        loss, scale = unscaling.loss_and_scale(placement)
        probe = stream.new_step(placement, weights, _any_result(call))
        measuring = self._begin(step, _Measuring(probe, gradients, unscaling))
        if not step.is_eager:
            handles = (variable.handle for variable in weights.values())
            probe.storage.is_one_of_many = any(is_argument(handle, placement.graph) for handle in handles)
        probe.measure_gradients(gradients, loss, scale, step.on_suspicion)
        if step.is_eager:
            step.number = probe.number = stream.stream.begin(probe.row.take_readings())
            self._look_for_scales(measuring)

    def update_begins(self, step: TrainingStep, around: TrainingStep | None) -> None:
        stream = self._probe(step.site)
        if around and (outer := around.attached(_Measuring)):  # As with loss scaling or accumulation.
            outer.probe.updates_weights = True
            probe = stream.step(step.placement, outer.probe.number, {})
        else:
            columns = {step.site.columns[source] for source in step.sources}
            probe = stream.latest_step(step.placement, step.site.weights(columns))
            probe.keep_weights()
        self._begin(step, _Measuring(probe))

    def gradient_clipped(self, step: TrainingStep, column: int, clip: Clip, given: Any) -> None:
        _probe_of(step).add_clip(tf_private.replica_number(), column, clip, given)

    def gradients_applied(self, step: TrainingStep, update: Update) -> None:
        _probe_of(step).measure_applied(update)

    def has_changed_weights(self, step: TrainingStep) -> bool | None:
        measuring = step.attached(_Measuring)
        return measuring.probe.has_changed_weights() if measuring else None

    def step_finished(self, step: TrainingStep, end: StepEnd) -> None:
        measuring = step.detach(_Measuring)
        assert measuring is not None
        if end is StepEnd.CUT_SHORT:
            measuring.probe.forget_weights()
        if measuring.unscaling:
            measuring.unscaling.settle(measuring.probe, measuring.gradients, is_last_chance=True)
            if measuring.unscaling.returned:
                step.attach(measuring.unscaling.returned)
        self._probe(step.site).emit(measuring.probe, end is StepEnd.BEFORE_MORE)

    def step_reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        stream = self._probe(like.site)
        if storage := step.attached(Storage):
            like.attach(stream.storage_like(storage, columns, like.placement))
        if step.site.stream.is_scaled_by_hand:
            like.site.stream.take_scale_out()
        if planned := step.attached(SessionProbe):
            like.attach(planned.for_stream(stream, columns, like.session_suspicion))

    def before_call(self, call: FunctionCall) -> bool:
        """An update that the function does not make has to be sampled from outside it."""
        steps = call.steps if tf.executing_eagerly() else ()
        updated = {step.site for step in steps if (storage := step.attached(Storage)) and storage.has_update}
        is_wanted = False
        for step in steps:
            if (returned := step.attached(ReturnedScale)) and returned.before_call(
                call, step.site, self._log
            ):
                self._returned[step.site], is_wanted = returned, True
        for site in dict.fromkeys(step.site for step in steps):
            if site not in updated and not site.has_optimizer and (weights := site.weights()):
                handles = {
                    at: call.traced_as.get(id(weight.handle), weight.handle) for at, weight in weights.items()
                }
                self._between_calls.before_call(site, self._probe(site), call.graph, handles)
                is_wanted = True
        return is_wanted

    def plan_session_run(self, steps: Sequence[TrainingStep], run: SessionRun) -> ExtraFetches | None:
        return plan_fetches([planned for step in steps if (planned := step.attached(SessionProbe))], run)

    def close(self, error: BaseException | None) -> None:
        with tf_private.eager_mode():
            self._between_calls.close()
            for site, returned in self._returned.items():
                returned.look(site, self._log)

    def _probe(self, site: Site) -> StreamProbe:
        return self._probes.get(site) or self._probes.setdefault(site, StreamProbe(site.stream))

    def _begin(self, step: TrainingStep, measuring: _Measuring) -> _Measuring:
        step.number, measuring.probe.strategy = measuring.probe.number, step.strategy
        if not step.is_eager:
            step.attach(measuring.probe.storage)
        return step.attach(measuring)

    def _look_for_scales(self, newest: _Measuring) -> None:
        """In the earlier steps, before the log forgets what came after them."""
        for earlier in list(self._eager_steps) if self._eager_steps else ():
            if earlier.unscaling and earlier.thread == newest.thread:
                earlier.unscaling.settle(earlier.probe, earlier.gradients, is_last_chance=False)
        if newest.unscaling and newest.unscaling.is_open:
            self._eager_steps.add(newest)


def _probe_of(step: TrainingStep) -> StepProbe | SessionProbe:
    probe = measuring.probe if (measuring := step.attached(_Measuring)) else step.attached(SessionProbe)
    assert probe is not None
    return probe


def _any_result(call: GradientCall) -> list[Any]:
    results = tf.nest.flatten([call.gradients, call.targets], expand_composites=True)
    return [tensor for tensor in results if tf.is_symbolic_tensor(tensor)][:1]
