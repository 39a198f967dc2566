"""A second engine, for questions about the open model that need not wait for its training."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from gradviz.control.process import EngineProcess, describe_death
from gradviz.control.retry import RETRY_NOTE, retry_environment
from gradviz.core.channel import Message
from gradviz.core.errors import InputError
from gradviz.ui.state.runner import Runner
from gradviz.ui.state.workspace import Change

_LAST_ANSWERS = {
    "preview": "previewed",
    "saliency": "input_gradient",
    "ascend": "ascended",
    "save_picture": "picture_saved",
}


@dataclass(frozen=True)
class Question:
    request: Message
    hear: Callable[[Message], object]  # Gets every answer, also `progress` and `error`.


class SideEngine:
    """Starts on first need, takes one question at a time, and ends when the model is closed."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._engine: EngineProcess | None = None
        self._python = runner.python
        self._environment: dict[str, str] = {}
        self._asked: Question | None = None
        self._waiting: list[Question] = []
        runner.workspace.changed.connect(self._follow_model)

    def is_busy_with(self, *types: str) -> bool:
        return any(one.request["type"] in types for one in (self._asked, *self._waiting) if one)

    def ask(self, hear: Callable[[Message], object], type: str, **fields: object) -> None:
        """It takes the place of a question of its type that still waits, and ends an ascent."""
        self._waiting = [one for one in self._waiting if one.request["type"] != type]
        self.stop_ascent()
        self._waiting.append(Question({"type": type, **fields}, hear))
        self._ask_next()

    def stop_ascent(self) -> None:
        self._waiting = [one for one in self._waiting if one.request["type"] != "ascend"]
        if self._engine and self.is_busy_with("ascend"):
            self._engine.send("stop")

    def poll(self) -> None:
        while self._engine and (message := self._engine.receive()):
            if message["type"] == "exited":
                self._exited(message["status"])
            elif self._asked and message["type"] != "output":
                self._answer(message)

    def close(self) -> None:
        """Forget all questions, and let the engine exit without waiting for that."""
        self._asked, self._waiting, self._environment = None, [], {}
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
            self._engine = self._engine or EngineProcess(self._python, environment=self._environment)
        except InputError as error:
            self._answer({"type": "error", "message": str(error)})
        else:
            self._engine.send(**self._asked.request)

    def _answer(self, message: Message) -> None:
        assert self._asked is not None
        asked = self._asked
        if message["type"] in ("error", _LAST_ANSWERS[asked.request["type"]]):
            self._asked = None
        asked.hear(message)
        self._ask_next()

    def _exited(self, status: int) -> None:
        assert self._engine is not None
        death, self._engine = describe_death(status, self._engine.output_tail), None
        if self._asked is None:
            return
        if (environment := retry_environment(status, self._environment)) is None:
            self._answer({"type": "error", "message": death})
            return
        self._environment, self._waiting, self._asked = environment, [self._asked, *self._waiting], None
        self._runner.workspace.add_note(RETRY_NOTE)
        self._ask_next()
