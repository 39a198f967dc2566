"""Whether to try again after an engine died: oneDNN has crashes that plain TensorFlow lacks."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

from gradviz.core.variables import unique_name

_SWITCH = "TF_ENABLE_ONEDNN_OPTS"
RETRY_NOTE = f"TensorFlow crashed with oneDNN on. Trying once more with {_SWITCH}=0, which can be slower."
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")
_WINDOWS_ABORT = 3
_WINDOWS_FIRST_EXCEPTION = 0xC0000000
_WINDOWS_CTRL_C = 0xC000013A


class CrashRetry:
    """One second try. It is never for scripts, which have side effects."""

    def __init__(self) -> None:
        self.environment: dict[str, str] = {}  # To give each engine, on top of this process's own.

    def take(self, status: int) -> bool:
        """Return whether to try again after an engine ended so. If so, `environment` is set for that."""
        by_default = "0" if sys.platform == "darwin" else "1"
        setting = self.environment.get(_SWITCH, os.environ.get(_SWITCH, by_default))
        if setting.lower() in ("0", "false") or not _crashed(status):
            return False
        self.environment = {_SWITCH: "0"}
        return True


def set_aside(recording: Path) -> str:
    """Move a crashed run's recording out of the second try's way, and say where it is now."""
    taken = {path.stem for path in recording.parent.iterdir()}
    kept = recording.with_stem(unique_name(f"{recording.stem}-crashed", taken))
    recording.rename(kept)
    with contextlib.suppress(FileNotFoundError):  # There is a journal if the crash came inside a commit.
        Path(f"{recording}-journal").rename(f"{kept}-journal")
    return f"The steps before the crash are kept in {kept}"


def _crashed(status: int) -> bool:
    if sys.platform == "win32":
        return status == _WINDOWS_ABORT or (status >= _WINDOWS_FIRST_EXCEPTION and status != _WINDOWS_CTRL_C)
    return -status in {getattr(signal, name) for name in _CRASH_SIGNALS}
