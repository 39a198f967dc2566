"""Tells a signal to the whole process group, which a script gets too, from one to the app alone."""

from __future__ import annotations

import contextlib
import shutil
import subprocess
import sys

_DYING_SECONDS = 0.2


class GroupSignalDetector:
    """An idle process in our group: a signal to the group ends it. It also ends when the app does."""

    def __init__(self) -> None:
        self._process = self._start()

    def reached_the_group(self) -> bool:
        """Call once for each signal that the app caught."""
        if self._process is None:
            return True  # On Windows, Ctrl-C goes to every process of the console.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_DYING_SECONDS)
            self.close()
            self._process = self._start()
            return True
        return False

    def close(self) -> None:
        if self._process is not None:
            self._process.communicate()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        cat = None if sys.platform == "win32" else shutil.which("cat")
        return subprocess.Popen([cat], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) if cat else None
