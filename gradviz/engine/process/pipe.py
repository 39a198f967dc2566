"""The engine's end of the pipe. It obeys pause and stop at once, and never outlives the app."""

from __future__ import annotations

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.channel import Channel, Message
from gradviz.engine.recorder.run_control import RunControl

# How long a step or a load that cannot be interrupted may hold up the exit.
_QUIT_GRACE_SECONDS = 3
_FOR_THE_DEBUGGER = ("inspect", "change", "rewind", "go_on", "save_model")


class EnginePipe:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.control = RunControl(lambda state: self.send("state", state=state))
        self.before_forced_exit: Callable[[], None] = lambda: None
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._channel = Channel(_descriptor(incoming, os.O_RDONLY), _descriptor(outgoing, os.O_WRONLY))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._channel.close_in_forked_child)
        threading.Thread(target=self._listen, name="gradviz-pipe", daemon=True).start()

    def send(self, type: str, **fields: Any) -> None:
        self._channel.send(type, **fields)

    def next_request(self) -> Message:
        """Wait for a message that is not for the run's control. The last one is always `quit`."""
        return self._requests.get()

    def _listen(self) -> None:
        control = self.control
        controls = {
            "pause": control.pause,
            "resume": control.resume,
            "step": control.step,
            "stop": control.stop,
        }
        for message in self._channel:
            if message["type"] == "quit":
                break
            if message["type"] in controls:
                controls[message["type"]]()
                continue
            if "paused" in message:  # Here, so that a control sent right after it is not undone.
                control.reset(message["paused"])
            if "breakpoints" in message:
                control.breakpoints = tuple(Breakpoint(**one) for one in message["breakpoints"])
            if message["type"] in _FOR_THE_DEBUGGER:
                control.ask(message)
                self._requests.put({"type": "attend"})  # In case no step is to come.
            elif message["type"] != "breakpoints":
                self._requests.put(message)
        control.stop()
        self._requests.put({"type": "quit"})
        time.sleep(_QUIT_GRACE_SECONDS)
        with contextlib.suppress(RuntimeError):  # Python is shutting down.
            threading.Timer(1.5, os._exit, (1,)).start()  # In case finishing the recording hangs too.
        self.before_forced_exit()
        os._exit(1)


def _descriptor(end: int, mode: int) -> int:
    if sys.platform == "win32":
        import msvcrt

        end = msvcrt.open_osfhandle(end, mode)
    os.set_inheritable(end, False)
    return end
