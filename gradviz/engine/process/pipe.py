"""The engine's end of the pipe. It obeys pause and stop at once, and never outlives the app."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable

from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.channel import Channel
from gradviz.messages.replies import (
    Reply,
    StateChanged,
)
from gradviz.messages.requests import (
    Ascend,
    CancelTrials,
    ChangeSettings,
    DebuggerRequest,
    GoOn,
    InspectTensor,
    PauseRun,
    Quit,
    Request,
    ResumeRun,
    Rewind,
    RunScript,
    RunTrials,
    SaveModel,
    SaveStep,
    ServeDebugger,
    ServerRequest,
    SetBreakpoints,
    StepRun,
    StopRun,
    Train,
)

# How long a step or a load that cannot be interrupted may hold up the exit.
_QUIT_GRACE_SECONDS = 3
QueuedRequest = ServerRequest | RunScript | Quit


class EnginePipe:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.control = RunControl(lambda state: self.send(StateChanged(state)))
        self.before_forced_exit: Callable[[], None] = lambda: None
        self._requests: queue.SimpleQueue[QueuedRequest] = queue.SimpleQueue()
        self._channel = Channel[Reply, Request](
            _descriptor(incoming, os.O_RDONLY), _descriptor(outgoing, os.O_WRONLY)
        )
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._channel.close_in_forked_child)
        threading.Thread(target=self._listen, name="gradviz-pipe", daemon=True).start()

    def send(self, reply: Reply) -> None:
        self._channel.send(reply)

    def next_request(self) -> QueuedRequest:
        """Wait for a message that is not for the run's control. The last one is always `Quit`."""
        return self._requests.get()

    def _listen(self) -> None:
        for request in self._channel:
            if isinstance(request, Quit):
                break
            self._route(request)
        self.control.stop()
        self._requests.put(Quit())
        time.sleep(_QUIT_GRACE_SECONDS)
        with contextlib.suppress(RuntimeError):  # Python is shutting down.
            threading.Timer(1.5, os._exit, (1,)).start()  # In case finishing the recording hangs too.
        self.before_forced_exit()
        os._exit(1)

    def _route(self, request: Request) -> None:
        control = self.control
        # A new run's state is set here, so that a control sent right after the request is not undone.
        match request:
            case PauseRun():
                control.pause()
            case ResumeRun():
                control.resume()
            case StepRun():
                control.step()
            case StopRun():
                control.stop()
            case CancelTrials():
                control.trials_are_cancelled = True
            case SetBreakpoints(breakpoints):
                control.breakpoints = breakpoints
            case Train() | RunScript():
                control.reset(request.paused)
                control.breakpoints = request.breakpoints
                self._requests.put(request)
            case Ascend():
                control.reset(paused=False)
                self._requests.put(request)
            case Rewind() | GoOn():
                control.reset(paused=True)
                self._ask_debugger(request)
            case InspectTensor() | ChangeSettings() | SaveModel() | SaveStep() | RunTrials():
                self._ask_debugger(request)
            case _:
                self._requests.put(request)

    def _ask_debugger(self, request: DebuggerRequest) -> None:
        self.control.ask(request)
        self._requests.put(ServeDebugger())


def _descriptor(end: int, mode: int) -> int:
    if sys.platform == "win32":
        import msvcrt

        end = msvcrt.open_osfhandle(end, mode)
    os.set_inheritable(end, False)
    return end
