"""Breakpoints and looking inside, at the safe points of a user's program."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.inspection import Quantity
from gradviz.core.tuning import Pause
from gradviz.engine.debugging.breaker import Breaker, Hit
from gradviz.engine.debugging.views import Values, Viewer
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import read
from gradviz.engine.recorder.run_control import RunControl, Stopped
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.program import WatchedProgram
from gradviz.messages.replies import (
    Inspected,
    Paused,
)
from gradviz.messages.requests import (
    DebuggerRequest,
    InspectTensor,
)

Captured = tuple[int, Path, Path]  # A step, and the files of its batch and weights.


class ScriptPauser(StepListener):
    """Waits while the run is paused, and ends the program once it is stopped."""

    def __init__(self, control: RunControl) -> None:
        self._control = control

    def before_step(self, session: Any | None) -> None:
        if not self._control.wait():
            raise Stopped


class ScriptDebugger(StepListener):
    def __init__(self, program: WatchedProgram, captured: Callable[[], Captured | None]) -> None:
        self._program, self._recorder, self._control = program, program.recorder, program.recorder.control
        self._captured = captured
        self._breaker = Breaker(program.recorder)
        self._pause = Pause()
        self._session: Any = None
        self._viewer: Viewer | None = None
        self._serving = threading.Lock()  # Several threads may train.

    def before_step(self, session: Any | None) -> None:
        if self._breaker.armed and (hit := self._breaker.take()):
            self._pause = self._record(hit)
            self._control.halt()
        self._session = session
        goes_on = self._control.wait(self._serve, self._rest)
        self._session = self._viewer = None
        self._breaker.arm(self._control.breakpoints)
        if not goes_on:
            raise Stopped

    def close(self, error: BaseException | None) -> None:
        if self._breaker.armed and (hit := self._breaker.take()):
            self._record(hit)
            self._recorder.note(f"The script ended before it could pause for a breakpoint: {hit.text}")

    def _record(self, hit: Hit) -> Pause:
        if hit.stream is None or hit.step is None:
            self._recorder.writer.add_event("break", hit.text)
            return Pause(reason=f"Paused for {hit.text}", variables=hit.variables)
        self._recorder.writer.add_event("break", hit.text, hit.stream.id, hit.step)
        with self._program.log.paused():
            later = hit.stream.steps_begun() - 1 - hit.step
        return Pause(None, hit.text, hit.step, hit.stream.name, hit.variables, steps_later=later)

    def _rest(self) -> None:
        self._recorder.judge_soon()  # No more steps will come to make it due.
        self._recorder.catch_up(commit=True)
        pause, self._pause = self._pause, Pause()
        self._recorder.send(Paused(pause))

    def _serve(self, request: DebuggerRequest) -> bool:
        if isinstance(request, InspectTensor):
            with self._serving:
                viewer = self._viewer = self._viewer or Viewer(self._names, self._read)
                self._recorder.send(Inspected(viewer.answer(request.query)))
        return True

    def _names(self, quantity: Quantity) -> list[str]:
        if quantity == "weights":
            return [name for name, _ in self._program.streams.catalog.living()]
        if quantity != "captured":
            raise InputError("A script's tensors are gone once its step is over.")
        if (captured := self._captured()) is None:
            raise InputError(
                "Nothing is captured. With a folder in 'Capture to', the first NaN or Inf saves its "
                "batch and the weights before it."
            )
        names = []
        for role, path in zip(("batch", "weights"), captured[1:], strict=True):
            with np.load(path) as arrays:
                names += [f"{role}: {name}" for name in arrays]
        return names

    def _read(self, quantity: Quantity, name: str) -> Values:
        if quantity == "captured" and (captured := self._captured()):
            step, batch, weights = captured
            role, _, key = name.partition(": ")
            with np.load(batch if role == "batch" else weights) as arrays:
                return Values(arrays[key], note=f"As captured on step {step:,}, before its update.")
        variable, note = dict(self._program.streams.catalog.living())[name], "As they are now."
        if isinstance(getattr(variable, "handle", None), tf_private.EagerTensor):
            with self._program.log.paused(), tf_private.eager_mode(), tf_private.stop_recording():
                return Values(np.array(read(variable)), note=note)
        if self._session is None or self._session.graph is not variable.graph:
            raise InputError("It belongs to another Session than the one that is paused.")
        return Values(np.array(self._session.run(variable)), note=note)
