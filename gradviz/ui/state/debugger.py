"""The window's side of debugging: the breakpoints, where the run rests, and what it offers there."""

from __future__ import annotations

from collections.abc import Callable

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.inspection import Answer, Query
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import ClipKind
from gradviz.core.tuning import History, Pause, Tuning
from gradviz.messages.replies import (
    DebuggerReply,
    HistoryChanged,
    Inspected,
    Paused,
    RequestRefused,
    Tuned,
    UnsavedChanged,
)
from gradviz.messages.requests import (
    ChangeSettings,
    InspectTensor,
    Request,
    SetBreakpoints,
)
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change, Workspace


class Debugger:
    def __init__(self, workspace: Workspace, send: Callable[[Request], None]) -> None:
        """`send` does nothing where there is no engine."""
        self.answered: Signal[tuple[Query, Answer]] = Signal()
        self.broke: Signal[Pause] = Signal()
        self.changed_to: Signal[dict[str, object]] = Signal()  # Settings, once the engine has taken them.
        self.breakpoints: dict[Breakpoint, bool] = {}  # Each with whether it is armed.
        self.trial: tuple[ClipKind, float] | None = None  # A clipping that is only previewed.
        self.snapshot_megabytes = TrainOptions.snapshot_megabytes
        self.version = 0  # Rises whenever a tensor may hold other values.
        self.pause: Pause | None = None
        self.tuning: Tuning | None = None
        self.history: History | None = None
        self.is_unsaved = False  # Whether the engine holds training that no file has.
        self.model_suffix = ""  # Empty for a model that is saved as a folder.
        self.refusal = ""
        self._workspace, self._send = workspace, send
        self._changing: dict[str, object] = {}
        self._asked: Query | None = None
        self._next: Query | None = None

    @property
    def armed(self) -> tuple[Breakpoint, ...]:
        return tuple(point for point, is_armed in self.breakpoints.items() if is_armed)

    def set_breakpoint(self, breakpoint: Breakpoint, armed: bool | None) -> None:
        """Add, arm or disarm it, or with None remove it. Raises InputError."""
        breakpoint.check()
        if armed is None:
            self.breakpoints.pop(breakpoint, None)
        else:
            self.breakpoints[breakpoint] = armed
        self._send(SetBreakpoints(self.armed))
        self._changed()

    def try_clipping(self, trial: tuple[ClipKind, float] | None) -> None:
        if trial != self.trial:
            self.trial = trial
            self._changed()

    def change(self, **settings: object) -> None:
        self.refusal = ""
        self._changing |= settings
        self._send(ChangeSettings(settings))
        self._changed()

    def ask(self, query: Query) -> None:
        """One query is under way at a time. Of those that come meanwhile, only the last is sent."""
        if self._asked is None:
            self._asked = query
            self._send(InspectTensor(query))
        else:
            self._next = query

    def leave_pause(self) -> None:
        self.pause = self._next = None
        self._changed()

    def forget_run(self) -> None:
        self.tuning = self.history = self._asked = None
        self.refusal, self._changing, self.is_unsaved = "", {}, False
        self.leave_pause()

    def reset(self) -> None:
        self.breakpoints, self.trial = {}, None
        self.forget_run()

    def handle(self, reply: DebuggerReply) -> None:
        match reply:
            case Inspected(answer):
                self._answer(answer)
                return
            case RequestRefused(InspectTensor(), message):
                self._answer(Answer(problem=message))
                return
            case RequestRefused(_, message):
                self.refusal, self._changing = message, {}
            case UnsavedChanged(is_unsaved):
                self.is_unsaved = is_unsaved
            case Tuned(tuning, suffix):
                self.tuning, self.model_suffix = tuning, suffix
                settings, self._changing = self._changing, {}
                self.changed_to.emit(settings)
            case HistoryChanged(history):
                self.history = history
                self.version += 1
            case Paused(pause):
                before, self.pause = self.pause, pause
                self.version += 1
                if pause.reason and pause != before:
                    self.broke.emit(pause)
        self._changed()

    def _answer(self, answer: Answer) -> None:
        query, following, self._asked, self._next = self._asked, self._next, None, None
        if following:
            self.ask(following)
        if query:
            self.answered.emit((query, answer))

    def _changed(self) -> None:
        self._workspace.changed.emit(Change.DEBUG)
