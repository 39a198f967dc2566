"""Sends each call's measurements to the right stream, without tracing again.

One trace serves every variable of a shape that is passed to it, every device, and every later watch. The
probe's variables are captures of the function, so a call can be given another stream's in their place.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.engine.measure.between_calls import BetweenCalls
from gradviz.engine.ops.placement import SCOPE, Placement, default_device, is_same_device, outermost
from gradviz.engine.private import tf_private
from gradviz.engine.watch.probes import GraphProbes, Probe, add_probes
from gradviz.engine.watch.sites import Site

if TYPE_CHECKING:
    from gradviz.engine.watch.tracker import Tracker


@dataclass
class _Route:
    probes: list[Probe] = field(default_factory=list)
    swaps: dict[int, Any] = field(default_factory=dict)  # A handle, by the id of the one that it replaces.
    arguments: list[weakref.ref[Any]] = field(default_factory=list)  # The route ends with any of them.

    @property
    def is_stale(self) -> bool:
        return any(probe.site.is_retired for probe in self.probes)


class Router:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._routed: weakref.WeakSet[GraphProbes] = weakref.WeakSet()
        self._between_calls = BetweenCalls()

    def usable(self, held: GraphProbes) -> list[Probe]:
        """This watch's own probes, or else those of one that has ended and no longer needs them."""
        streams = self._tracker.streams
        if own := [probe for probe in held.probes if streams.owns(probe.site)]:
            return own
        ended = [probe for probe in held.probes if probe.site.watch.has_ended]
        return [probe for probe in ended if probe.site.watch is ended[0].site.watch]

    def covers_selection(self, held: GraphProbes) -> bool:
        selection, probes = self._tracker.streams.watch.selection, self.usable(held)
        return bool(probes) and all(probe.site.watch.selection in (None, selection) for probe in probes)

    def captures_for(
        self, graph: Any, held: GraphProbes, inputs: Sequence[Any], captured: list[Any]
    ) -> list[Any]:
        """Prepare for a call, and return what it is to be given in place of `captured`."""
        self._take_over(held)
        probes, eager = self.usable(held), tf.executing_eagerly()
        passed = _passed_variables(graph, held, inputs, probes)
        device, is_fixed = _xla_device(held, probes, inputs, captured)
        key = (*(id(actual) for _, actual in passed), device)
        if (route := held.routes.get(key)) is None or route.is_stale:
            held.routes = {other: kept for other, kept in list(held.routes.items()) if not kept.is_stale}
            route = held.routes[key] = self._route(probes, passed, device, held.is_compiled)
            route.arguments = [
                weakref.ref(actual, lambda _: held.routes.pop(key, None)) for _, actual in passed
            ]
        if eager:
            is_sampled_here = self._prepare_call(graph, route.probes, passed)
            held.is_direct = is_fixed and not (passed or route.swaps or is_sampled_here)
        else:
            pinned = [replace(probe, is_pinned=probe.is_pinned or bool(device)) for probe in route.probes]
            self._tracker.finish_steps_around(
                {probe.site for probe in pinned}, tf.compat.v1.get_default_graph()
            )
            for probe in pinned:
                self._tracker.expect_update(probe.site, probe.sources)
            add_probes(tf.compat.v1.get_default_graph(), pinned)
        if not route.swaps:
            return captured
        # What the probe read as the trace ended is a capture, also where the program's is an argument.
        swaps = route.swaps | {id(traced): actual for traced, actual in passed}
        return [swaps.get(id(tensor), tensor) for tensor in captured]

    def session_probes(self, held: GraphProbes) -> list[Probe]:
        """For a TensorFlow 1 graph, which can grow between runs."""
        self._take_over(held)
        streams = self._tracker.streams
        own = [probe for probe in held.probes if streams.owns(probe.site)]
        earlier = [probe for probe in held.probes if probe.site.watch.has_ended]
        if len(routed := held.routes.setdefault("session", [])) < len(earlier):
            routed += self._route(earlier[len(routed) :], [], "", False).probes
        return [*routed, *own]

    def finish_calls(self) -> None:
        self._between_calls.close()

    def close(self) -> None:
        for held in list(self._routed):
            if held.watch is self._tracker.streams.watch:
                held.routes.clear()

    def _prepare_call(self, graph: Any, probes: list[Probe], passed: list[tuple[Any, Any]]) -> bool:
        """Return whether the updates have to be sampled from outside the function."""
        for probe in probes:
            self._tracker.expect_update(probe.site, probe.sources)
        updated = {probe.site for probe in probes if probe.storage and probe.storage.has_update}
        traced = {id(actual): handle for handle, actual in passed}
        is_needed = False
        for site in dict.fromkeys(probe.site for probe in probes):
            if site not in updated and not site.has_optimizer and (weights := site.weights()):
                handles = {at: traced.get(id(one.handle), one.handle) for at, one in weights.items()}
                self._between_calls.before_call(site, graph, handles)
                is_needed = True
        return is_needed

    def _take_over(self, held: GraphProbes) -> None:
        if held.watch is not self._tracker.streams.watch:
            held.watch, held.routes, held.is_direct = self._tracker.streams.watch, {}, False
            self._routed.add(held)

    def _route(
        self, probes: list[Probe], passed: list[tuple[Any, Any]], device: str, overrules: bool
    ) -> _Route:
        streams, route = self._tracker.streams, _Route()
        others = {id(traced): _variable_of(actual) for traced, actual in passed if actual is not traced}
        sites: dict[Site, Site] = {}
        for probe in probes:
            placement = probe.placement
            if placement.compiled and device and (overrules or not probe.is_pinned):
                placement = replace(placement, device=device)
            variables = [others.get(id(source.storage()), source.reference()) for source in probe.sources]
            if (
                streams.owns(probe.site)
                and not probe.site.is_retired
                and is_same_device(placement.device, probe.placement.device)
                and not any(id(source.storage()) in others for source in probe.sources)
            ):
                route.probes.append(probe)
                continue
            taken = {site for earlier, site in sites.items() if earlier is not probe.site}
            routed = self._probe_like(probe, variables, placement, taken)
            sites[probe.site] = routed.site
            route.probes.append(routed)
            route.swaps.update(zip(map(id, _handles(probe)), _handles(routed), strict=True))
        return route

    def _probe_like(
        self, probe: Probe, variables: list[Any], placement: Placement, taken: Collection[Site]
    ) -> Probe:
        tracker, other = self._tracker, probe.site
        tracker.start()
        site, sources = tracker.streams.counterpart(other, probe.sources, variables, placement, taken)
        pairs = list(zip(probe.sources, sources, strict=True))
        columns = {
            other.columns[old]: site.columns[new]
            for old, new in pairs
            if old in other.columns and new in site.columns
        }
        site.learn_from(other, {old.name: new.name for old, new in pairs}, columns)
        like = Probe(site, sources, placement, is_pinned=probe.is_pinned)
        if probe.storage:
            like.storage = site.stream.storage_like(probe.storage, columns, placement)
        if probe.session_step:
            probe.session_step.before_first_run()
            like.session_step = probe.session_step.for_stream(site.stream, columns)
        tracker.explainer.take_over(probe, like)
        return like


def _handles(probe: Probe) -> list[Any]:
    storage, stash = probe.storage, probe.armed and probe.armed.stash
    if storage is None:
        return []
    variables: list[Any] = [storage.counter, *storage.rings, storage.search and storage.search.state]
    return [
        variable.handle
        for variable in (*variables, *(stash.buffers if stash else ()))
        if variable is not None
    ]


def _passed_variables(
    graph: Any, held: GraphProbes, inputs: Sequence[Any], probes: list[Probe]
) -> list[tuple[Any, Any]]:
    """For each argument that is differentiated by: its handle in the trace, and in this call."""
    arguments = [
        (held.handles.get(id(placeholder), placeholder), outermost(given))
        for placeholder, given in zip(graph.inputs, inputs, strict=False)
        if placeholder.dtype == tf.resource
    ]
    sources = {id(source.storage()) for probe in probes for source in probe.sources} if arguments else ()
    return [(traced, actual) for traced, actual in arguments if id(traced) in sources]


def _xla_device(
    held: GraphProbes, probes: list[Probe], inputs: Sequence[Any], captured: Sequence[Any]
) -> tuple[str, bool]:
    """Where this call's compiled code runs, if that can be told, and whether every call's does."""
    if not any(probe.placement.compiled and (held.is_compiled or not probe.is_pinned) for probe in probes):
        return "", True
    if held.is_compiled:
        ours = {id(handle) for probe in held.probes for handle in _handles(probe)}
        for tensors in (captured, inputs):
            for tensor in tensors:
                if tensor.dtype == tf.resource and id(tensor) not in ours and outermost(tensor).device:
                    return outermost(tensor).device, tensors is captured
    if tf.executing_eagerly():
        return default_device(), False
    with tf.compat.v1.get_default_graph().name_scope(f"{SCOPE}/"):
        return tf.no_op().device, False


def _variable_of(handle: Any) -> Any | None:
    """A handle does not know its variable, but the frames that took the call's arguments do."""
    for frame in locations.frames():
        if locations.ownership(frame.f_code.co_filename) != locations.LIBRARY:
            break
        if "polymorphic_function" in frame.f_code.co_filename:
            given = [frame.f_locals.get("args"), frame.f_locals.get("kwargs")]
            for argument in tf.nest.flatten(given):
                if isinstance(argument, tf_private.ResourceVariable) and argument.handle is handle:
                    return argument
    return None
