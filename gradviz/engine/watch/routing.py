"""Sends each call's measurements to the right stream, without tracing again.

One trace serves every variable of a shape that is passed to it, every device, and every later watch. The
probe's variables are captures of the function, so a call can be given another stream's in their place.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.engine.ops.placement import SCOPE, Placement, default_device, outermost
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import is_same_device
from gradviz.engine.watch.graph_steps import GraphSteps, add_steps
from gradviz.engine.watch.listener import FunctionCall, StepListener
from gradviz.engine.watch.open_steps import OpenSteps
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.streams import Streams
from gradviz.engine.watch.training_step import TrainingStep


@dataclass
class _Route:
    steps: list[TrainingStep] = field(default_factory=list)
    swaps: dict[int, Any] = field(default_factory=dict)  # A handle, by the id of the one that it replaces.
    arguments: list[weakref.ref[Any]] = field(default_factory=list)  # The route ends with any of them.

    @property
    def is_stale(self) -> bool:
        return any(step.site.is_retired for step in self.steps)


class Router:
    def __init__(
        self,
        streams: Streams,
        steps: OpenSteps,
        listeners: Sequence[StepListener],
        on_reuse: Callable[[], None],
    ) -> None:
        self._streams = streams
        self._open_steps = steps
        self._listeners = listeners
        self._on_reuse = on_reuse
        self._routed: weakref.WeakSet[GraphSteps] = weakref.WeakSet()

    def usable(self, held: GraphSteps) -> list[TrainingStep]:
        """This watch's own steps, or else those of one that has ended and no longer needs them."""
        streams = self._streams
        if own := [step for step in held.steps if streams.owns(step.site)]:
            return own
        ended = [step for step in held.steps if step.site.watch.has_ended]
        return [step for step in ended if step.site.watch is ended[0].site.watch]

    def covers_selection(self, held: GraphSteps) -> bool:
        selection, steps = self._streams.watch.selection, self.usable(held)
        return bool(steps) and all(step.site.watch.selection in (None, selection) for step in steps)

    def captures_for(
        self, graph: Any, held: GraphSteps, inputs: Sequence[Any], captured: list[Any]
    ) -> list[Any]:
        """Prepare for a call, and return what it is to be given in place of `captured`."""
        self._take_over(held)
        round_of_looks = self._streams.watch.round_of_looks
        steps, eager = self.usable(held), tf.executing_eagerly()
        passed = _passed_variables(graph, held, inputs, steps)
        device, is_fixed = _xla_device(held, steps, inputs, captured)
        key = (*(id(actual) for _, actual in passed), device)
        if (route := held.routes.get(key)) is None or route.is_stale:
            held.routes = {other: kept for other, kept in list(held.routes.items()) if not kept.is_stale}
            route = held.routes[key] = self._route(steps, passed, device, held.is_compiled)
            route.arguments = [
                weakref.ref(actual, lambda _: held.routes.pop(key, None)) for _, actual in passed
            ]
        for step in route.steps:
            self._open_steps.expect_update(step)
        call = FunctionCall(
            graph, route.steps, inputs, captured, {id(actual): traced for traced, actual in passed}
        )
        wanted = [listener.before_call(call) for listener in self._listeners]
        if eager:
            is_direct = is_fixed and not (passed or route.swaps or any(wanted))
            held.direct_during = round_of_looks if is_direct else None
        else:
            pinned = [replace(step, is_pinned=step.is_pinned or bool(device)) for step in route.steps]
            self._open_steps.finish_around({step.site for step in pinned}, tf.compat.v1.get_default_graph())
            add_steps(tf.compat.v1.get_default_graph(), pinned)
        if not route.swaps:
            return captured
        # What the probe read as the trace ended is a capture, also where the program's is an argument.
        swaps = route.swaps | {id(traced): actual for traced, actual in passed}
        return [swaps.get(id(tensor), tensor) for tensor in captured]

    def session_steps(self, held: GraphSteps) -> list[TrainingStep]:
        """For a TensorFlow 1 graph, which can grow between runs."""
        self._take_over(held)
        streams = self._streams
        own = [step for step in held.steps if streams.owns(step.site)]
        # The trainer tells each of its watches of the step anew.
        earlier = [step for step in held.steps if step.site.watch.has_ended and streams.users_code]
        if len(routed := held.routes.setdefault("session", [])) < len(earlier):
            routed += self._route(earlier[len(routed) :], [], "", False).steps
        return [*routed, *own]

    def close(self) -> None:
        for held in list(self._routed):
            if held.watch is self._streams.watch:
                held.routes.clear()

    def _take_over(self, held: GraphSteps) -> None:
        if held.watch is not self._streams.watch:
            held.watch, held.routes, held.direct_during = self._streams.watch, {}, None
            self._routed.add(held)

    def _route(
        self, steps: list[TrainingStep], passed: list[tuple[Any, Any]], device: str, overrules: bool
    ) -> _Route:
        streams, route = self._streams, _Route()
        others = {id(traced): _variable_of(actual) for traced, actual in passed if actual is not traced}
        sites: dict[Site, Site] = {}
        for step in steps:
            placement = step.placement
            if placement.compiled and device and (overrules or not step.is_pinned):
                placement = replace(placement, device=device)
            variables = [others.get(id(source.storage()), source.reference()) for source in step.sources]
            if (
                streams.owns(step.site)
                and not step.site.is_retired
                and is_same_device(placement.device, step.placement.device)
                and not any(id(source.storage()) in others for source in step.sources)
            ):
                route.steps.append(step)
                continue
            taken = {site for earlier, site in sites.items() if earlier is not step.site}
            routed = self._step_like(step, variables, placement, taken)
            sites[step.site] = routed.site
            route.steps.append(routed)
            for kind, attachment in step.attachments.items():
                for old, new in zip(
                    attachment.buffers, routed.attachments.get(kind, attachment).buffers, strict=True
                ):
                    route.swaps[id(old.handle)] = new.handle
        return route

    def _step_like(
        self, step: TrainingStep, variables: list[Any], placement: Placement, taken: Collection[Site]
    ) -> TrainingStep:
        self._on_reuse()
        other = step.site
        site, sources = self._streams.counterpart(other, step.sources, variables, placement, taken)
        pairs = list(zip(step.sources, sources, strict=True))
        columns = {
            other.columns[old]: site.columns[new]
            for old, new in pairs
            if old in other.columns and new in site.columns
        }
        site.learn_from(other, {old.name: new.name for old, new in pairs}, columns)
        like = TrainingStep(site, sources, placement, is_pinned=step.is_pinned)
        for listener in self._listeners:
            listener.step_reused(step, like, columns)
        return like


def _passed_variables(
    graph: Any, held: GraphSteps, inputs: Sequence[Any], steps: list[TrainingStep]
) -> list[tuple[Any, Any]]:
    """For each argument that is differentiated by: its handle in the trace, and in this call."""
    arguments = [
        (held.handles.get(id(placeholder), placeholder), outermost(given))
        for placeholder, given in zip(graph.inputs, inputs, strict=False)
        if placeholder.dtype == tf.resource
    ]
    sources = {id(source.storage()) for step in steps for source in step.sources} if arguments else ()
    return [(traced, actual) for traced, actual in arguments if id(traced) in sources]


def _xla_device(
    held: GraphSteps, steps: list[TrainingStep], inputs: Sequence[Any], captured: Sequence[Any]
) -> tuple[str, bool]:
    """Where this call's compiled code runs, if that can be told, and whether every call's does."""
    if not any(step.placement.compiled and (held.is_compiled or not step.is_pinned) for step in steps):
        return "", True
    if held.is_compiled:
        attachments = [attachment for step in held.steps for attachment in step.attachments.values()]
        ours = {id(buffer.handle) for attachment in attachments for buffer in attachment.buffers}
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
