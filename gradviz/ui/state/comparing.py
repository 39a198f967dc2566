"""Which run the open one is compared with, and the comparison, which a thread of its own keeps up to date."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

from gradviz.comparison.comparer import Comparer, Comparison
from gradviz.comparison.tally import TOLERANCE
from gradviz.comparison.words import Summary, summarise
from gradviz.core.errors import InputError
from gradviz.diagnosis.rules import open_judged
from gradviz.history.store import run_before
from gradviz.recording.lineage import open_parent
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change, Workspace

_MOST_REMEMBERED = 12
_LEAST_REST_SECONDS = 0.4
_REST_FACTOR = 5  # The pause after a comparison is a multiple of its cost, which spares the training.


@dataclass(frozen=True)
class ComparisonRequest:
    a: Path
    b: Path
    tolerance: float

    @contextlib.contextmanager
    def comparer(self, selection: ReportSelection | None = None) -> Iterator[Comparer]:
        with open_judged(self.a) as a, open_judged(self.b) as b:
            yield Comparer(a, b, selection, self.tolerance)


@dataclass(frozen=True)
class Result:
    comparison: Comparison
    summary: Summary


class Job:
    """Its recordings stay open for the plots until `close`."""

    def __init__(self, request: ComparisonRequest) -> None:
        self.request = request
        self.result: Result | None = None
        self.problem = ""
        self.fraction = 0.0
        self.is_watched = True
        self._closed = threading.Event()
        threading.Thread(target=self._work, name="gradviz-compare", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _work(self) -> None:
        with contextlib.ExitStack() as opened, contextlib.suppress(CancelledError):
            try:
                self._follow(opened.enter_context(self.request.comparer()))
            except InputError as error:
                self.problem = str(error)
                self._closed.wait()

    def _follow(self, comparer: Comparer) -> None:
        has_changed = True
        while True:
            began = time.thread_time()
            if has_changed:
                comparison = comparer.compare(self._report)
                self.result = Result(comparison, summarise(comparison))
            if self._closed.wait(max(_LEAST_REST_SECONDS, _REST_FACTOR * (time.thread_time() - began))):
                return
            has_changed = self.is_watched and sum(run.refresh() for run in comparer.runs) > 0

    def _report(self, fraction: float) -> None:
        self.fraction = fraction
        if self._closed.is_set():
            raise CancelledError


class Comparing:
    """The open run is B, the one from after a change, unless the two are swapped."""

    def __init__(self, workspace: Workspace) -> None:
        self.changed: Signal[None] = Signal()
        self.other: Path | None = None
        self.parent: Path | None = None
        self.is_swapped = False
        self.tolerance = TOLERANCE
        self.zoom: tuple[float, float] | None = None
        self._workspace = workspace
        self._recording: Recording | None = None
        self._seen: dict[Path, object] = {}  # Each with its model or script, the latest last.
        self._baseline: tuple[Path, object] | None = None  # The user's choice, and the source it is for.
        self._job: Job | None = None
        workspace.changed.connect(self._follow_recording)
        self._follow_recording(Change.RUN)

    @property
    def own_side(self) -> int:
        return 0 if self.is_swapped else 1

    @property
    def candidates(self) -> list[Path]:
        paths = dict.fromkeys([self.parent, *reversed(self._seen)])
        return [path for path in paths if path and (path != self._own_path or path == self.other)]

    @property
    def request(self) -> ComparisonRequest | None:
        if self.other is None or (own := self._own_path) is None:
            return None
        return ComparisonRequest(
            *((own, self.other) if self.is_swapped else (self.other, own)), self.tolerance
        )

    def job(self) -> Job | None:
        """Nothing is compared until this is asked for."""
        if self._job is None and (request := self.request):
            self._job = Job(request)
        return self._job

    def set_watched(self, is_watched: bool) -> None:
        if self._job:
            self._job.is_watched = is_watched

    def choose(self, path: Path | None) -> None:
        self.other, self.zoom = path and path.absolute(), None
        self._baseline = (self.other, self._source) if self.other else None
        if self.other:
            self._seen.setdefault(self.other, None)
        self._start_over()

    def swap(self) -> None:
        self.is_swapped = not self.is_swapped
        self._start_over()

    def set_tolerance(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self._start_over()

    def close(self) -> None:
        if self._job:
            self._job.close()
        self._job = None

    @property
    def _own_path(self) -> Path | None:
        return self._recording.path.absolute() if self._recording else None

    @property
    def _source(self) -> object:
        return self._recording.meta.get("source") if self._recording else None

    def _start_over(self) -> None:
        self.close()
        self.changed.emit(None)

    def _follow_recording(self, _: Change) -> None:
        if self._workspace.own_recording is self._recording:
            return
        self._recording = self._workspace.own_recording
        self.other = self.parent = self.zoom = None
        self.is_swapped = False
        if self._recording and (own := self._own_path):
            self._seen.pop(own, None)
            if parent := open_parent(self._recording):
                with parent:
                    self.parent = parent.path.absolute()
            self.other = self.parent or self._earlier_run(own) or run_before(self._recording)
            self._seen = dict([*self._seen.items(), (own, self._source)][-_MOST_REMEMBERED:])
            if self.other:
                self._seen = {self.other: None} | self._seen
        self._start_over()

    def _earlier_run(self, own: Path) -> Path | None:
        """Of the same model or script: the one that the user chose, or else the latest."""
        known = [*self._seen.items(), *([self._baseline] if self._baseline else [])]
        alike = (path for path, source in reversed(known) if source and source == self._source)
        return next((path for path in alike if path != own and path.exists()), None)
