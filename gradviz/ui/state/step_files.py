"""A script's steps as files: the one that outlasts it, and those that are saved or debugged."""

from __future__ import annotations

import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.messages.replies import RequestRefused, StepKept, StepSaved
from gradviz.messages.requests import Request, SaveStep
from gradviz.ui.state.signal import Signal

_PREFIX = "gradviz-steps-"


def is_temporary(path: Path | str) -> bool:
    """Such a file is soon gone, so no setting may name it."""
    return Path(path).parent.parent.name.startswith(_PREFIX)


class StepFiles:
    def __init__(self, send: Callable[[Request], None]) -> None:
        self.kept: StepKept | None = None
        self.refused: Signal[str] = Signal()
        self._send = send
        self._root: tempfile.TemporaryDirectory[str] | None = None  # Private: it holds weights and data.
        self._run_folder: Path | None = None
        self._after_saving: deque[Callable[[Path], object]] = deque()

    def new_folder(self) -> Path:
        """Raises InputError."""
        try:
            self._root = self._root or tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
            return Path(tempfile.mkdtemp(dir=self._root.name))
        except OSError as error:
            raise InputError(f"Cannot make a temporary folder: {error.strerror}.") from None

    def begin_run(self) -> str | None:
        """Return the folder for the step that outlasts it. A script also runs without one."""
        self.forget()
        try:
            self._run_folder = self.new_folder()
        except InputError:
            return None
        return str(self._run_folder)

    def save_paused(self, path: Path, then: Callable[[Path], object]) -> None:
        self._after_saving.append(then)
        self._send(SaveStep(str(path.absolute())))

    def save_kept(self, path: Path, then: Callable[[Path], object]) -> None:
        """Raises InputError."""
        if self.kept is None:
            raise InputError("No step was kept.")
        try:
            shutil.copyfile(self.kept.path, path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        then(path)

    def handle(self, reply: StepKept | StepSaved | RequestRefused) -> None:
        if isinstance(reply, StepKept):
            self.kept = reply
        elif isinstance(reply, StepSaved):
            self._after_saving.popleft()(Path(reply.path))
        else:
            self._after_saving.popleft()
            self.refused.emit(reply.message)

    def forget(self) -> None:
        if self._run_folder:
            shutil.rmtree(self._run_folder, ignore_errors=True)
        self.kept = self._run_folder = None
        self._after_saving.clear()

    def close(self) -> None:
        self.forget()
        if self._root:
            self._root.cleanup()
            self._root = None
