"""Pause, single step and stop, between the thread that is told and the threads that train."""

import threading
from collections import deque
from collections.abc import Callable

from gradviz.core.breakpoints import Breakpoint
from gradviz.messages.replies import (
    RunState,
)
from gradviz.messages.requests import (
    DebuggerRequest,
)


class Stopped(SystemExit):
    """Ends a watched program at the user's request, or at a finding that `--stop-on` covers."""


class RunControl:
    def __init__(self, announce: Callable[[RunState], None] = lambda state: None) -> None:
        self._announce = announce
        self._changed = threading.Condition()
        self._passes = 0
        self._waiting = False
        self.breakpoints: tuple[Breakpoint, ...] = ()
        self.requests: deque[DebuggerRequest] = deque()  # For a thread that trains, between two steps.
        self.paused = False
        self.stopped = False
        self.obeyed = False  # Whether a training thread has been told of the stop.
        self.is_over = False  # The last step has run.
        self.trials_are_cancelled = False
        self.on_stop: Callable[[], None] = lambda: None

    def reset(self, paused: bool = False) -> None:
        with self._changed:
            self.paused, self.stopped, self._passes, self._waiting = paused, False, 0, False
            self.is_over = False

    @property
    def is_held(self) -> bool:
        """Paused, with no single step asked for."""
        return self.paused and not self._passes

    def pause(self) -> None:
        self.paused = True

    def halt(self) -> None:
        """Pause at a breakpoint, even if single steps were asked for."""
        with self._changed:
            self.paused, self._passes = True, 0

    def ask(self, request: DebuggerRequest) -> None:
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()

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

    def wait(
        self, serve: Callable[[DebuggerRequest], bool] | None = None, rest: Callable[[], None] = lambda: None
    ) -> bool:
        """Call before each step. Blocks while paused, and returns whether to go on.

        `serve` takes each request, and says whether to go on too. `rest` is called before the first block.
        """
        has_rested = False
        while self.paused or self._waiting or (serve and self.requests):
            with self._changed:
                request = self.requests.popleft() if serve and self.requests and not self.stopped else None
                if request is None and (self.stopped or self._passes or not self.paused):
                    self._passes = max(0, self._passes - 1)
                    if self._waiting and not self.paused:
                        self._waiting = False
                        self._announce("running")
                    break
                if request is None and has_rested:
                    self._changed.wait(0.5)  # With a timeout, Ctrl-C gets through on Windows too.
                    continue
            if request is None:
                has_rested, was_waiting, self._waiting = True, self._waiting, True
                if not was_waiting:
                    self._announce("paused")
                rest()
            elif serve and not serve(request):
                return False
        self.obeyed = self.stopped
        return not self.obeyed
