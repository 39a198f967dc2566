"""The one thread that drains the probe, judges the run and writes, so that training waits for none of it."""

from __future__ import annotations

import os
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gradviz.core.cluster import task_path
from gradviz.core.errors import InputError
from gradviz.core.options import RecordOptions
from gradviz.engine.findings import Findings
from gradviz.engine.gate import Gate
from gradviz.engine.judge import Judge
from gradviz.recording.writer import Writer

_MOST_NOTES = 100
Send = Callable[..., None]
# Moves measurements into the writer, and returns the seconds that it can safely be left alone.
Drain = Callable[[bool], float]


class Recorder:
    """Creates the recording (or raises InputError), and announces it with `started`."""

    def __init__(
        self, options: RecordOptions, send: Send, gate: Gate, wait_for_task: bool = False, **meta: Any
    ) -> None:
        """With `wait_for_task` the file is made by `open`: a script may yet say which worker it is."""
        self.options = options
        self.gate = gate
        self.writer = Writer(None, options=asdict(options), **meta)
        self.recording = True
        self.findings = Findings(self.writer, send, gate, options.stop_on)
        self.judge = Judge(self.findings)
        self.send = send
        self.on_readings: Callable[[Any, Any], None] = lambda stream, readings: None
        self.captured: tuple[int, Path, Path] | None = None  # A step, and the files of its batch and weights.
        self.draining = threading.Lock()  # While another thread holds it, nothing is read from the probe.
        self._errands: queue.SimpleQueue[tuple[bool, threading.Event] | None] = queue.SimpleQueue()
        self._drains: list[Drain] = []
        self._noted: set[str] = set()
        self._closing = threading.Event()
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        if not wait_for_task:
            self._open(Path(options.out))

    def open(self, cluster: dict[str, Any] | None = None) -> None:
        if self._thread is None and self.recording:
            with self._lock:
                if self._thread is None:
                    self._guarded(lambda: self._open(task_path(Path(self.options.out), cluster)))

    def add_drain(self, drain: Drain) -> None:
        self._drains.append(drain)

    def catch_up(self, commit: bool = False) -> None:
        """Wait until the steps so far are drained, and with `commit`, until they are in the file."""
        thread, done = self._thread, threading.Event()
        if thread is not None and thread is not threading.current_thread():
            self._errands.put((commit, done))
            while thread.is_alive() and not done.wait(0.1):
                pass

    def note(self, text: str, unwatched: bool = False) -> None:
        """Tell the user something, once, now and in the recording. `unwatched`: gradients were missed."""
        if text not in self._noted and len(self._noted) < _MOST_NOTES:
            self._noted.add(text)
            self.writer.add_event("note", text, unwatched=unwatched)
            self.send("note", text=text)

    @contextmanager
    def attempt(self, consequence: str, unwatched: bool = False) -> Iterator[None]:
        """Guard our own work in the user's program: if it fails, the program goes on and is told."""
        try:
            yield
        except Exception as error:
            # Tests set this, so that a hook cannot fail unnoticed. A known limit is no failure.
            if os.environ.get("GRADVIZ_STRICT") and not isinstance(error, NotImplementedError | InputError):
                raise
            reason = str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
            self.note(f"{consequence}: {reason}.", unwatched)

    def close(self, reason: str, **meta: Any) -> None:
        """Drain what is left, complete the file and send `finished`. Later calls do nothing."""
        with self._lock:
            if self._closing.is_set():
                return
            self._closing.set()
            self._errands.put(None)
            self.open()
            if self._thread:
                self._thread.join()
            if self.recording:
                self._guarded(lambda: self._finish(reason, meta))
            self.send("finished", reason=reason)

    def _open(self, path: Path) -> None:
        self.writer.open(path, self.options.overwrite)
        work = self._commit_until_closed
        self._thread = threading.Thread(
            target=self._guarded, args=(work,), name="gradviz-recorder", daemon=True
        )
        self._thread.start()
        self.send("started", path=str(path.absolute()))

    def _finish(self, reason: str, meta: dict[str, Any]) -> None:
        self._drain(final=True)
        self.writer.commit()
        self._judge(final=True)
        self.writer.close(reason=reason, **meta)

    def _commit_until_closed(self) -> None:
        interval = self.options.commit_interval
        wait, next_commit = 0.05, time.monotonic() + interval
        while True:
            try:
                errand = self._errands.get(timeout=wait)
            except queue.Empty:
                errand = False, threading.Event()
            if errand is None:
                return
            commit, done = errand
            now, wait = time.monotonic(), self._drain(final=False)
            if commit or now >= next_commit:
                next_commit = now + interval
                try:
                    self.writer.commit()
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):  # A slow reader only delays the commit.
                        raise
                self._judge(final=False)
            wait = max(0, min(wait, next_commit - time.monotonic()))
            done.set()

    def _drain(self, final: bool) -> float:
        with self.draining:
            return min((drain(final) for drain in self._drains), default=self.options.commit_interval)

    def _judge(self, final: bool) -> None:
        with self.attempt("The run could not be judged"):
            self.judge.consider(self.writer, final)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong with the recording, such as a full disk, the training goes on."""
        try:
            work()
        except Exception as error:
            self.recording = False
            self.writer.abandon()
            self.send("note", text=f"Recording stopped: {str(error).rstrip('.')}. Training is not affected.")
            if os.environ.get("GRADVIZ_STRICT") and not isinstance(
                error, OSError | sqlite3.Error | InputError
            ):
                raise
