"""The one thread that drains the probe, judges the run and writes, so that training waits for none of it."""

from __future__ import annotations

import linecache
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradviz.core.cluster import task_path
from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.failure_log import brief_failure, report_failure
from gradviz.core.findings import Finding
from gradviz.core.masking.mask import Mask
from gradviz.core.options import RecordOptions
from gradviz.diagnosis.outcome import Outcome
from gradviz.engine.recorder.findings import Findings
from gradviz.engine.recorder.reserved_thread import ReservedThread
from gradviz.engine.recorder.rule_runner import RuleRunner
from gradviz.engine.recorder.run_control import RunControl
from gradviz.messages.replies import (
    Finished,
    Found,
    Noted,
    Send,
    Started,
)
from gradviz.recording.writer import DiskFull, Writer

if TYPE_CHECKING:
    from gradviz.core.statistics import Array
    from gradviz.engine.recorder.live_stream import LiveStream
    from gradviz.engine.recorder.row import Reading

_MOST_NOTES = 100
# Moves measurements into the writer, and returns the seconds that it can safely be left alone.
Drain = Callable[[bool], float]
# Takes the reason for the end, and what completes the recording at once, before any long work.
LastWord = Callable[[str, Callable[[], None]], None]
OnReadings = Callable[["LiveStream", list[tuple["Array", "Reading"]]], None]


class Recorder:
    """Creates the recording (or raises InputError), and announces it with `Started`."""

    def __init__(
        self,
        options: RecordOptions,
        send: Send,
        control: RunControl,
        thread: ReservedThread | None = None,
        **meta: Any,
    ) -> None:
        """With a script's `thread`, the file is made by `open`: it may yet say which worker it is."""
        self.options = options
        self.control = control
        self.mask = Mask(getattr(options, "arguments", ()))
        self.mask.learn_process()
        if str(meta.get("source")).endswith(".py"):
            self.mask.learn_code("".join(linecache.getlines(meta["source"])))
        with suppress(OSError):  # The folder may be gone.
            meta.setdefault("working_folder", str(Path.cwd()))
        stored = {name: value for name, value in asdict(options).items() if name != "scratch"}
        self.writer = Writer(None, mask=self.mask, options=stored, **meta)
        self.recording = True  # False only after a failure of ours. A lost file leaves it true.
        self.outcome: Outcome | None = None  # Set by `close`.
        self.findings = Findings(self.writer, self._send_masked, control, options.stop_on)
        self._rules = RuleRunner(self.findings)
        self.trends = self._rules.trends
        self.has_synthetic_data = bool(meta.get("synthetic_data"))
        self.send = send
        self._last_words: list[LastWord] = []
        self._subscribers: list[OnReadings] = []
        self._draining = threading.Lock()
        self._errands: queue.SimpleQueue[tuple[bool, threading.Event] | None] = queue.SimpleQueue()
        self._drains: list[Drain] = []
        self._noted: set[str] = set()
        self._failures: set[str] = set()
        self._has_unwatched = False
        self._closing = threading.Event()
        self._lock = threading.RLock()
        self._is_open = False
        self._thread: threading.Thread | None = None
        self._reserved = thread
        if thread is None:
            # A window has nothing to show without a file.
            self._open(Path(options.out), bearable=() if options.debug else (DiskFull,))

    def open(self, cluster: dict[str, Any] | None = None) -> None:
        if not self._is_open and self.recording:
            with self._lock:
                if not self._is_open:
                    path = task_path(Path(self.options.out), cluster)
                    self._guarded(lambda: self._open(path, bearable=(InputError,)))

    def add_drain(self, drain: Drain) -> None:
        self._drains.append(drain)

    def before_the_end(self, last_word: LastWord) -> None:
        """It is called once the whole run has been judged, and may add to the recording and the findings."""
        self._last_words.append(last_word)

    def subscribe(self, on_readings: OnReadings) -> None:
        """It is called on the recorder's thread, with each stream's new readings."""
        self._subscribers.append(on_readings)

    def publish(self, stream: LiveStream, readings: list[tuple[Array, Reading]]) -> None:
        for on_readings in self._subscribers:
            on_readings(stream, readings)

    def judge_soon(self) -> None:
        self._rules.hurry()

    def await_findings(self, is_awaited: bool) -> None:
        """While a breakpoint waits for a finding, the rules run more often."""
        self._rules.keep_hurrying(is_awaited)

    def judge_at_rest(self) -> None:
        """For a paused run whose newest steps are whole too. No more will come to make the rules due."""
        self.catch_up()
        self._rules.look_at_every_step()
        self.catch_up(commit=True)
        self.catch_up(commit=True)  # The findings.

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Meanwhile nothing is read from the probe."""
        with self._draining:
            yield

    def catch_up(self, commit: bool = False) -> None:
        """Wait until the steps so far are drained, and with `commit`, until they are in the file."""
        thread, done = self._thread, threading.Event()
        if thread is not None and thread is not threading.current_thread():
            self._errands.put((commit, done))
            while thread.is_alive() and not done.wait(0.1):
                pass

    def note(self, text: str, unwatched: bool = False) -> None:
        """Tell the user something, once, now and in the recording. `unwatched`: gradients were missed."""
        if self._is_first_unwatched(unwatched) or (
            text not in self._noted and len(self._noted) < _MOST_NOTES
        ):
            self._noted.add(text)
            self._has_unwatched |= unwatched
            self.writer.add_event("note", text, unwatched=unwatched)
            self._send_masked(Noted(text, unwatched))

    @contextmanager
    def attempt(self, consequence: str, unwatched: bool = False) -> Iterator[None]:
        """Guard our own work in the user's program: if it fails, the program goes on and is told."""
        try:
            yield
        except Exception as error:
            is_known_limit = isinstance(error, KnownLimit | InputError)
            if (
                os.environ.get("GRADVIZ_STRICT") and not is_known_limit
            ):  # Tests set this: no failure is missed.
                raise
            self._note_failure(consequence, error, unwatched, logged=not is_known_limit)

    def close(self, reason: str, **meta: Any) -> None:
        """Drain what is left, complete the file and send `Finished`. Later calls do nothing."""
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
            self.writer.abandon()
            if self._reserved and not self._thread:
                self._reserved.run(lambda: None)
            self.send(Finished(reason, self.outcome, self.writer.is_lost))

    def _is_first_unwatched(self, unwatched: bool) -> bool:
        """No limit holds that note back, since the verdict hangs on it."""
        return unwatched and not self._has_unwatched

    def _note_failure(self, consequence: str, error: Exception, unwatched: bool, logged: bool) -> None:
        key = f"{consequence}: {str(error)[:300]}"
        is_repeat = key in self._failures or max(len(self._failures), len(self._noted)) >= _MOST_NOTES
        if is_repeat and not self._is_first_unwatched(unwatched):
            return  # A hook may fail on every step.
        self._failures.add(key)
        self.note((report_failure if logged else brief_failure)(consequence, error, self.mask), unwatched)

    def _send_masked(self, reply: Noted | Found) -> None:
        """A terminal's output often ends up in a CI log."""
        if isinstance(reply, Noted):
            self.send(replace(reply, text=self.mask.text(reply.text)))
        else:
            self.send(Found(Finding.from_json(self.mask.data(reply.finding.to_json()))))

    def _open(self, path: Path, bearable: tuple[type[InputError], ...]) -> None:
        try:
            self.writer.open(path, self.options.overwrite)
        except bearable as error:
            self._tell_of_loss(error)
        self._is_open = True
        if not self._closing.is_set():
            self._reserved = self._reserved or ReservedThread()
            if self._reserved.is_ready:  # If not, `close` does all the work.
                self._thread = self._reserved.thread
                self._reserved.run(lambda: self._guarded(self._commit_until_closed))
        if not self.writer.is_lost:
            self.send(Started(str(path.absolute())))

    def _finish(self, reason: str, meta: dict[str, Any]) -> None:
        self._drain(final=True)
        self._commit()
        self._judge(final=True)
        self.control.is_over = True

        def complete() -> None:
            with self._bearing_loss():
                self.writer.complete(reason=reason, **meta)

        for last_word in self._last_words:
            with self.attempt("The run's last steps were not examined"), suppress(KeyboardInterrupt):
                last_word(reason, complete)
            self._commit()
            self._judge(final=True)
        complete()
        with self.attempt("The run could not be summed up"), self.writer.read() as recording:
            self.outcome = Outcome.of(recording)

    def _commit(self) -> None:
        with self._bearing_loss():
            self.writer.commit()

    @contextmanager
    def _bearing_loss(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._tell_of_loss(error)

    def _tell_of_loss(self, error: InputError) -> None:
        text = f"Recording stopped: {str(error).rstrip('.')}. Training goes on, and is still judged."
        self._send_masked(Noted(text, is_lost=True))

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
                self._commit()
                self._judge(final=False)
            wait = max(0, min(wait, next_commit - time.monotonic()))
            done.set()

    def _drain(self, final: bool) -> float:
        with self._draining:
            return min((drain(final) for drain in self._drains), default=self.options.commit_interval)

    def _judge(self, final: bool) -> None:
        with self.attempt("The run could not be judged", unwatched=True):
            self._rules.consider(self.writer, final)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever goes wrong in our own work, the training goes on."""
        try:
            work()
        except Exception as error:
            self.recording = False
            self._note_failure("Watching stopped, and training goes on", error, unwatched=True, logged=True)
            with suppress(Exception):  # The failure may be in the writer.
                self.writer.commit()
            if os.environ.get("GRADVIZ_STRICT"):
                raise
