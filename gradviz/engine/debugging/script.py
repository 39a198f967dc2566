"""Breakpoints and looking inside, at the safe points of a user's program."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.inspection import Answer, Quantity, Query
from gradviz.core.tuning import Pause
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.capturer import Capturer
from gradviz.engine.capture.interpreter import on_the_host
from gradviz.engine.debugging.breaker import Breaker, Hit
from gradviz.engine.debugging.script_steps import ScriptSteps
from gradviz.engine.debugging.step_insides import StepInsides
from gradviz.engine.debugging.views import Values, Viewer
from gradviz.engine.examine.examiner import Examiner, try_on_request
from gradviz.engine.private import tf_private
from gradviz.engine.recorder.buffers import read
from gradviz.engine.recorder.run_control import RunControl, Stopped
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.program import WatchedProgram
from gradviz.messages.replies import (
    Inspected,
    Paused,
    RequestRefused,
    StepSaved,
)
from gradviz.messages.requests import (
    DebuggerRequest,
    InspectTensor,
    RunTrials,
    SaveStep,
)

_MOST_OVERRUNS = 3  # An eager step is whole only when the next has begun.


class ScriptPauser(StepListener):
    """Waits while the run is paused, and ends the program once it is stopped."""

    def __init__(self, control: RunControl) -> None:
        self._control = control

    def before_step(self, session: Any | None) -> None:
        if not self._control.wait():
            raise Stopped


class ScriptDebugger(StepListener):
    def __init__(self, program: WatchedProgram, capturer: Capturer, examiner: Examiner | None) -> None:
        self._program, self._recorder, self._control = program, program.recorder, program.recorder.control
        self._capturer, self._examiner = capturer, examiner
        self._steps = ScriptSteps(program.recorder)
        capturer.recipients.all.append(self._steps)
        self._breaker = Breaker(program.recorder)
        self._pause = Pause()
        self._shown: CapturedStep | None = None
        self._session: Any = None
        self._viewer: Viewer | None = None
        self._serving = threading.Lock()  # Several threads may train.
        self._is_running = False  # Freely, and not step by step.
        self._overruns = self._received = 0
        self._recorder.before_the_end(self._keep_a_failed_start)

    def before_step(self, session: Any | None) -> None:
        control = self._control
        if self._breaker.armed and (hit := self._breaker.take()):
            self._pause, self._is_running = self._record(hit), False
            control.halt()
        if control.paused or control.breakpoints:
            with self._program.attempt("A step could not be captured"):
                self._capturer.hand_out()
            self._capturer.look_again()
        if self._takes_one_more():
            return
        self._session = session
        goes_on = control.wait(self._serve, self._rest)
        if self._shown and not control.paused:
            self._steps.forget()
        self._session = self._viewer = self._shown = None
        self._is_running, self._overruns, self._received = not control.paused, 0, self._steps.received
        if control.breakpoints is not self._breaker.armed:
            self._capturer.look_again()
        self._breaker.arm(control.breakpoints)
        if not goes_on:
            raise Stopped

    def close(self, error: BaseException | None) -> None:
        if self._breaker.armed and (hit := self._breaker.take()):
            self._record(hit)
            self._recorder.note(f"The script ended before it could pause for a breakpoint: {hit.text}")

    def _takes_one_more(self) -> bool:
        """A pause lets the script go on until a step is captured, so that there is one to look inside."""
        is_new_pause = self._control.paused and self._is_running and not self._control.stopped
        self._overruns += is_new_pause
        return (
            is_new_pause
            and self._steps.received == self._received
            and self._overruns <= _MOST_OVERRUNS
            and not self._steps.bad
        )

    def _keep_a_failed_start(self, reason: str, secure: Callable[[], None]) -> None:
        """The trainer can then try changes on it."""
        if self._examiner and not self._steps.bad and (start := self._examiner.first_step()):
            self._steps.keep_for_the_window(start, is_bad=False)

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
        self._shown = self._steps.choose(pause.stream, pause.hit_step)
        self._recorder.send(Paused(replace(pause, step=self._shown.number if self._shown else None)))
        if self._examiner and not pause.reason:
            self._examiner.at_rest()

    def _serve(self, request: DebuggerRequest) -> bool:
        with self._serving:
            try:
                match request:
                    case InspectTensor(query):
                        self._recorder.send(Inspected(self._answer(query)))
                    case SaveStep(path):
                        self._steps.save(self._whole_step(), Path(path))
                        self._recorder.send(StepSaved(path))
                    case RunTrials(kind, stream):
                        try_on_request(self._examiner, kind, stream)
            except InputError as error:
                self._recorder.send(RequestRefused(request, str(error)))
        return True

    def _whole_step(self) -> CapturedStep:
        if self._shown is None or self._why_not_whole:
            raise InputError(f"No step is captured: {self._why_not_whole or self._why_none}.")
        return self._shown

    @property
    def _why_none(self) -> str:
        return self._steps.why_not or "Step (F10) runs one, and keeps it to look inside"

    @property
    def _why_not_whole(self) -> str:
        is_partial = self._shown is not None and not self._shown.graph.gradients
        return (self._steps.why_not or "its update has yet to run") if is_partial else ""

    def _answer(self, query: Query) -> Answer:
        if self._shown is None:
            return (self._viewer or Viewer(self._names, self._read)).answer(query)
        if self._viewer is None:
            insides = StepInsides(self._shown, self._why_not_whole)
            self._viewer = Viewer(insides.names, insides.read)
        with self._program.looking_away(), on_the_host():
            return self._viewer.answer(query)

    def _names(self, quantity: Quantity) -> list[str]:
        """Without a step, there are only the weights."""
        if quantity != "weights":
            raise InputError(f"No step is captured: {self._why_none}.")
        return [name for name, _ in self._program.streams.catalog.living()]

    def _read(self, quantity: Quantity, name: str) -> Values:
        variable, note = dict(self._program.streams.catalog.living())[name], "As they are now."
        if isinstance(getattr(variable, "handle", None), tf_private.EagerTensor):
            with self._program.log.paused(), tf_private.eager_mode(), tf_private.stop_recording():
                return Values(np.array(read(variable)), note=note)
        if self._session is None or self._session.graph is not variable.graph:
            raise InputError("It belongs to another Session than the one that is paused.")
        return Values(np.array(self._session.run(variable)), note=note)
