"""The one thread that drains the probe and writes the recording, so that training never waits for a disk."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gradviz.core.options import RecordOptions
from gradviz.engine.gate import Gate
from gradviz.recording.writer import Writer

Send = Callable[..., None]
# Moves measurements into the writer, and returns the seconds that it can safely be left alone.
Drain = Callable[[bool], float]


class Recorder:
    """Creates the recording (or raises InputError), and announces it with `started`."""

    def __init__(self, options: RecordOptions, send: Send, gate: Gate, **meta: Any) -> None:
        self.options = options
        self.gate = gate
        self.writer = Writer(Path(options.out), options.overwrite, options=asdict(options), **meta)
        self.recording = True
        self._send = send
        self._drains: list[Drain] = []
        self._noted: set[str] = set()
        self._closing = threading.Event()
        self._close_lock = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="gradviz-recorder", daemon=True)
        self._thread.start()
        send("started", path=str(self.writer.path.absolute()))

    def add_drain(self, drain: Drain) -> None:
        self._drains.append(drain)

    def note(self, text: str) -> None:
        """Tell the user something, once, now and in the recording."""
        if text not in self._noted:
            self._noted.add(text)
            self.writer.add_event("note", text)
            self._send("note", text=text)

    def close(self, reason: str, **meta: Any) -> None:
        """Drain what is left, complete the file and send `finished`. Later calls do nothing."""
        with self._close_lock:
            if self._closing.is_set():
                return
            self._closing.set()
            self._thread.join()
            if self.recording:
                self._guarded(lambda: self._finish(reason, meta))
            self._send("finished", reason=reason)

    def _finish(self, reason: str, meta: dict[str, Any]) -> None:
        self._drain(final=True)
        self.writer.close(reason=reason, **meta)

    def _work(self) -> None:
        self._guarded(self._commit_until_closed)

    def _commit_until_closed(self) -> None:
        interval = wait = self.options.commit_interval
        last_commit = time.monotonic()
        while not self._closing.wait(wait):
            wait = min(interval, self._drain(final=False))
            if time.monotonic() - last_commit >= 0.9 * interval:
                last_commit = time.monotonic()
                try:
                    self.writer.commit()
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):  # A slow reader only delays the commit.
                        raise

    def _drain(self, final: bool) -> float:
        return min((drain(final) for drain in self._drains), default=self.options.commit_interval)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong with the recording, such as a full disk, the training goes on."""
        try:
            work()
        except Exception as error:
            self.recording = False
            self.writer.abandon()
            text = f"Recording to {self.writer.path} stopped: {error}. Training is not affected."
            self._send("note", text=text)
