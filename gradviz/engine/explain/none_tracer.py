"""Traces each None gradient once, at the call that returned it, and keeps the reason."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from gradviz.core.graph import Graph
from gradviz.engine.explain.computed_once import computed_once
from gradviz.engine.explain.cuts import Cut, GradientPaths
from gradviz.engine.explain.exits import Exits
from gradviz.engine.explain.no_gradient import Missing, Reason
from gradviz.engine.model.catalog import Source
from gradviz.engine.model.origins import Origins, layer_in
from gradviz.engine.ops.graph import OpGraph
from gradviz.engine.ops.places import Place
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.op_log import OpLog
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep

_MOST_ATTEMPTS = 3


@dataclass
class _TracedNones(Attachment):
    missing: list[Missing]


class NoneTracer:
    def __init__(self, log: OpLog, origins: Origins, sites: list[Site]) -> None:
        self.missing: dict[tuple[Site, Source], Missing] = {}
        self.ever_had_one = weakref.WeakSet[Source]()
        self._log = log
        self._origins = origins
        self._sites = sites
        self._attempts: dict[tuple[Site, Source], int] = {}

    def untraced(self, call: GradientCall, site: Site, sources: list[Source]) -> list[int]:
        """Note which sources got a gradient. Return the positions of the Nones not yet explained."""
        pairs = list(zip(sources, call.gradients, strict=True))
        self.ever_had_one.update(source for source, gradient in pairs if gradient is not None)
        return [
            position
            for position, (source, gradient) in enumerate(pairs)
            if gradient is None
            and source in site.columns
            and self._attempts.get((site, source), 0) < _MOST_ATTEMPTS
        ]

    def trace(
        self, call: GradientCall, site: Site, sources: list[Source], positions: list[int], trace: OpGraph
    ) -> None:
        thread, eager = self._log.thread, tf.executing_eagerly()
        history = None if call.tape is None else self._log.history(call.tape)
        exits = Exits(trace, call.targets, thread.exits if eager else (), call.frames)
        paths = GradientPaths(trace, call.targets, call.tape, history, exits.find)
        # Ops outside the tape are logged only on request, and without them a path may seem not to exist.
        is_whole = not eager or (
            thread.outside_allowance > 0 and thread.whole_since <= max(thread.last_gradient, 1)
        )
        with tf.init_scope():
            steps = {site: site.stream.steps_begun() for site in list(self._sites)}
        for position in positions:
            source, key = sources[position], (site, sources[position])
            was = site.variables_before.get(position) if source.variable.is_tensor else None
            cut = paths.cut(call.sources[position], was is not None)
            if cut.cause == "unused":
                cut = (
                    computed_once(call.sources[position], paths.upstream, thread.entries, call.frames) or cut
                )
            if (
                not is_whole
                and cut.cause in ("unused", "left_tensorflow")
                and self._attempts.get(key, 0) == 0
            ):
                cut = Cut("unknown")
            settled = cut.cause != "unknown" and (is_whole or cut.op is not None or cut.detail == "once")
            self._attempts[key] = _MOST_ATTEMPTS if settled or not eager else self._attempts.get(key, 0) + 1
            if not settled and eager:
                self._log.trace_outside_tapes(4)
            before = self.missing.get(key)
            expected = call.zeros_asked_for and source.variable.is_tensor
            self.missing[key] = Missing(
                site,
                source,
                self._reason(cut, call, site),
                before.first_step if before else steps[site],
                expected,
                was,
                before.steps_elsewhere if before else steps,
            )

    def leave_on(self, step: TrainingStep, call: GradientCall) -> None:
        pairs = zip(step.sources, call.gradients, strict=True)
        keys = ((step.site, source) for source, gradient in pairs if gradient is None)
        step.attach(_TracedNones([self.missing[key] for key in keys if key in self.missing]))

    def take_over(self, step: TrainingStep, like: TrainingStep) -> None:
        """A trace's None gradients are None for every site that runs it."""
        if (traced := step.attached(_TracedNones)) is None:
            return
        missing = like.attach(_TracedNones([])).missing
        sources = dict(zip(step.sources, like.sources, strict=True))
        self.ever_had_one.update(
            sources[source] for source in sources.keys() - {absent.source for absent in traced.missing}
        )
        for absent in traced.missing:
            if (source := sources[absent.source]) in like.site.columns:
                first = like.site.stream.steps_begun()
                moved = replace(absent, site=like.site, source=source, first_step=first, steps_elsewhere=None)
                missing.append(self.missing.setdefault((like.site, source), moved))

    def forget(self, site: Site) -> None:
        for source in list(site.columns):
            self.missing.pop((site, source), None)
            self._attempts.pop((site, source), None)

    def _reason(self, cut: Cut, call: GradientCall, site: Site) -> Reason:
        if cut.op is None:
            return Reason(cut.cause, cut.detail, None, cut.location or call.location, None, None)
        place = cut.op.place
        line = cut.location or self._origins.line_of(place) or call.location
        if cut.cause == "unused":
            return Reason(cut.cause, "", None, call.location, None if line == call.location else line, None)
        return Reason(
            cut.cause,
            cut.detail,
            cut.op.type,
            line,
            None,
            node_of(site.graph, cut.op.type, cut.op.name, place, site.op_nodes),
        )


def node_of(
    graph: Graph | None, op_type: str, name: str | None, place: Place, op_nodes: dict[Any, str]
) -> str | None:
    """The node that shows an op: its own, or its layer's."""
    if graph is None:
        return None
    if op_nodes:
        return op_nodes.get(name) if name in op_nodes else op_nodes.get((op_type, place.location))
    layer = layer_in(place.scope, {node.label for node in graph.nodes})
    alike = [node.id for node in graph.nodes if node.kind == op_type and place.inside_keras]
    return (
        alike[0] if len(alike) == 1 else next((node.id for node in graph.nodes if node.label == layer), None)
    )
