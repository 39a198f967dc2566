"""Names the op behind a run's first NaN or Inf, in the same run."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine import private
from gradviz.engine.describe.locations import Location
from gradviz.engine.explain import non_finite
from gradviz.engine.explain.leaves import Slice
from gradviz.engine.explain.log import Log, identity
from gradviz.engine.explain.none_tracer import node_of
from gradviz.engine.explain.origins import Origins
from gradviz.engine.explain.replay import Replay
from gradviz.engine.explain.session_guard import SessionGuard
from gradviz.engine.explain.stash import Stash, is_bad
from gradviz.engine.explain.trace import key_of
from gradviz.engine.hooks.calls import GradientCall
from gradviz.engine.hooks.streams import Site, Streams
from gradviz.engine.private import Tensor
from gradviz.engine.probe import reductions
from gradviz.engine.probe.placement import read
from gradviz.engine.probe.step import OnSuspicion, Step
from gradviz.engine.recorder import Recorder

_CONSEQUENCE = "The op behind the NaN or Inf could not be named"


@dataclass
class _Subject:
    """A gradient call, by what is needed of it when a step turns out bad."""

    site: Site
    names: dict[Any, str]  # Of the sources, by their gradients' `identity`.
    loss: Any
    location: Location | None


class NanTracer:
    def __init__(self, recorder: Recorder, streams: Streams, log: Log, origins: Origins) -> None:
        self._recorder = recorder
        self._streams = streams
        self._log = log
        self._origins = origins
        self._armed: weakref.WeakSet[_Armed] = weakref.WeakSet()
        self._arming = threading.Lock()
        self._first = threading.Lock()  # Taken, for good, by the first bad step: the rest follow from it.

    def guard(self, call: GradientCall, site: Site, sources: Sequence[Any], step: Step) -> OnSuspicion:
        scale = call.scale if call.scale_adapts else None
        subject, results = _subject(call, site, sources)
        if step.placement.graph is None:
            return lambda norms, loss: self._check_eager(subject, results, norms, loss, scale, step)
        try:
            stash = Stash(
                Slice.of(results), step.placement, site.weights(set(site.columns.values())).values()
            )
        except NotImplementedError as limit:
            site.stream.info |= {"untraced": str(limit)}
            return lambda norms, loss: None
        armed = _Armed(stash, subject)
        # The graph holds it, so that a discarded model is freed along with it.
        step.placement.graph.gradviz_armed = [*getattr(step.placement.graph, "gradviz_armed", ()), armed]
        with self._arming:
            self._armed.add(armed)
        return lambda norms, loss: stash.keep_if(is_bad(norms, loss, scale), step.number)

    def session_guard(self, call: GradientCall, site: Site, sources: Sequence[Any]) -> SessionGuard:
        subject, _ = _subject(call, site, sources)

        def on_kept(part: Slice, values: Sequence[Any], step: int) -> None:
            if self._first.acquire(blocking=False):
                with private.eager_mode():
                    self._replay(subject, part, values, step)

        pairs = [
            (gradient, source.reference()) for gradient, source in zip(call.gradients, sources, strict=True)
        ]
        return SessionGuard(pairs, call.scale if call.scale_adapts else None, on_kept)

    def drain(self) -> None:
        with self._arming:
            candidates = [] if self._first.locked() else list(self._armed)
        bad: list[tuple[float, _Armed, int, list[Any]]] = []
        with private.eager_mode(), self._recorder.attempt(_CONSEQUENCE):
            for armed in candidates:
                if (when := armed.subject.site.stream.first_non_finite_time) is not None and (
                    taken := armed.stash.take()
                ):
                    bad.append((when, armed, *taken))
            if bad and self._first.acquire(blocking=False):
                _, armed, step, values = min(bad, key=lambda one: (one[0], one[2]))
                self._replay(armed.subject, armed.stash.slice, values, step)

    def _check_eager(
        self, subject: _Subject, results: list[Any], norms: Any, loss: Any, scale: Any, step: Step
    ) -> None:
        overflow_is_expected = scale is not None and reductions.number(scale) > 1
        fine = (overflow_is_expected or np.isfinite(norms).all()) and (
            loss is None or math.isfinite(reductions.number(loss))
        )
        if fine or not self._first.acquire(blocking=False):
            return
        with self._recorder.attempt(_CONSEQUENCE):
            entries = list(self._log.thread.entries)
            made = {
                identity(one)
                for entry in entries
                if entry.type != "_EagerConst"
                and isinstance(entry.outputs[0] if entry.outputs else None, private.EagerTensor)
                for one in entry.outputs
            }
            given = {
                identity(one): one
                for entry in entries
                for one in entry.inputs
                if isinstance(one, private.EagerTensor) and not entry.backward_of
            }
            data = [
                one
                for key, one in given.items()
                if key not in made and one.dtype != tf.resource and one.shape.rank
            ]
            weights = {
                source.name: read(variable)
                for source in subject.site.columns
                if (variable := source.reference()) is not None
            }
            self._capture(step.number, {f"input_{index}": one for index, one in enumerate(data)}, weights)
            if not self._log.holds_values:
                subject.site.stream.info |= {"untraced": "the step's values are too large to keep"}
                return
            replay = Replay()
            replay.read_log(entries)
            self._report(subject, replay, results, results, step.number)

    def _replay(self, subject: _Subject, part: Slice, values: Sequence[Any], step: int) -> None:
        with self._recorder.attempt(_CONSEQUENCE):
            self._capture(step, *self._sorted_leaves(part, values))
            replay, results = part.replay(values)
            self._report(subject, replay, part.results, results, step)

    def _report(
        self, subject: _Subject, replay: Replay, results: list[Any], values: list[Any], step: int
    ) -> None:
        site, blame = subject.site, replay.blamer.verdict(values)
        if blame is None or (blame.culprit and blame.culprit.type in ("Exit", "Merge")):
            why = (
                "it is made inside TensorFlow 1 control flow"
                if blame
                else "the same ops give finite values when they run one by one, as can happen under XLA"
            )
            site.stream.info |= {"untraced": why}
            return
        bad = [
            identity(result) for result, value in zip(results, values, strict=True) if replay.blamer.of(value)
        ]
        spoiled = tuple(dict.fromkeys(name for key, name in subject.names.items() if key in bad))
        location, node = subject.location, None
        if blame.kind == "op" and (culprit := blame.culprit):
            location = self._origins.line_of(culprit.type, culprit.place) or location
            node = node_of(site.graph, culprit.type, culprit.name, culprit.place, site.op_nodes)
        loss_is_finite = subject.loss is not None and subject.loss not in bad
        finding = non_finite.explained(
            blame, step, spoiled, loss_is_finite, location, node=node, stream=site.stream.name
        )
        self._recorder.findings.replace("nan", {"first": finding})

    def _sorted_leaves(self, part: Slice, values: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        names = {key_of(variable): name for name, variable in self._streams.catalog.living()}
        batch, weights = {}, {}
        for leaf, value in zip(part.leaves, values, strict=True):
            handle = leaf.op.inputs[0] if leaf.op.type == "ReadVariableOp" else leaf
            if name := names.get(key_of(handle)):
                weights[name] = value
            elif handle is leaf and leaf.dtype != tf.resource:
                batch[leaf.name.removesuffix(":0")] = value
        return batch, weights

    def _capture(self, step: int, batch: dict[str, Any], weights: dict[str, Any]) -> None:
        if folder := self._recorder.options.capture:
            with self._recorder.attempt("The batch and weights could not be saved"):
                batch_file, weights_file = non_finite.capture(Path(folder), step, batch, weights)
                self._recorder.note(
                    f"Saved step {step}'s batch in {batch_file}, and the weights before it in {weights_file}."
                )


@dataclass(eq=False)
class _Armed:
    stash: Stash
    subject: _Subject


def _subject(call: GradientCall, site: Site, sources: Sequence[Any]) -> tuple[_Subject, list[Tensor]]:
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
