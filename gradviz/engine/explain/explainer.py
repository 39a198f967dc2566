"""What the hooks tell of each gradient call, turned into findings that name a cause and a line."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.core.findings import Finding
from gradviz.core.locations import Location, frames
from gradviz.engine.capture.bad_steps import BadSteps
from gradviz.engine.explain import no_gradient, setup_errors
from gradviz.engine.explain.intent import Intent
from gradviz.engine.explain.nan_tracer import NanTracer
from gradviz.engine.explain.non_finite import FlawAt
from gradviz.engine.explain.none_tracer import NoneTracer
from gradviz.engine.explain.state import spoiled_state
from gradviz.engine.explain.switched_off import switched_off
from gradviz.engine.model.catalog import Source, given_op_name
from gradviz.engine.model.keras_model import name_variables
from gradviz.engine.model.namespace import is_keras, scan
from gradviz.engine.model.shown_graph import shown_graph
from gradviz.engine.model.syntax import filter_behind_sources
from gradviz.engine.ops.graph import OpGraph, key_of
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.calls import GradientCall, here
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import TrainingStep

_FIRST_STATE_WAIT, _LONGEST_STATE_WAIT = 10, 120  # Seconds.


class Explainer(StepListener):
    def __init__(self, program: WatchedProgram, bad_steps: BadSteps, flaw_at: FlawAt | None = None) -> None:
        self._recorder, self._streams = program.recorder, program.streams
        self._log, self._origins = program.log, program.origins
        self._nans = NanTracer(program, bad_steps, flaw_at)
        self._nones = NoneTracer(program.log, program.origins, program.streams.sites)
        self._clues = setup_errors.Clues()
        self._setup_errors: dict[str, Finding] = {}
        self._was_paused = False
        self._started = time.monotonic()
        self._next_state_check = self._started + _FIRST_STATE_WAIT

    def install(self, patches: Patches) -> None:
        patches.install(hook_places.GET_COLLECTION, self._get_collection)
        if self._recorder.options.deep and not tf.config.functions_run_eagerly():
            tf.config.run_functions_eagerly(True)
            patches.on_removal(lambda: tf.config.run_functions_eagerly(False))

    def gradients_computed(self, step: TrainingStep, call: GradientCall, gradients: dict[int, Any]) -> None:
        with self._recorder.attempt("A gradient could not be explained"):
            self._follow_paths(call, step.site, step.sources)
        if gradients:
            self._nans.guard(step, call)
            if not step.is_eager:
                self._nones.leave_on(step, call)

    def tape_asked_again(self, first_use: Location | None) -> None:
        self._clues.spent_tape = first_use

    def _follow_paths(self, call: GradientCall, site: Site, sources: list[Source]) -> None:
        untraced = self._nones.untraced(call, site, sources)
        is_first = site.calls == 1 and not site.stream.asks_for_room
        if is_first:
            self._log.trace_outside_tapes(3)
            site.point_to_layers({source.name: self._origins.of_variable(source.name) for source in sources})
        if not (untraced or is_first):
            return
        eager = tf.executing_eagerly()
        trace = (
            OpGraph.of_log(self._log.thread.entries)
            if eager
            else OpGraph.of_graph(tf.compat.v1.get_default_graph())
        )
        if is_first:
            keys = [*map(key_of, call.sources)], [*map(key_of, call.targets)]
            site.keep_forward_order(dict(zip(sources, trace.first_uses(*keys), strict=True)))
            if off := [
                site.columns[sources[at]] for at in switched_off(trace, *keys) if sources[at] in site.columns
            ]:
                site.stream.info |= {"switched_off": off}
        if site.graph is None:
            variables = {
                key_of(given): source.variable for given, source in zip(call.sources, sources, strict=True)
            }
            graph, nodes = shown_graph(trace, variables, [key_of(target) for target in call.targets])
            site.op_nodes = {
                (op.type, op.place.location) if eager else op.name: node
                for op, node in reversed(nodes.items())
            }
            self._streams.set_graph(site, graph)
        if untraced:
            self._nones.trace(call, site, sources, untraced, trace)

    def step_reused(self, step: TrainingStep, like: TrainingStep, columns: Mapping[int, int]) -> None:
        """What was learned from a trace holds for another site that runs it."""
        with tf_private.eager_mode():
            self._nones.take_over(step, like)
        self._nans.guard_like(step, like)
        if like.site.graph is None and step.site.graph is not None:
            names = {old.name: new.name for old, new in zip(step.sources, like.sources, strict=True)}
            nodes = (
                replace(node, variables=tuple(names.get(name, name) for name in node.variables))
                for node in step.site.graph.nodes
            )
            like.site.op_nodes = step.site.op_nodes
            self._streams.set_graph(like.site, replace(step.site.graph, nodes=tuple(nodes)))

    def site_retired(self, site: Site) -> None:
        self._nones.forget(site)
        self._nans.forget(site)

    def asked_for_nothing(self, call: GradientCall) -> None:
        if f"empty:{call.location}" in self._setup_errors:
            return
        holders: list[Any] = [frame.f_locals.get("self") for frame in call.frames[:1]] + scan(
            call.frames
        ).layers
        layers = [layer for layer in holders if is_keras(layer)]
        layers += [inner for layer in layers for inner in getattr(layer, "layers", ())]
        layers = sorted((layer for layer in layers if layer.weights), key=lambda layer: -len(layer.weights))
        frozen = next((layer for layer in layers if not layer.trainable_weights), None)
        if frozen is None or (call.location and filter_behind_sources(call.location)):
            names = [variable.name for layer in layers[:1] for variable, _ in name_variables(layer)]
            finding = setup_errors.no_sources(call.location, names)
        else:
            finding = _nothing_trainable(frozen, call.location)
        self._add_setup_error(f"empty:{call.location}", finding)

    def training_starts(self, model: Any) -> None:
        try:
            is_frozen = model.train_function is None and model.weights and not model.trainable_weights
        except ValueError:  # `tf_keras` has no weights to list for a model that is not built yet.
            return
        if is_frozen:
            location = here()
            self._add_setup_error(f"empty:{location}", _nothing_trainable(model, location))

    def handed_to_optimizer(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        tensors = [
            source
            for _, source in pairs
            if isinstance(source, tf.Tensor) and tf_private.plain_variable(source) is None
        ]
        paths = scan(list(frames())).paths if tensors else {}
        self._clues.not_variables = [
            given_op_name(tensor) or paths.get(id(tensor), "a tensor") for tensor in tensors
        ]

    def drain(self, final: bool) -> None:
        self._nans.drain(final)
        missing = list(self._nones.missing.values())
        if any(error.cause == "none_gradient_clipped" for error in self._setup_errors.values()):
            missing = []  # That finding gives their reason.
        elif "died" in self._setup_errors:  # The graph was never finished, so it may yet have used them.
            missing = [
                absent
                for absent in missing
                if absent.reason.cause != "unused" or absent.site.stream.id is not None
            ]
        sites = list(self._streams.sites)
        self._was_paused |= self._recorder.control.paused
        stops = bool(self._recorder.options.stop_on)
        intent = Intent(sites, self._nones.ever_had_one, final, stops, self._was_paused)
        found = no_gradient.findings(missing, sites, intent.severity)
        # The copy that cuts the path is itself a variable that nothing trains.
        copies = {key: ["left_out"] for key, reason in found.items() if reason.cause == "variable_rebound"}
        self._recorder.findings.replace("none", found, copies)
        self._note_unknown_optimizers(sites)
        now = time.monotonic()
        if final or now >= self._next_state_check:  # This reads every slot, so do it ever more seldom.
            self._next_state_check = now + min(now - self._started, _LONGEST_STATE_WAIT)
            is_told = self._nans.saw_one or any(site.stream.non_finite.is_at_the_end for site in sites)
            with tf_private.eager_mode():
                self._recorder.findings.replace(
                    "state", {} if is_told else spoiled_state(sites, self._streams.catalog)
                )

    def close(self, error: BaseException | None) -> None:
        sites = self._streams.sites
        if (
            error is None
            and any(site.columns for site in sites)
            and not any(site.stream.steps_begun() for site in sites)
        ):
            self._recorder.note(
                "Nothing was recorded: the program defined gradients, but never ran them. In a Session, run "
                "the training op as well as the loss."
            )
        if not isinstance(error, Exception):
            return
        script = getattr(self._recorder.options, "script", None)
        finding = setup_errors.explain(error, self._clues, list(self._nones.missing.values()), script)
        # An empty list that the hooks met is explained already, and with more to go on.
        if finding and not (finding.cause == "empty_var_list" and self._setup_errors):
            self._add_setup_error("died", finding)

    def _note_unknown_optimizers(self, sites: list[Site]) -> None:
        for site in sites:
            is_trained = site.unknown_optimizer and site.stream.has_moved and not site.has_optimizer
            if is_trained and not any(
                other.has_optimizer and other.members & site.members for other in sites
            ):
                self._recorder.note(
                    f"{site.unknown_optimizer} is not an optimizer that gradviz recognises. Gradients "
                    "and the weights' changes are recorded, but not its learning rate or what it applies."
                )

    def _add_setup_error(self, key: str, finding: Finding) -> None:
        self._setup_errors[key] = finding
        self._recorder.findings.replace("setup", self._setup_errors)

    def _get_collection(
        self, original: Any, graph: Any, /, name: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        found = original(graph, name, scope, *args, **kwargs)
        if scope and not found and name in ("variables", "trainable_variables"):
            with self._recorder.attempt("An empty scope could not be explained"):
                self._clues.empty_scope = (
                    scope,
                    [tensor.name.removesuffix(":0") for tensor in original(graph, name)],
                    here(),
                )
        return found


def _nothing_trainable(model: Any, location: Location | None) -> Finding:
    return setup_errors.nothing_trainable(
        model.name, [variable.name for variable, _ in name_variables(model)], location
    )
