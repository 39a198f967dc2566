"""The window's side of trials: which one runs, and what came of the last ones."""

from __future__ import annotations

from collections.abc import Callable

from gradviz.core.trials import TrialKind, TrialResults
from gradviz.messages.replies import RequestRefused, TrialBegun, TrialsEnded
from gradviz.messages.requests import CancelTrials, Request, RunTrials
from gradviz.ui.state.workspace import Change, Workspace


class Trying:
    def __init__(self, workspace: Workspace, send: Callable[[Request], None]) -> None:
        self.progress = ""  # Empty unless trials run, asked for or not.
        self.results: TrialResults | None = None  # They outlast a script.
        self.refusal = ""
        self._workspace, self._send = workspace, send

    def run(self, kind: TrialKind, stream: str | None) -> None:
        self.refusal = ""
        self._send(RunTrials(kind, stream))
        self._show("Making a copy…")

    def cancel(self) -> None:
        self._send(CancelTrials())

    def handle(self, reply: TrialBegun | TrialsEnded | RequestRefused) -> None:
        if isinstance(reply, TrialBegun):
            self.refusal = ""
            self._show(f"Trying on a copy: {reply.change}. At most {max(0, reply.seconds_left):.0f} s left.")
            return
        if isinstance(reply, RequestRefused):
            self.refusal = reply.message
        elif reply.results.trials:
            self.results = reply.results
        else:
            self.refusal = reply.results.conclusion
        self._show("")

    def lose_engine(self) -> None:
        self._show("")

    def forget(self) -> None:
        self.results, self.refusal = None, ""
        self._show("")

    def _show(self, progress: str) -> None:
        self.progress = progress
        self._workspace.changed.emit(Change.DEBUG)
