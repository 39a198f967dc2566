"""The user's runs, which a thread reads so that the start page never waits for them."""

from __future__ import annotations

import threading

from gradviz.control.paths import runs_folder
from gradviz.history.listing import ListedRun, RunLister


class RunList:
    def __init__(self) -> None:
        self.runs: list[ListedRun] | None = None  # Until the first are read.
        self._lister = RunLister(runs_folder())
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()

    @property
    def is_reading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def read(self) -> None:
        if not self.is_reading:
            self._stopping.clear()
            self._thread = threading.Thread(target=self._work, name="gradviz-runs", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def _work(self) -> None:
        for runs in self._lister.lists():
            self.runs = runs
            if self._stopping.is_set():
                return
