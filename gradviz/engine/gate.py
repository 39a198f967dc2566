"""Pause, single step and stop, between the thread that is told and the threads that train."""

import threading
from collections.abc import Callable


class Stopped(SystemExit):
    """Ends a watched program at the user's request, or at a finding that `--stop-on` covers."""


class Gate:
    def __init__(self, announce: Callable[[str], None] = lambda state: None) -> None:
        self._announce = announce
        self._changed = threading.Condition()
        self._passes = 0
        self._waiting = False
        self.paused = False
        self.stopped = False
        self.obeyed = False  # Whether a training thread has been told of the stop.
        self.on_stop: Callable[[], None] = lambda: None

    def reset(self, paused: bool = False) -> None:
        with self._changed:
            self.paused, self.stopped, self._passes, self._waiting = paused, False, 0, False

    def pause(self) -> None:
        self.paused = True

    def resume(self) -> None:
        with self._changed:
            self.paused, self._passes = False, 0
            self._changed.notify_all()

    def step(self) -> None:
        """Let one step through, then stay paused."""
        with self._changed:
            self._passes += self.paused
            self.paused = True
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            is_new, self.stopped = not self.stopped, True
            self._changed.notify_all()
        if is_new:
            self.on_stop()

    def wait(self) -> bool:
        """Call before each step. Blocks while paused, and returns whether to go on."""
        if self.paused or self._waiting:
            with self._changed:
                while self.paused and not self._passes and not self.stopped:
                    if not self._waiting:
                        self._waiting = True
                        self._announce("paused")
                    self._changed.wait(0.5)  # With a timeout, Ctrl-C gets through on Windows too.
                self._passes = max(0, self._passes - 1)
                if self._waiting and not self.paused:
                    self._waiting = False
                    self._announce("running")
        self.obeyed = self.stopped
        return not self.obeyed
