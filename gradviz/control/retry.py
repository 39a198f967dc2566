"""Whether to try again after an engine died: oneDNN has crashes that plain TensorFlow lacks."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from gradviz.core.variables import unique_name

_SWITCH = "TF_ENABLE_ONEDNN_OPTS"
RETRY_NOTE = f"TensorFlow crashed with oneDNN on. Trying once more with {_SWITCH}=0, which can be slower."
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")
_WINDOWS_ABORT = 3
_WINDOWS_FIRST_EXCEPTION = 0xC0000000
_WINDOWS_CTRL_C = 0xC000013A


def retry_environment(status: int, environment: Mapping[str, str] | None = None) -> dict[str, str] | None:
    """Return the environment for a second try, or None if there should be none.

    `environment` is what the dead engine was given on top of this process's own. Scripts are never run
    twice: they have side effects.
    """
    environment = dict(environment or {})
    by_default = "0" if sys.platform == "darwin" else "1"
    setting = environment.get(_SWITCH, os.environ.get(_SWITCH, by_default))
    if setting.lower() in ("0", "false") or not _crashed(status):
        return None
    return environment | {_SWITCH: "0"}


def set_aside(recording: Path) -> Path:
    """Move a crashed run's recording out of the second try's way, and return where it is now."""
    taken = {path.stem for path in recording.parent.iterdir()}
    kept = recording.with_stem(unique_name(f"{recording.stem}-crashed", taken))
    recording.rename(kept)
    with contextlib.suppress(FileNotFoundError):  # There is a journal if the crash came inside a commit.
        Path(f"{recording}-journal").rename(f"{kept}-journal")
    return kept


def _crashed(status: int) -> bool:
    if sys.platform == "win32":
        return status == _WINDOWS_ABORT or (status >= _WINDOWS_FIRST_EXCEPTION and status != _WINDOWS_CTRL_C)
    return -status in {getattr(signal, name) for name in _CRASH_SIGNALS}
