"""A second engine, for questions about the open model that need not wait for its training."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from gradviz.control.process import EngineProcess, describe_death
from gradviz.control.retry import RETRY_NOTE, CrashRetry
from gradviz.core.errors import InputError
from gradviz.messages.replies import (
    Ascended,
    Exited,
    Failed,
    FrameComputed,
    PictureSaved,
    Previewed,
    Printed,
    Reply,
)
from gradviz.messages.requests import (
    Ascend,
    ComputeSaliency,
    InputRequest,
    PreviewData,
    SavePicture,
    StopRun,
)
from gradviz.ui.state.runner import Runner
from gradviz.ui.state.workspace import Change

_LAST_ANSWERS: dict[type[InputRequest], type[Reply]] = {
    PreviewData: Previewed,
    ComputeSaliency: FrameComputed,
    Ascend: Ascended,
    SavePicture: PictureSaved,
}


@dataclass(frozen=True)
class Question:
    request: InputRequest
    hear: Callable[[Reply], object]  # Gets every answer, also `Busy` and `Failed`.


class SideEngine:
    """Starts on first need, takes one question at a time, and ends when the model is closed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._engine: EngineProcess | None = None
        self._python = runner.python
        self._crash_retry = CrashRetry()
        self._asked: Question | None = None
        self._waiting: list[Question] = []
        runner.workspace.changed.connect(self._follow_model)

    def is_busy_with(self, *types: type[InputRequest]) -> bool:
        return any(isinstance(job.request, types) for job in (self._asked, *self._waiting) if job)

    def ask(self, hear: Callable[[Reply], object], request: InputRequest) -> None:
        """It takes the place of a question of its type that still waits, and ends an ascent."""
        self._waiting = [job for job in self._waiting if type(job.request) is not type(request)]
        self.stop_ascent()
        self._waiting.append(Question(request, hear))
        self._ask_next()

    def stop_ascent(self) -> None:
        self._waiting = [job for job in self._waiting if not isinstance(job.request, Ascend)]
        if self._engine and self.is_busy_with(Ascend):
            self._engine.send(StopRun())

    def poll(self) -> None:
        while self._engine and (reply := self._engine.receive()):
            if isinstance(reply, Exited):
                self._exited(reply.status)
            elif self._asked and not isinstance(reply, Printed):
                self._answer(reply)

    def close(self) -> None:
        """Forget all questions, and let the engine exit without waiting for that."""
        self._asked, self._waiting, self._crash_retry = None, [], CrashRetry()
        self._dismiss()

    def _dismiss(self) -> None:
        if self._engine:
            # It has no recording to finish, so it gets no time.
            threading.Thread(target=self._engine.close, args=(0,), name="gradviz-engine-close").start()
            self._engine = None

    def _follow_model(self, change: Change) -> None:
        if Change.RUN in change and self._runner.workspace.summary is None:
            self.close()

    def _ask_next(self) -> None:
        if self._asked or not self._waiting:
            return
        self._asked = self._waiting.pop(0)
        if self._python != self._runner.python:
            self._python = self._runner.python
            self._dismiss()
        try:
            self._engine = self._engine or EngineProcess(
                self._python, environment=self._crash_retry.environment
            )
        except InputError as error:
            self._answer(Failed(str(error)))
        else:
            self._engine.send(self._asked.request)

    def _answer(self, reply: Reply) -> None:
        assert self._asked is not None
        asked = self._asked
        if isinstance(reply, (Failed, _LAST_ANSWERS[type(asked.request)])):
            self._asked = None
        asked.hear(reply)
        self._ask_next()

    def _exited(self, status: int) -> None:
        assert self._engine is not None
        death, self._engine = describe_death(status, self._engine.output_tail), None
        if self._asked is None:
            return
        if not self._crash_retry.take(status):
            self._answer(Failed(death, "internal"))
            return
        self._waiting, self._asked = [self._asked, *self._waiting], None
        self._runner.workspace.add_note(RETRY_NOTE)
        self._ask_next()
