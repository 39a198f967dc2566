"""Bounds the time that goes into capturing and examining steps."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SHARE = 0.02
SHORT_RUN_SECONDS = 2.0  # What any run may spend, however short it is.


class Stopwatch:
    """Counts the lesser of the wall's and the process's time: neither a pause nor a busy machine is ours."""

    def __init__(self) -> None:
        self._started = time.monotonic(), time.process_time()

    @property
    def seconds(self) -> float:
        return min(time.monotonic() - self._started[0], time.process_time() - self._started[1])


class TimeBudget:
    def __init__(self) -> None:
        self.run = Stopwatch()
        self._spent = 0.0
        self._lock = threading.Lock()

    def allows(self, seconds: float, share: float = SHARE, at_least: float = SHORT_RUN_SECONDS) -> bool:
        return self._spent + seconds <= max(at_least, share * self.run.seconds)

    def spend(self, seconds: float) -> None:
        with self._lock:
            self._spent += seconds

    @contextmanager
    def spending(self) -> Iterator[Stopwatch]:
        stopwatch = Stopwatch()
        try:
            yield stopwatch
        finally:
            self.spend(stopwatch.seconds)
