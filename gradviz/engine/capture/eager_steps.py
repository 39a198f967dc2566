"""Captures eager steps. Any op may be a step's update, so it is whole only when the next tape starts."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.batch_queue import KeptBatch
from gradviz.engine.capture.cut import StepCut
from gradviz.engine.capture.eager_window import EagerWindow, WrittenGraph
from gradviz.engine.capture.keeper import StepKeeper
from gradviz.engine.capture.step_tensors import StepTensors
from gradviz.engine.capture.wishes import Wishes
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.program import WatchedProgram


@dataclass
class _SeenStep:
    tensors: StepTensors
    number: int
    is_saved: bool
    is_suspect: bool = False  # It is saved only if its NaN proves to be a fault.
    save_late: Callable[[], None] | None = None


class _OnThread(threading.local):
    window: EagerWindow | None = None

    def __init__(self) -> None:
        self.steps: list[_SeenStep] = []


class EagerSteps:
    def __init__(self, program: WatchedProgram, keeper: StepKeeper, wishes: Wishes) -> None:
        self._program = program
        self._keeper = keeper
        self._wishes = wishes
        self._thread = _OnThread()
        self._deciding = threading.Lock()

    def install(self, patches: Patches) -> None:
        patches.install(hook_places.TAPE_START, self._tape_starts)

    def saw(self, tensors: StepTensors, is_replicated: bool) -> None:
        site, thread = tensors.site, self._thread
        if is_replicated or (
            thread.window is None and site.stream.steps_begun() in self._wishes.open_for(site)
        ):
            self._wishes.give_up(
                site, "its ops run eagerly on other threads, or under a tape that stays open"
            )
        elif thread.window is not None and all(seen.tensors.site is not site for seen in thread.steps):
            number = site.stream.steps_begun()
            thread.steps.append(_SeenStep(tensors, number, self._wishes.take(site, number)))

    def suspect(self, tensors: StepTensors, number: int) -> Callable[[], None]:
        """Go on writing down a step that is not finite. Return what saves it."""
        thread = self._thread
        if thread.window is None or not thread.window.has_state:
            taped = [entry for entry in self._program.log.thread.entries if entry.is_taped]
            thread.window, thread.steps = EagerWindow(with_state=True, earlier=taped), []
            tf_private.set_op_callback(self._on_op, True)
        seen = next((seen for seen in thread.steps if seen.tensors is tensors), None)
        if seen is None:
            thread.steps.append(seen := _SeenStep(tensors, number, is_saved=False))
        seen.is_suspect = True

        def save() -> None:
            with self._deciding:
                seen.is_saved, late = True, seen.save_late
            if late:
                late()

        return save

    def close(self) -> None:
        thread = self._thread
        window, steps, thread.window, thread.steps = thread.window, thread.steps, None, []
        tf_private.set_op_callback(self._on_op, False)
        if window is None:
            return
        as_graph = cache(window.as_graph)

        def keep(seen: _SeenStep) -> None:
            with self._wishes.capturing(seen.tensors.site, seen.number), tf_private.eager_mode():
                self._keep(window, as_graph(), seen.tensors, seen.number, seen.is_saved)

        for seen in steps:
            with self._deciding:
                is_due = seen.is_saved or (not seen.is_suspect and self._keeper.missing(seen.tensors.site))
                seen.save_late = partial(keep, seen) if seen.is_suspect and not is_due else None
            if is_due:
                keep(seen)

    def _tape_starts(self, original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A tape that starts before any gradient is one of several that make a step.
        is_new_step = tf.executing_eagerly() and not self._program.log.thread.open_tapes
        if is_new_step and not tf_private.replica_number():
            with self._program.recorder.attempt("An eager step is not captured"):
                self._begin()
        return original(tape, *args, **kwargs)

    def _begin(self) -> None:
        if self._thread.window is not None:
            self.close()
        with self._program.unchecked():
            sites = [
                site
                for site in list(self._program.streams.sites)
                if site.last_call and not site.last_call.graph
            ]
            is_due = 0 in self._wishes.open_for(None) and not any(site.weights() for site in sites)
            for site in sites:
                is_due |= any(
                    step <= site.stream.steps_begun() for step in self._wishes.open_for(site)[:1]
                ) and bool(site.weights())
            if is_due or any(map(self._keeper.missing, sites)):
                self._thread.window = EagerWindow(with_state=is_due)
        if self._thread.window is not None:
            tf_private.set_op_callback(self._on_op, True)

    def _on_op(
        self, op_type: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None
    ) -> Any:
        window = self._thread.window
        if graph is not None and outputs is not None:
            return list(outputs)
        if window is not None and not window.is_full:
            for entry in self._program.log.describe(op_type, inputs, attrs, outputs or (), sys._getframe(1)):
                window.add(entry)
        return outputs

    def _keep(
        self, window: EagerWindow, written: WrittenGraph, eager: StepTensors, number: int, is_saved: bool
    ) -> None:
        tensors = eager.moved_to(written.graph, written.counterpart)
        if any(
            (tensors.gradients[column] is None) != (one is None) for column, one in eager.gradients.items()
        ):
            raise KnownLimit(
                "its ops are too many or too large to write down, or began under an earlier tape"
            )
        cut = StepCut.of(tensors.results, written.graph.get_operations())
        batch = [written.values[tensor.name] for tensor in cut.inputs]
        for limit in (value for value in batch if isinstance(value, KnownLimit)):
            if is_saved:
                raise limit
            return
        self._keeper.follow(tensors.site, [KeptBatch(cut.signature, [np.asarray(one) for one in batch])])
        if is_saved:
            state = self._keeper.state_of(tensors, cut, lambda handle: written.handles[handle.name])
            values = [
                window.value_before(variable.handle) if handle is None else written.values[handle.name]
                for handle, variable, _ in state
            ]
            if any(value is None for value in values):
                raise KnownLimit("a variable's value before it was not kept")
            self._keeper.save(
                tensors,
                cut,
                number,
                state,
                values,
                batch,
                (),
                tensors.site.stream.steps_begun() == number + 1,
            )
