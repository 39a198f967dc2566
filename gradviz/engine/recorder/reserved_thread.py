"""The recorder's thread, started before it is needed: Python 3.12 may start none once a script has ended."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable


class ReservedThread:
    """Does one job. `is_ready` is false if even now no thread could be started."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.thread = threading.Thread(
            target=lambda: self._jobs.get()(), name="gradviz-recorder", daemon=True
        )
        try:
            self.thread.start()
        except RuntimeError:
            self.is_ready = False
        else:
            self.is_ready = True

    def run(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)
