"""Names the op behind a run's first NaN or Inf, in the same run."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.describe.catalog import Source
from gradviz.engine.describe.locations import Location
from gradviz.engine.explain import capture, non_finite
from gradviz.engine.explain.blame import Blame, Refused
from gradviz.engine.explain.leaves import Slice
from gradviz.engine.explain.log import Log, identity
from gradviz.engine.explain.none_tracer import node_of
from gradviz.engine.explain.origins import Origins
from gradviz.engine.explain.replay import Replay
from gradviz.engine.explain.session_guard import SessionGuard
from gradviz.engine.explain.stash import Stash, is_bad
from gradviz.engine.hooks.calls import GradientCall
from gradviz.engine.hooks.streams import Site, Streams
from gradviz.engine.private import Tensor
from gradviz.engine.probe import reductions
from gradviz.engine.probe.step import OnSuspicion, Step
from gradviz.engine.recorder import Recorder


@dataclass
class _Subject:
    """A gradient call, by what is needed of it when a step turns out bad."""

    site: Site
    names: dict[Any, str]  # Of the sources, by their gradients' `identity`.
    loss: Any
    location: Location | None


@dataclass(eq=False)
class _Armed:
    stash: Stash
    subject: _Subject


class NanTracer:
    def __init__(self, recorder: Recorder, streams: Streams, log: Log, origins: Origins) -> None:
        self._recorder = recorder
        self._streams = streams
        self._log = log
        self._origins = origins
        self._armed: weakref.WeakSet[_Armed] = weakref.WeakSet()
        self._arming = threading.Lock()
        self._first = threading.Lock()  # Taken, for good, by the first bad step: the rest follow from it.

    @property
    def saw_one(self) -> bool:
        return self._first.locked()

    def guard(self, call: GradientCall, site: Site, sources: Sequence[Source], step: Step) -> OnSuspicion:
        scale = call.scale if call.scale_adapts else None
        subject, results = _subject(call, site, sources)

        def check_eagerly(norms: Any, loss: Any) -> None:
            if _is_bad_now(norms, loss, scale) and self._first.acquire(blocking=False):
                self._read_log(subject, results, step.number)

        if step.placement.graph is None:
            return check_eagerly
        with self._tracing(site):
            weights = site.weights(set(site.columns.values())).values()
            armed = _Armed(Stash(Slice.of(results), step.placement, weights), subject)
            # The graph holds it, so that a discarded model is freed along with it.
            step.placement.graph.gradviz_armed = [*getattr(step.placement.graph, "gradviz_armed", ()), armed]
            with self._arming:
                self._armed.add(armed)
            return lambda norms, loss: armed.stash.keep_if(is_bad(norms, loss, scale), step.number)
        return lambda norms, loss: None

    def session_guard(self, call: GradientCall, site: Site, sources: Sequence[Source]) -> SessionGuard:
        subject, _ = _subject(call, site, sources)

        def on_kept(part: Slice, values: Sequence[Any], step: int) -> None:
            if self._first.acquire(blocking=False):
                with private.eager_mode():
                    self._replay(subject, part, values, step)

        pairs = list(zip(call.gradients, (source.reference() for source in sources), strict=True))
        return SessionGuard(pairs, call.scale if call.scale_adapts else None, on_kept)

    def drain(self) -> None:
        with self._arming:
            candidates = [] if self.saw_one else list(self._armed)
        bad: list[tuple[float, int, list[Any], _Armed]] = []
        with private.eager_mode():
            for armed in candidates:
                with self._tracing(armed.subject.site):
                    when = armed.subject.site.stream.first_non_finite_time
                    if when is not None and (taken := armed.stash.take()):
                        bad.append((when, *taken, armed))
            if bad and self._first.acquire(blocking=False):
                _, step, values, armed = min(bad, key=lambda one: one[:2])
                self._replay(armed.subject, armed.stash.slice, values, step)

    def _read_log(self, subject: _Subject, results: list[Tensor], step: int) -> None:
        with self._tracing(subject.site):
            entries = list(self._log.thread.entries)
            self._capture(step, lambda: capture.from_log(entries, self._streams.catalog))
            if not self._log.holds_values:
                raise NotImplementedError("the step's values are too large to keep")
            logged = {identity(output) for entry in entries for output in entry.outputs}
            if logged.isdisjoint(map(identity, results)) or len(entries) == self._log.thread.entries.maxlen:
                raise NotImplementedError("its ops ran on other threads, or were too many to keep")
            replay = Replay()
            replay.read_log(entries)
            self._report(subject, replay, results, results, step)

    def _replay(self, subject: _Subject, part: Slice, values: Sequence[Any], step: int) -> None:
        with self._tracing(subject.site):
            self._capture(step, lambda: capture.from_slice(part, values, self._streams.catalog))
            try:
                replay, results = part.replay(values)
            except Refused as refused:
                self._blame(subject, refused.blame, step, tuple(dict.fromkeys(subject.names.values())), False)
            else:
                self._report(subject, replay, part.results, results, step)

    @contextmanager
    def _tracing(self, site: Site) -> Iterator[None]:
        """At a known limit, leave the reason for the finding that the statistics will make instead."""
        with self._recorder.attempt("The op behind the NaN or Inf could not be named"):
            try:
                yield
            except NotImplementedError as limit:
                site.stream.info |= {"untraced": str(limit)}

    def _report(
        self, subject: _Subject, replay: Replay, results: list[Tensor], values: list[Any], step: int
    ) -> None:
        if (blame := replay.blamer.verdict(values)) is None:
            raise NotImplementedError("the same ops give finite values one by one, as can happen under XLA")
        bad = {
            identity(result) for result, value in zip(results, values, strict=True) if replay.blamer.of(value)
        }
        spoiled = tuple(dict.fromkeys(name for key, name in subject.names.items() if key in bad))
        self._blame(subject, blame, step, spoiled, subject.loss is not None and subject.loss not in bad)

    def _blame(
        self, subject: _Subject, blame: Blame, step: int, spoiled: tuple[str, ...], loss_is_finite: bool
    ) -> None:
        site, location, node = subject.site, subject.location, None
        if blame.kind == "op" and (culprit := blame.culprit):
            if culprit.type in ("Exit", "Merge"):
                raise NotImplementedError("it is made inside TensorFlow 1 control flow")
            location = self._origins.line_of(culprit.type, culprit.place) or location
            node = node_of(site.graph, culprit.type, culprit.name, culprit.place, site.op_nodes)
        finding = non_finite.explained(
            blame, step, spoiled, loss_is_finite, location, node=node, stream=site.stream.name
        )
        self._recorder.findings.replace("nan", {"first": finding})

    def _capture(self, step: int, gather: Callable[[], capture.Capture]) -> None:
        if folder := self._recorder.options.capture:
            with self._recorder.attempt("The batch and weights could not be saved"):
                batch, weights = gather().save(Path(folder), step)
                self._recorder.captured = step, batch, weights
                self._recorder.note(
                    f"Saved step {step}'s batch in {batch}, and the weights before it in {weights}."
                )


def _subject(call: GradientCall, site: Site, sources: Sequence[Source]) -> tuple[_Subject, list[Tensor]]:
    """Also return the results to look at: the loss and each replica's gradients."""
    pairs = [
        (gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient, source.name)
        for replica in call.replicas or [call.gradients]
        for gradient, source in zip(replica, sources, strict=True)
        if gradient is not None
    ]
    loss = None if call.replicas else call.loss
    names = {identity(gradient): name for gradient, name in pairs}
    results = [*([] if loss is None else [loss]), *(gradient for gradient, _ in pairs)]
    return _Subject(site, names, None if loss is None else identity(loss), call.location), results


def _is_bad_now(norms: Any, loss: Any, adapting_scale: Any) -> bool:
    """`is_bad` for values that the host has."""
    if loss is not None and not math.isfinite(reductions.number(loss)):
        return True
    return not np.isfinite(norms).all() and (adapting_scale is None or reductions.number(adapting_scale) <= 1)
