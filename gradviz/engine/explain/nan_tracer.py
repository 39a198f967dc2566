"""Names the op behind a run's first NaN or Inf, in the same run."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.findings import Finding
from gradviz.engine.capture.capturer import Capturer
from gradviz.engine.explain import capture, non_finite, trial_points
from gradviz.engine.explain.blame import Blame, Refused
from gradviz.engine.explain.leaves import Slice
from gradviz.engine.explain.log_replay import read_log
from gradviz.engine.explain.none_tracer import node_of
from gradviz.engine.explain.replay import Replay
from gradviz.engine.explain.session_guard import SessionGuard
from gradviz.engine.explain.stash import Stash, is_bad
from gradviz.engine.model.catalog import Source
from gradviz.engine.ops import reductions
from gradviz.engine.ops.eager_ops import identity
from gradviz.engine.ops.op_types import V1_FLOW_ENDS
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep

Report = Callable[[], None]  # Tells of a bad step, once that proves to be a fault.


@dataclass(eq=False)
class Armed(Attachment):
    """A gradient call, by what is needed of it when a step turns out bad."""

    site: Site
    sources: Sequence[Source]
    positions: dict[Any, int]  # Among the sources, by their gradients' `identity`.
    losses: frozenset[Any]
    is_compiled: bool
    stash: Stash | None = None

    @property
    def buffers(self) -> list[Any]:
        return self.stash.buffers if self.stash else []


class NanTracer:
    def __init__(
        self, program: WatchedProgram, capturer: Capturer | None, flaw_at: non_finite.FlawAt | None
    ) -> None:
        self.captured: tuple[int, Path, Path] | None = None  # A step, and the files of its batch and weights.
        self._recorder, self._streams = program.recorder, program.streams
        self._log, self._origins = program.log, program.origins
        self._capturer = capturer
        self._flaw_at = flaw_at
        self._armed: weakref.WeakSet[Armed] = weakref.WeakSet()
        self._arming = threading.Lock()
        self._reports: dict[Site, Report] = {}  # Of eager steps and Sessions, earliest first.
        self._recovered: set[Site] = set()  # Of those, the ones that had a finite step since.
        self._rejections: dict[str, Finding] = {}
        self._first = threading.Lock()  # Taken, for good, by the first fault: the rest follow from it.

    @property
    def saw_one(self) -> bool:
        return self._first.locked()

    def guard(self, step: TrainingStep, call: GradientCall) -> None:
        """Ask to be told if the step is not finite."""
        scale, site = call.scale if call.scale_adapts else None, step.site
        armed, results = _armed(call, step)
        # A weak reference, since a cycle would keep an eager step's gradients until the next collection.
        numbered = weakref.proxy(step)

        def check_eagerly(norms: Any, loss: Any) -> None:
            if not _is_bad_now(norms, loss, scale):
                self._recovered.update({site} & self._reports.keys())
            elif not self.saw_one and site not in self._reports:
                self._keep(site, self._read_log(armed, results, numbered))

        if step.is_eager:
            step.on_suspicion = check_eagerly
        elif step.is_in_session:
            pairs = list(zip(call.gradients, (source.reference() for source in step.sources), strict=True))
            step.session_suspicion = SessionGuard(
                pairs, scale, bool(self._capturer), partial(self._keep_values, step.attach(armed))
            )
        else:
            with self._within_limits(site, "A step's inputs cannot be kept for a replay"):
                stash = armed.stash = Stash(
                    Slice.of(results, whole_tables=bool(self._capturer)),
                    step.placement,
                    site.weights().values(),
                )
                self._arm(step, armed)
                step.on_suspicion = lambda norms, loss: stash.keep_if(is_bad(norms, loss, scale), step.number)

    def guard_like(self, step: TrainingStep, like: TrainingStep) -> None:
        """For the same ops, run for another site."""
        if (earlier := step.attached(Armed)) is None:
            return
        stash = earlier.stash and earlier.stash.anew(like.placement)
        self._arm(like, armed := replace(earlier, site=like.site, sources=like.sources, stash=stash))
        if isinstance(step.session_suspicion, SessionGuard):
            like.session_suspicion = step.session_suspicion.telling(partial(self._keep_values, armed))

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
                for _, stash in self._stashes(site):
                    stash.empty()
            self._rejections[str(site.location)] = trial_points.rejected_finding(site)
            self._recorder.findings.replace("rejected", self._rejections)
        return verdict

    def _arm(self, step: TrainingStep, armed: Armed) -> None:
        step.attach(armed)  # The graph holds it, so that a discarded model is freed along with it.
        with self._arming:
            self._armed.add(armed)

    def _stashes(self, site: Site) -> list[tuple[Armed, Stash]]:
        with self._arming:
            return [(armed, armed.stash) for armed in self._armed if armed.site is site and armed.stash]

    def _keep(self, site: Site, report: Report) -> None:
        self._reports[site] = report
        is_fault = not self._streams.users_code or (site.has_optimizer and not site.may_scale_by_hand)
        if is_fault and self._first.acquire(blocking=False):
            reports, self._reports = self._reports, {}
            with tf_private.eager_mode():
                next(one for other, one in list(reports.items()) if other not in self._recovered)()

    def _keep_values(self, armed: Armed, part: Slice, values: Sequence[Any], step: int) -> None:
        if not self.saw_one and armed.site not in self._reports:
            self._keep(armed.site, partial(self._replay, armed, part, values, step))

    def _report_of(self, site: Site) -> Report | None:
        if report := self._reports.get(site):
            return report
        kept: list[tuple[int, Report]] = []
        for armed, stash in self._stashes(site):
            with self._tracing(site):
                if taken := stash.take():
                    kept.append((taken[0], partial(self._replay, armed, stash.slice, taken[1], taken[0])))
        return min(kept, key=lambda pair: pair[0])[1] if kept else None

    def _read_log(self, armed: Armed, results: list[Tensor], bad: TrainingStep) -> Report:
        """The log does not last, so the step is traced at once."""
        captured, finding, step = None, None, bad.number
        with self._tracing(armed.site):
            entries = list(self._log.thread.entries)
            if self._recorder.options.capture:
                captured = capture.from_log(entries, self._streams.catalog)
            logged = {identity(output) for entry in entries for output in entry.outputs}
            if logged.isdisjoint(map(identity, results)) or len(entries) == self._log.thread.entries.maxlen:
                raise KnownLimit("its ops ran on other threads, or were too many to keep")
            finding = self._explain(armed, read_log(entries), results, results, step)

        save_step = self._capturer.suspect(bad) if self._capturer else lambda: None

        def report() -> None:
            save_step()
            self._save(step, captured)
            if finding:
                self._publish(armed, finding)

        return report

    def _replay(self, armed: Armed, part: Slice, values: Sequence[Any], step: int) -> None:
        with self._tracing(armed.site):
            if self._recorder.options.capture:
                self._save(step, capture.from_slice(part, values, self._streams.catalog))
            if self._capturer:
                self._capturer.save_bad(armed.site, step, list(zip(part.leaves, values, strict=True)))
            try:
                replay, results = part.replay(values)
            except Refused as refused:
                names = tuple(dict.fromkeys(armed.sources[at].name for at in armed.positions.values()))
                self._publish(armed, self._finding(armed, refused.blame, step, names, False))
            else:
                self._publish(armed, self._explain(armed, replay, part.results, results, step))

    def _tracing(self, site: Site) -> Any:
        return self._within_limits(site, "The op behind the NaN or Inf could not be named")

    @contextmanager
    def _within_limits(self, site: Site, consequence: str) -> Iterator[None]:
        """At a known limit, leave the reason for the finding that the statistics will make instead."""
        with self._recorder.attempt(consequence):
            try:
                yield
            except KnownLimit as limit:
                site.stream.info |= {"untraced": str(limit)}

    def _explain(
        self, armed: Armed, replay: Replay, results: list[Tensor], values: list[Any], step: int
    ) -> Finding:
        if (blame := replay.blamer.verdict(values)) is None:
            aside = ", as can happen under XLA" if armed.is_compiled or replay.met_compiled_code else ""
            raise KnownLimit(f"the same ops give finite values one by one{aside}")
        bad = {
            identity(result) for result, value in zip(results, values, strict=True) if replay.blamer.of(value)
        }
        spoiled = tuple(
            dict.fromkeys(armed.sources[at].name for key, at in armed.positions.items() if key in bad)
        )
        return self._finding(armed, blame, step, spoiled, bool(armed.losses) and bad.isdisjoint(armed.losses))

    def _finding(
        self, armed: Armed, blame: Blame, step: int, spoiled: tuple[str, ...], loss_is_finite: bool
    ) -> Finding:
        site, location, node = armed.site, armed.site.location, None
        if blame.kind == "op" and (culprit := blame.culprit):
            if culprit.type in V1_FLOW_ENDS:
                raise KnownLimit("it is made inside TensorFlow 1 control flow")
            location = self._origins.line_of(culprit.type, culprit.place) or location
            node = node_of(site.graph, culprit.type, culprit.name, culprit.place, site.op_nodes)
        return non_finite.explained(blame, step, spoiled, loss_is_finite, location, self._flaw_at, node=node)

    def _publish(self, armed: Armed, finding: Finding) -> None:
        self._recorder.findings.replace("nan", {"first": replace(finding, stream=armed.site.stream.name)})

    def _save(self, step: int, captured: capture.Capture | None) -> None:
        if captured and (folder := self._recorder.options.capture):
            with self._recorder.attempt("The batch and weights could not be saved"):
                batch, weights = captured.save(Path(folder), step)
                self.captured = step, batch, weights
                self._recorder.note(
                    f"Saved step {step}'s batch in {batch}, and the weights before it in {weights}."
                )


def _armed(call: GradientCall, step: TrainingStep) -> tuple[Armed, list[Tensor]]:
    """Also return the results to look at: each replica's loss and gradients."""
    pairs = [
        (gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient, position)
        for replica in call.replicas or [call.gradients]
        for position, gradient in enumerate(replica)
        if gradient is not None
    ]
    losses = call.replica_losses if call.replicas else [] if call.loss is None else [call.loss]
    positions = {identity(gradient): position for gradient, position in pairs}
    armed = Armed(
        step.site, step.sources, positions, frozenset(map(identity, losses)), step.placement.compiled
    )
    return armed, [*losses, *(gradient for gradient, _ in pairs)]


def _is_bad_now(norms: Any, loss: Any, adapting_scale: Any) -> bool:
    """`is_bad` for values that the host has."""
    if loss is not None and not math.isfinite(reductions.number(loss)):
        return True
    return not np.isfinite(norms).all() and (adapting_scale is None or reductions.number(adapting_scale) <= 1)
