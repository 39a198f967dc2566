"""Captures eager steps. Any op may be a step's update, so it is whole only when the next tape starts."""

from __future__ import annotations

import gc
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.captured_step import BadStep, CapturedStep, KeptBatch
from gradviz.engine.capture.cut import StepCut, holds_an_array
from gradviz.engine.capture.definition import is_a_stand_in
from gradviz.engine.capture.eager_graph import TOO_LARGE, EagerGraph
from gradviz.engine.capture.eager_window import MOST_OPS, EagerWindow
from gradviz.engine.capture.export import Exporter, extra_results
from gradviz.engine.capture.marks import Marks
from gradviz.engine.capture.recipients import Recipient, Recipients
from gradviz.engine.capture.state import StateVariable, state_of
from gradviz.engine.capture.step_maker import StepMaker, as_arrays, with_gap_told
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.ops.eager_ops import identity, outline
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site

_MOST_LAYOUTS = 4  # Of one stream.


@dataclass
class _SeenStep:
    tensors: StepTensors
    number: int
    recipients: list[Recipient]
    is_suspect: bool = False  # It is wanted only if its NaN proves to be a fault.
    on_whole: Callable[[CapturedStep], None] | None = None  # Set once it has.
    make_late: Callable[[], None] | None = None


@dataclass(frozen=True)
class _Layout:
    """How to make a step of any window that ran the same ops."""

    maker: StepMaker
    inputs: list[int]  # Places among what the window was given.
    handles: list[int]  # Numbers.


@dataclass
class _Open:
    window: EagerWindow
    steps: list[_SeenStep] = field(default_factory=list)
    has_inner_gradient: bool = False
    seconds: float = 0


class _OnThread(threading.local):
    open: _Open | None = None


class EagerSteps:
    def __init__(self, program: WatchedProgram, recipients: Recipients) -> None:
        self._program = program
        self._recipients = recipients
        self._thread = _OnThread()
        self._deciding = threading.Lock()
        self._layouts = weakref.WeakKeyDictionary[Site, dict[int, _Layout]]()
        self._variables: list[weakref.ref[Any]] | None = None

    def install(self, patches: Patches) -> None:
        patches.install(hook_places.TAPE_START, self._tape_starts)

    @property
    def marks(self) -> Marks | None:
        return self._thread.open.window.marks if self._thread.open else None

    def saw(self, tensors: StepTensors) -> None:
        site, opened, number = tensors.site, self._thread.open, tensors.site.stream.steps_begun()
        if not tensors.gradients:
            if opened:
                opened.has_inner_gradient = True
        elif tensors.replicas > 1:
            self._recipients.give_up(site, "its ops run eagerly on other threads")
        elif opened is None or not opened.window.has_state:
            if number and self._program.log.thread.open_tapes == 0 and self._recipients.due(site, number - 1):
                self._recipients.give_up(site, "its ops run under a tape that stays open")
            if opened and all(seen.tensors.site is not site for seen in opened.steps):
                opened.steps.append(_SeenStep(tensors, number, []))
        elif all(seen.tensors.site is not site for seen in opened.steps):
            opened.steps.append(_SeenStep(tensors, number, self._recipients.accepting(site, number)))

    def bad_step(self, site: Site, number: int, results: Sequence[Tensor]) -> Callable[[], BadStep]:
        """The log does not last, so what it has is taken at once. Return what makes a step of that."""
        entries = self._program.log.thread.entries
        logged = {identity(output) for entry in entries for output in entry.outputs}
        if logged.isdisjoint(map(identity, results)) or len(entries) == entries.maxlen:
            raise KnownLimit("its ops ran on other threads, or were too many to keep")
        window, numbers = EagerWindow.of_log(entries, ()), [*map(outline, results)]

        def make() -> BadStep:
            written = EagerGraph(window)
            wanted = [written.counterpart(number) for number in numbers]
            cut = StepCut.of([tensor for tensor in wanted if tensor is not None], (), in_session=True)
            written.check(cut, is_to_repeat=False)
            known = {
                identity(own): (weakref.ref(own), source)
                for source, own in self._program.streams.catalog.living_sources()
            }
            used = [handle for handle in cut.handles if not is_a_stand_in(handle)]
            handles = [written.numbers[handle.name] for handle in used]
            state = [
                StateVariable(handle, *known.get(at, ())) for handle, at in zip(used, handles, strict=True)
            ]
            exporter = Exporter(site, written.graph, cut, self._program.origins)
            batch = [window.given[written.numbers[tensor.name]] for tensor in cut.inputs]
            step = StepMaker(exporter.ops(state), cut, state).step(
                site, number, _values(window, handles), batch
            )
            return BadStep(step, tuple(map(exporter.name_of, wanted)))

        return make

    def suspect(self, tensors: StepTensors, number: int) -> Callable[[Callable[[CapturedStep], None]], None]:
        """Go on writing down a step that is not finite. Return what asks for it, with its update."""
        opened = self._thread.open
        if opened is None or not opened.window.has_state or opened.window.is_full:
            window = EagerWindow.of_log(self._program.log.thread.entries, self._all_variables(anew=True))
            opened = self._thread.open = _Open(window)
            tf_private.set_op_callback(self._on_op, True)
        seen = next((seen for seen in opened.steps if seen.tensors is tensors), None)
        if seen is None:
            opened.steps.append(seen := _SeenStep(tensors, number, []))
        seen.is_suspect = True

        def ask(on_whole: Callable[[CapturedStep], None]) -> None:
            with self._deciding:
                seen.on_whole, late = on_whole, seen.make_late
            if late:
                late()

        return ask

    def close(self) -> None:
        opened, self._thread.open = self._thread.open, None
        if opened is None:
            return
        tf_private.set_op_callback(self._on_op, False)
        self._recipients.budget.spend(opened.seconds)
        as_graph = cache(lambda: EagerGraph(opened.window))
        for seen in opened.steps:

            def make_bad(seen: _SeenStep = seen) -> None:
                site, recipients = seen.tensors.site, self._recipients
                with (
                    recipients.capturing(site, seen.number, recipients.of_bad_steps),
                    tf_private.eager_mode(),
                ):
                    assert seen.on_whole is not None
                    seen.on_whole(with_gap_told(site, self._step(opened.window, as_graph, seen)))

            with self._recipients.budget.spending():
                self._hand_out(opened.window, as_graph, seen)
            with self._deciding:
                is_asked_for = seen.on_whole is not None
                seen.make_late = make_bad if seen.is_suspect and not is_asked_for else None
            if is_asked_for:
                make_bad()

    def _hand_out(self, window: EagerWindow, as_graph: Callable[[], EagerGraph], seen: _SeenStep) -> None:
        site, recipients = seen.tensors.site, self._recipients
        if not (seen.recipients or recipients.missing(site)):
            return
        batch = KeptBatch("", [])
        with recipients.capturing(site, seen.number, seen.recipients), tf_private.eager_mode():
            try:
                layout, given = self._layout(window, as_graph, seen.tensors), list(window.given.values())
                batch = KeptBatch(
                    layout.maker.graph.signature, as_arrays([given[at] for at in layout.inputs])
                )
            finally:
                recipients.follow(site, [batch])
            for recipient in seen.recipients:
                recipient.receive(site, self._step(window, as_graph, seen))

    def _step(self, window: EagerWindow, as_graph: Callable[[], EagerGraph], seen: _SeenStep) -> CapturedStep:
        layout, given = self._layout(window, as_graph, seen.tensors), list(window.given.values())
        if any(number not in window.state for number in layout.handles):
            self._variables = None
        batch = [given[at] for at in layout.inputs]
        return layout.maker.step(seen.tensors.site, seen.number, _values(window, layout.handles), batch)

    def _layout(self, window: EagerWindow, as_graph: Callable[[], EagerGraph], eager: StepTensors) -> _Layout:
        layouts = self._layouts.setdefault(eager.site, {})
        if window.layout in layouts:
            return layouts[window.layout]
        made = {identity(output) for entry in window.entries for output in entry.outputs}
        if not made.issuperset(map(identity, eager.gradient_values)) and window.is_full:
            raise KnownLimit("its ops are too many or too large to write down")
        written = as_graph()
        tensors = eager.moved_to(written.graph, written.counterpart, written.positions)
        if any(
            (tensors.gradients[column] is None) != (gradient is None)
            for column, gradient in eager.gradients.items()
        ):
            raise KnownLimit("its ops began under an earlier tape")
        # Gradients that are summed in plain tensors reach the update only on a later step.
        sums = [
            op.outputs[0]
            for value in tensors.gradient_values
            for op in value.consumers()
            if op.type == "AddV2"
        ]
        cut = StepCut.of(
            [*tensors.results, *sums], written.graph.get_operations(), extra_results(written.graph)
        )
        written.check(cut, is_to_repeat=True)
        state = state_of(
            tensors,
            cut,
            lambda handle: None if is_a_stand_in(handle) else window.given[written.numbers[handle.name]],
            self._program.streams.catalog,
            self._all_variables(),
        )
        state = [
            replace(
                variable,
                is_new=variable.handle is not None and written.numbers[variable.handle.name] in window.made,
            )
            for variable in state
        ]
        graph = Exporter(tensors.site, written.graph, cut, self._program.origins).whole(tensors, state)
        places = {number: at for at, number in enumerate(window.given)}
        if len(layouts) >= _MOST_LAYOUTS:
            del layouts[next(iter(layouts))]
        layout = layouts[window.layout] = _Layout(
            StepMaker(graph, cut, state),
            [places[written.numbers[tensor.name]] for tensor in cut.inputs],
            [
                identity(variable.own()) if variable.handle is None else written.numbers[variable.handle.name]
                for variable in state
            ],
        )
        return layout

    def _tape_starts(self, original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_outermost = tf.executing_eagerly() and not self._program.log.thread.open_tapes
        # A tape that was stopped for a while, or one after a gradient by tensors, is a part of the same step.
        if is_outermost and not tf_private.replica_number() and not self._goes_on(tape):
            with self._program.recorder.attempt("An eager step is not captured"):
                self.close()
                self._begin()
        return original(tape, *args, **kwargs)

    def _goes_on(self, tape: Any) -> bool:
        opened = self._thread.open
        if opened is None or opened.steps or opened.window.is_full:
            return False
        return opened.has_inner_gradient or bool(self._program.log.history(tape).spans)

    def _begin(self) -> None:
        recipients = self._recipients
        with self._program.unchecked():
            sites = [
                site
                for site in list(self._program.streams.sites)
                if site.last_call and not site.last_call.graph
            ]
            sites = [site for site in sites if len(site.tensors) < len(site.members) and not site.is_gone]
            due = [
                recipient for site in sites for recipient in recipients.due(site, site.stream.steps_begun())
            ]
            due += [] if sites else recipients.due(None, 0)
            takers = due or [recipient for recipient in recipients.all if any(map(recipient.missing, sites))]
            if takers:
                with recipients.budget.spending():
                    most_ops = min(MOST_OPS, max(taker.most_eager_ops for taker in takers))
                    room = max(taker.most_elements for taker in takers)
                    self._thread.open = _Open(
                        EagerWindow(
                            self._all_variables(any(recipient.must_not_miss for recipient in due))
                            if due
                            else None,
                            most_ops,
                            room,
                        )
                    )
        if takers:
            tf_private.set_op_callback(self._on_op, True)

    def _all_variables(self, anew: bool = False) -> list[Any]:
        """Nothing tells beforehand which a step will use. They are looked for again when one was missing."""
        if anew or self._variables is None:
            found = (
                thing
                for thing in gc.get_objects()
                if type(thing) is tf_private.ResourceVariable or _is_lifted(thing)
            )
            self._variables = [weakref.ref(variable) for variable in found if _is_readable(variable)]
        return [variable for reference in self._variables if (variable := reference()) is not None]

    def _on_op(
        self, op_type: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> Any:
        opened = self._thread.open
        if graph is not None and outputs is not None:
            return list(outputs)
        if opened is not None and not opened.window.is_full:
            started = time.perf_counter()
            for entry in self._program.log.describe(op_type, inputs, attrs, outputs or (), sys._getframe(1)):
                opened.window.add(entry)
            opened.seconds += time.perf_counter() - started
        return outputs


def _values(window: EagerWindow, handles: list[int]) -> list[Tensor]:
    if any(number not in window.state for number in handles):
        raise KnownLimit(TOO_LARGE if window.has_state else "a variable's value before it was not kept")
    return [window.state[number] for number in handles]


def _is_lifted(value: Any) -> bool:
    """Made in a tf.function."""
    return type(value).__name__ == "UnliftedInitializerVariable"


def _is_readable(variable: Any) -> bool:
    handle = getattr(variable, "handle", None)
    is_eager = isinstance(handle, tf_private.EagerTensor)
    return is_eager and holds_an_array(handle) and not tf_private.is_ours(handle)
