"""Keeps the steps of a script that the window may be asked to look inside."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.engine.capture.captured_step import BadStep, CapturedStep, KeptBatch
from gradviz.engine.capture.recipients import Recipient
from gradviz.engine.capture.step_file import with_source, write_step
from gradviz.engine.capture.step_folder import LATER_BATCHES
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.watch.sites import Site
from gradviz.messages.replies import StepKept

_MOST_KEPT = 3  # A breakpoint is seen once the step has run, and an eager step is whole only later still.


class ScriptSteps(Recipient):
    wants_bad_steps = True

    def __init__(self, recorder: Recorder) -> None:
        self.received = 0
        self.why_not = ""
        self.bad: CapturedStep | None = None
        self._recorder, self._control = recorder, recorder.control
        self._latest: deque[CapturedStep] = deque(maxlen=_MOST_KEPT)
        self._last: dict[str, int] = {}  # By stream.
        self._bad_site: Site | None = None

    def choose(self, stream: str | None, number: int | None) -> CapturedStep | None:
        """All that comes after a NaN follows from it. Else the step that was hit, or the newest."""
        hit = (step for step in self._latest if (step.stream, step.number) == (stream, number))
        return self.bad or next(hit, self._latest[-1] if self._latest and number is None else None)

    def forget(self) -> None:
        """The script goes on."""
        self._latest.clear()

    def save(self, step: CapturedStep, path: Path) -> None:
        try:
            write_step(with_source(step, self._recorder.mask), path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None

    def keep_for_the_window(self, step: CapturedStep, is_bad: bool) -> None:
        """The script's process ends with the script, and the window may want the step later."""
        if folder := self._recorder.options.scratch:
            path = Path(folder) / f"step-{step.number}.gradstep"
            with contextlib.suppress(InputError):
                self.save(step, path)
                self._recorder.send(StepKept(str(path), step.number, is_bad))

    def next_step(self, site: Site | None) -> int | None:
        """A NaN's step is kept anyway, and a finding belongs to no step."""
        last = -1 if site is None else self._last.get(site.stream.name, -1)
        kinds = {point.kind for point in self._control.breakpoints} - {"non_finite", "finding", "step"}
        steps = [
            int(point.value)
            for point in self._control.breakpoints
            if point.kind == "step" and point.value > last
        ]
        wanted = last + 1 if kinds or self._control.paused else min(steps, default=math.inf)
        return None if wanted == math.inf else int(wanted)

    def accept(self, site: Site, number: int) -> None:
        self._last[site.stream.name] = number

    def receive(self, site: Site, step: CapturedStep) -> None:
        self._latest.append(step)
        self.received += 1

    def receive_bad(self, site: Site, bad: BadStep) -> None:
        self.bad = bad.step

    def receive_whole_bad(self, site: Site, step: CapturedStep) -> None:
        self.bad = step
        self.keep_for_the_window(step, is_bad=True)
        self._bad_site = site  # Only now, or this file could replace one with more batches.

    def refused(self, site: Site, number: int | None, why: str) -> None:
        self.why_not = why
        self.received += 1

    def missing(self, site: Site) -> int:
        return LATER_BATCHES + 1 - len(self.bad.batches) if self.bad and site is self._bad_site else 0

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None:
        if self.bad and (missing := self.missing(site)):
            fitting = [batch.arrays for batch in batches if self.bad.graph.fits(batch)]
            self.bad.batches += fitting[:missing]
            if not fitting or not self.missing(site):
                self._bad_site = None
                self.keep_for_the_window(self.bad, is_bad=True)
