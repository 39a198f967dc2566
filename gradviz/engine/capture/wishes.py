"""Which steps of each stream are still to be captured."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from gradviz.core.errors import KnownLimit
from gradviz.core.formatting import format_names
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site

_MOST_STREAMS = 8  # For each step. A program may make streams without end.


class Wishes:
    def __init__(self, program: WatchedProgram) -> None:
        self._program = program
        self._granted = dict.fromkeys(sorted(program.recorder.options.capture_steps), 0)
        self._last = weakref.WeakKeyDictionary[Site, float]()  # The last step that was captured.

    def open_for(self, site: Site | None) -> list[int]:
        """None stands for a stream that has yet to begin."""
        last = -1 if site is None else self._last.get(site, -1)
        return [step for step, count in self._granted.items() if step > last and count < _MOST_STREAMS]

    def take(self, site: Site, number: int) -> bool:
        """Whether to capture this step. It may stand in for one that lay in the middle of a call."""
        due = [step for step in self.open_for(site) if step <= number]
        for step in due:
            self._granted[step] += 1
            self._last[site] = number
            if step != number:
                self._program.recorder.note(
                    f"Step {step:,} of {site.stream.name} ran in one call with others, so step {number:,} "
                    "is captured in its place."
                )
        return bool(due)

    def give_up(self, site: Site, why: str) -> None:
        if steps := self.open_for(site):
            self._granted |= {step: self._granted[step] + 1 for step in steps}
            self._last[site] = float("inf")
            self._program.recorder.note(f"No step of {site.stream.name} is captured: {why}.")

    @contextmanager
    def capturing(self, site: Site, number: int) -> Iterator[None]:
        with self._program.attempt(f"Step {number:,} of {site.stream.name} is not captured"):
            try:
                yield
            except OSError as error:
                raise KnownLimit(f"its file cannot be written ({error.strerror})") from None

    def note_the_unmet(self) -> None:
        if unmet := [f"{step:,}" for step, count in self._granted.items() if not count]:
            self._program.recorder.note(f"The run ended before step {format_names(unmet)} could be captured.")
