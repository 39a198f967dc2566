"""Keeps the traceback of a failure inside gradviz, for a bug report."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from gradviz import __version__
from gradviz.core.masking.mask import Mask

_NAME = "failures.log"
_MOST_BYTES = 2**20
_MOST_ENTRY_BYTES = 2**16


def report_failure(what: str, error: BaseException, mask: Mask | None = None) -> str:
    """Log the traceback. Return a line for the user: what failed, why, and where the log is."""
    mask = mask or Mask()
    return f"{brief_failure(what, error, mask)} {_log(what, error, mask)}"


def brief_failure(what: str, error: BaseException, mask: Mask) -> str:
    mask.learn_error(error)
    reason = mask.text(str(error).strip()).partition("\n")[0]  # Cut later: half a secret would be missed.
    return f"{what}: {reason[:300].rstrip('.') or type(error).__name__}."


def _log(what: str, error: BaseException, mask: Mask) -> str:
    heading = f"{time.strftime('%Y-%m-%d %H:%M:%S')} gradviz {__version__}, Python {sys.version.split()[0]}"
    text = mask.text(f"{heading}: {what}\n") + "".join(map(mask.text, traceback.format_exception(error)))
    entry = text.encode("utf-8", "backslashreplace")
    if len(entry) > _MOST_ENTRY_BYTES:
        entry = entry[: _MOST_ENTRY_BYTES // 2] + b"\n[...]\n" + entry[-_MOST_ENTRY_BYTES // 2 :]
    for find_place in (_usual_path, _temporary_path):
        with contextlib.suppress(OSError, RuntimeError):  # The latter without a home folder.
            _append(path := find_place(), entry + b"\n")
            return f"The traceback is in {path}"
    return "The traceback could not be saved."


def _usual_path() -> Path:
    """In the data folder that `platformdirs` names. The engine cannot import that."""
    variable, default = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_DATA_HOME", "Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    folder = Path(os.environ.get(variable) or Path.home() / default).absolute() / "gradviz"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / _NAME


def _temporary_path() -> Path:
    """For a read-only home folder, as on many clusters."""
    user = os.getuid() if hasattr(os, "getuid") else "user"
    return Path(tempfile.gettempdir()) / f"gradviz-{user}-{_NAME}"


def _append(path: Path, entry: bytes) -> None:
    with _opened_privately(path) as file:
        if file.seek(0, os.SEEK_END) + len(entry) > _MOST_BYTES:
            file.seek(-_MOST_BYTES // 2, os.SEEK_END)
            entry = file.read().partition(b"\n")[2] + entry
            file.truncate(0)
        file.write(entry)


@contextlib.contextmanager
def _opened_privately(path: Path) -> Iterator[BinaryIO]:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)

    with open(path, "a+b", opener=opener) as file:
        if os.name == "posix":
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                raise PermissionError(f"{path} is another user's")
            os.fchmod(file.fileno(), 0o600)
        yield file
