"""Who wants which steps: the folder of `--capture`, the examiner and the window."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.captured_step import BadStep, CapturedStep, KeptBatch
from gradviz.engine.capture.time_budget import TimeBudget
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site


class Recipient:
    """Each method does nothing unless it is overridden. They are called on the threads that train."""

    wants_bad_steps = False
    must_not_miss = False  # Then the variables are looked for anew before each eager step.
    most_elements = math.inf  # Of a step's state.
    most_eager_ops = sys.maxsize

    def may_want(self, site: Site) -> bool:
        """Asked as a step is traced, which is the only time to make room for its batch."""
        return True

    def next_step(self, site: Site | None) -> int | None:
        """The first step that it wants. None stands for a stream that has yet to begin."""
        return None

    def accept(self, site: Site, number: int) -> None:
        """This step, which is no earlier than `next_step`, is about to be captured."""

    def receive(self, site: Site, step: CapturedStep) -> None: ...

    def receive_bad(self, site: Site, bad: BadStep) -> None:
        """The run's first step that was not finite. This may come on the recorder's thread."""

    def receive_whole_bad(self, site: Site, step: CapturedStep) -> None:
        """The same step with its update, if that can be had."""

    def refused(self, site: Site, number: int | None, why: str) -> None:
        """That step cannot be captured, or with None, any step."""

    def missing(self, site: Site) -> int:
        """How many of the coming batches it wants."""
        return 0

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None: ...

    def finish(self) -> None:
        """No more steps will come."""


class Recipients:
    def __init__(self, program: WatchedProgram, budget: TimeBudget) -> None:
        self.all: list[Recipient] = []
        self.budget = budget
        self._program = program

    @property
    def of_bad_steps(self) -> list[Recipient]:
        return [recipient for recipient in self.all if recipient.wants_bad_steps]

    def next_step(self, site: Site | None) -> int | None:
        steps = (recipient.next_step(site) for recipient in self.all)
        return min((step for step in steps if step is not None), default=None)

    def due(self, site: Site | None, number: int) -> list[Recipient]:
        return [
            recipient
            for recipient in self.all
            if (step := recipient.next_step(site)) is not None and step <= number
        ]

    def accepting(self, site: Site, number: int) -> list[Recipient]:
        due = self.due(site, number)
        for recipient in due:
            recipient.accept(site, number)
        return due

    def with_room(self, site: Site, recipients: list[Recipient], elements: int) -> list[Recipient]:
        for recipient in (recipient for recipient in recipients if elements > recipient.most_elements):
            why = f"its variables hold {elements:,} numbers, and the limit is {recipient.most_elements:,}"
            recipient.refused(site, None, why)
        return [recipient for recipient in recipients if elements <= recipient.most_elements]

    def missing(self, site: Site) -> int:
        return max((recipient.missing(site) for recipient in self.all), default=0)

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None:
        for recipient in self.all if batches else ():
            recipient.follow(site, batches)

    def give_up(self, site: Site, why: str) -> None:
        for recipient in self.all:
            recipient.refused(site, None, why)

    @contextmanager
    def capturing(self, site: Site, number: int, recipients: Sequence[Recipient]) -> Iterator[None]:
        with self._program.attempt(f"Step {number:,} of {site.stream.name} is not captured"):
            try:
                yield
            except KnownLimit as limit:
                for recipient in recipients:
                    recipient.refused(site, number, str(limit))
