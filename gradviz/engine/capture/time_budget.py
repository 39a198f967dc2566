"""Bounds the time that goes into capturing and examining steps."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Work = Literal["capturing", "examining"]
SHARE = 0.02
SHORT_RUN_SECONDS = 3.0  # What any run may spend, however short it is.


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
        self._spent = {"capturing": 0.0, "examining": 0.0}
        self._lock = threading.Lock()

    @property
    def allows_capturing(self) -> bool:
        return self._spent["capturing"] <= max(SHORT_RUN_SECONDS / 2, SHARE / 4 * self.run.seconds)

    def allows(self, seconds: float, share: float = SHARE, at_least: float = SHORT_RUN_SECONDS) -> bool:
        """Whether so much more leaves all the work within that share of the run."""
        return sum(self._spent.values()) + seconds <= max(at_least, share * self.run.seconds)

    def spend(self, seconds: float, work: Work = "capturing") -> None:
        with self._lock:
            self._spent[work] += seconds

    @contextmanager
    def spending(self, work: Work = "capturing") -> Iterator[Stopwatch]:
        """Capturing is timed on its own thread, since the examiner's may run beside it."""
        stopwatch, started = Stopwatch(), time.thread_time()
        try:
            yield stopwatch
        finally:
            self.spend(time.thread_time() - started if work == "capturing" else stopwatch.seconds, work)
