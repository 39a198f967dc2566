"""Lets long work in Python, on a thread, step aside while the window draws or answers."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_BUSY_SHARE = 0.2  # Of the time since the last look, used by other threads.
_LOOK_SECONDS = 0.001
_REST_SECONDS = 0.004
_MOST_RESTS = 25  # In a row, so that the work ends beside a live run too.


@contextmanager
def giving_way() -> Iterator[None]:
    """Else each of a frame's many calls into Qt and NumPy has to win the interpreter back.

    The collector's callbacks come every few hundred allocations, so the work needs no checkpoints of its own.
    """
    own = threading.get_ident()
    looked_at, others = time.monotonic(), _others_seconds()

    def others_are_busy() -> bool:
        nonlocal looked_at, others
        before, (looked_at, others) = (looked_at, others), (time.monotonic(), _others_seconds())
        return others - before[1] > _BUSY_SHARE * (looked_at - before[0])

    def rest(phase: str, _: object) -> None:
        if phase == "start" and threading.get_ident() == own and time.monotonic() - looked_at > _LOOK_SECONDS:
            for _rest in range(_MOST_RESTS):
                if not others_are_busy():
                    break
                time.sleep(_REST_SECONDS)

    gc.callbacks.append(rest)
    try:
        yield
    finally:
        gc.callbacks.remove(rest)


def _others_seconds() -> float:
    return time.process_time() - time.thread_time()
