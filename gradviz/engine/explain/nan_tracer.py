"""Names the op behind a run's first NaN or Inf, in the same run."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.findings import Finding
from gradviz.engine.capture.bad_steps import BadSteps, Guard, MakeBadStep
from gradviz.engine.explain import non_finite, trial_points
from gradviz.engine.explain.blame import Blame, Refused
from gradviz.engine.explain.none_tracer import node_of
from gradviz.engine.explain.replay import Replay
from gradviz.engine.ops.op_types import V1_FLOW_ENDS
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep

Report = Callable[[], None]  # Tells of a bad step, once that proves to be a fault.


@dataclass(frozen=True)
class _Asked(Attachment):
    """A gradient call, by what is needed of it when a step turns out bad."""

    site: Site
    names: Sequence[str]  # Of its sources.
    positions: Sequence[int | None]  # Of each result among the sources. A loss has none.
    is_compiled: bool


class NanTracer:
    def __init__(
        self, program: WatchedProgram, bad_steps: BadSteps, flaw_at: non_finite.FlawAt | None
    ) -> None:
        self._recorder, self._streams, self._origins = program.recorder, program.streams, program.origins
        self._program = program
        self._bad_steps = bad_steps
        self._flaw_at = flaw_at
        self._guards = weakref.WeakKeyDictionary[Guard, _Asked]()  # Of functions.
        self._guarding = threading.Lock()
        self._reports: dict[Site, Report] = {}  # Of eager steps and Sessions, earliest first.
        self._recovered: set[Site] = set()  # Of those, the ones that had a finite step since.
        self._rejections: dict[str, Finding] = {}
        self._first = threading.Lock()  # Taken, for good, by the first fault: the rest follow from it.

    @property
    def saw_one(self) -> bool:
        return self._first.locked()

    def guard(self, step: TrainingStep, call: GradientCall) -> None:
        """Ask to be told if the step is not finite."""
        losses = call.replica_losses if call.replicas else [] if call.loss is None else [call.loss]
        results: list[tuple[Tensor, int | None]] = [(loss, None) for loss in losses]
        results += [
            (gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient, position)
            for replica in call.replicas or [call.gradients]
            for position, gradient in enumerate(replica)
            if gradient is not None
        ]
        asked = _Asked(
            step.site, _names(step), [position for _, position in results], step.placement.compiled
        )
        with self._within_limits(step.site, "A step's inputs cannot be kept for a replay"):
            self._bad_steps.guard(step, call, self._new_guard(step, asked, [result for result, _ in results]))

    def guard_like(self, step: TrainingStep, like: TrainingStep) -> None:
        """For the same ops, run for another site."""
        if (earlier := step.attached(Guard)) and (asked := step.attached(_Asked)):
            asked = replace(asked, site=like.site, names=_names(like))
            self._bad_steps.guard_like(step, like, self._new_guard(like, asked, earlier.results))

    def forget(self, site: Site) -> None:
        self._reports.pop(site, None)
        self._recovered.discard(site)

    def drain(self, final: bool) -> None:
        verdicts = {site: self._verdict(site, final) for site in list(self._streams.sites)}
        bad = [site for site, verdict in verdicts.items() if verdict in ("fault", "open")]
        if self.saw_one or "fault" not in verdicts.values():
            return
        bad.sort(key=lambda site: (site.stream.non_finite.first_time or 0, site.stream.non_finite.first))
        with tf_private.eager_mode():
            reports = {site: report for site in bad if (report := self._report_of(site))}
            if any(verdicts[site] == "fault" for site in reports) and self._first.acquire(blocking=False):
                next(iter(reports.values()))()
                self._reports.clear()

    def _verdict(self, site: Site, final: bool) -> trial_points.Verdict | None:
        """None if no step has been bad since the last that was rejected."""
        stream, steps = site.stream, site.stream.non_finite
        if steps.last < stream.info.get("rejected_before", 0):
            return None
        verdict: trial_points.Verdict = "fault"
        if self._streams.users_code:
            verdict = trial_points.verdict(site, final or site.is_gone, self._recorder.control.paused)
        if (verdict == "open") != stream.info.get("may_be_rejected", False):
            stream.describe({"may_be_rejected": verdict == "open"})
        if verdict == "rejected":
            stream.describe({"rejected_before": steps.last + 1})
            steps.first_time = None
            self.forget(site)
            with tf_private.eager_mode():
                for guard, _ in self._guards_of(site):
                    guard.empty()
            self._rejections[str(site.location)] = trial_points.rejected_finding(site)
            self._recorder.findings.replace("rejected", self._rejections)
        return verdict

    def _new_guard(self, step: TrainingStep, asked: _Asked, results: Sequence[Tensor]) -> Guard:
        site = asked.site
        guard = Guard(
            weakref.ref(step),
            results,
            lambda: not self.saw_one and site not in self._reports,
            lambda make: self._keep(site, partial(self._report, asked, make)),
            lambda: self._recovered.update({site} & self._reports.keys()),
        )
        if not step.is_eager:
            with self._guarding:
                self._guards[guard] = step.attach(asked)
        return guard

    def _guards_of(self, site: Site) -> list[tuple[Guard, _Asked]]:
        with self._guarding:
            return [(guard, asked) for guard, asked in self._guards.items() if asked.site is site]

    def _keep(self, site: Site, report: Report) -> None:
        self._reports[site] = report
        is_fault = not self._streams.users_code or (site.has_optimizer and not site.may_scale_by_hand)
        if is_fault and self._first.acquire(blocking=False):
            reports, self._reports = self._reports, {}
            with tf_private.eager_mode():
                next(report for other, report in list(reports.items()) if other not in self._recovered)()

    def _report_of(self, site: Site) -> Report | None:
        if report := self._reports.get(site):
            return report
        kept: list[tuple[int, Report]] = []
        for guard, asked in self._guards_of(site):
            with self._tracing(site):
                if waiting := self._bad_steps.waiting(guard):
                    kept.append((waiting[0], partial(self._report, asked, waiting[1])))
        return min(kept, key=lambda pair: pair[0])[1] if kept else None

    def _report(self, asked: _Asked, make: MakeBadStep) -> None:
        with self._tracing(asked.site), self._program.unchecked():
            replay = Replay(make())
            try:
                finding = self._explain(asked, replay, replay.results())
            except Refused as refused:
                names = tuple(dict.fromkeys(asked.names[at] for at in asked.positions if at is not None))
                finding = self._finding(asked.site, refused.blame, replay.step.number, names, False)
            self._recorder.findings.replace("nan", {"first": replace(finding, stream=asked.site.stream.name)})

    def _tracing(self, site: Site) -> AbstractContextManager[None]:
        return self._within_limits(site, "The op behind the NaN or Inf could not be named")

    @contextmanager
    def _within_limits(self, site: Site, consequence: str) -> Iterator[None]:
        """At a known limit, leave the reason for the finding that the statistics will make instead."""
        with self._recorder.attempt(consequence):
            try:
                yield
            except KnownLimit as limit:
                site.stream.info |= {"untraced": str(limit)}

    def _explain(self, asked: _Asked, replay: Replay, values: list[Tensor]) -> Finding:
        if (blame := replay.blamer.verdict(values)) is None:
            aside = ", as can happen under XLA" if asked.is_compiled or replay.has_compiled_code else ""
            raise KnownLimit(f"the same ops give finite values one by one{aside}")
        bad = [at for at, value in zip(asked.positions, values, strict=True) if replay.blamer.of(value)]
        spoiled = tuple(dict.fromkeys(asked.names[at] for at in bad if at is not None))
        loss_is_finite = None in asked.positions and None not in bad
        return self._finding(asked.site, blame, replay.step.number, spoiled, loss_is_finite)

    def _finding(
        self, site: Site, blame: Blame, step: int, spoiled: tuple[str, ...], loss_is_finite: bool
    ) -> Finding:
        location, node = site.location, None
        if blame.kind == "op" and (culprit := blame.culprit):
            if culprit.type in V1_FLOW_ENDS:
                raise KnownLimit("it is made inside TensorFlow 1 control flow")
            location = culprit.place.location or location
            place = culprit.place._replace(inside_keras=self._origins.made_a_layer(culprit.place.location))
            node = node_of(site.graph, culprit.type, culprit.name, place, site.op_nodes)
        return non_finite.explained(blame, step, spoiled, loss_is_finite, location, self._flaw_at, node=node)


def _names(step: TrainingStep) -> list[str]:
    return [source.name for source in step.sources]
