"""Decides which steps are captured, and examines them on a thread of its own, within a budget of time."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import tensorflow as tf

from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.trials import TrialKind
from gradviz.diagnosis.trend import EARLY_STEPS, Trend
from gradviz.engine.capture.captured_step import CapturedStep, KeptBatch
from gradviz.engine.capture.capturer import Capturer
from gradviz.engine.capture.interpreter import on_the_host
from gradviz.engine.capture.recipients import Recipient
from gradviz.engine.capture.time_budget import SHARE, SHORT_RUN_SECONDS
from gradviz.engine.examine.step_trace import MOST_BYTES
from gradviz.engine.examine.stream_examiner import StreamExaminer
from gradviz.engine.examine.stream_steps import is_finite, next_after
from gradviz.engine.examine.trial_runner import TrialRunner
from gradviz.engine.watch.listener import StepListener
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site

MOST_ELEMENTS = 2**24
MOST_EAGER_OPS = 5000
_ON_REQUEST = 8  # With `--examine N`, the limits are this many times higher.
_MOST_STREAMS = 16
_CERTAIN_STREAMS = 4  # Their first and last steps are examined, whatever the budget.
_MOST_WAITING = 4
_ENOUGH_FOR_A_CURVE = 12
_FEWEST_STEPS_AT_REST = 50
_SECONDS_BETWEEN_CAPTURES, _WIDER_SPACING = 5, 1.6  # For those that come faster, after the early steps.
_EARLY_STEPS_OF_A_FIT = 64  # It tells of its end, so its last step is captured in any case.


class Examiner(Recipient, StepListener):
    def __init__(self, program: WatchedProgram, capturer: Capturer) -> None:
        self._program, self._recorder, self._capturer = program, program.recorder, capturer
        self._budget, every = capturer.recipients.budget, program.recorder.options.examine
        self._every = every if isinstance(every, int) else None
        self._leeway = 1 if self._every is None else _ON_REQUEST
        self.most_elements, self.most_eager_ops = MOST_ELEMENTS * self._leeway, MOST_EAGER_OPS * self._leeway
        self.streams: dict[Site, StreamExaminer] = {}
        self.trials = TrialRunner(program, self._budget.run)
        self._refused = weakref.WeakSet[Site]()
        self._steps_to_go: int | None = None  # For a stream that has yet to begin.
        self._rested_at = 0
        self._working = threading.RLock()
        self._has_work, self._is_over = threading.Event(), False
        self._thread: threading.Thread | None = None
        self._recorder.before_the_end(self._conclude)

    def may_want(self, site: Site) -> bool:
        if site not in self.streams and site not in self._refused:
            size = sum(weight.shape.num_elements() or 0 for weight in site.weights().values())
            if size > self.most_elements:
                self.refused(
                    site,
                    None,
                    f"its variables hold {size:,} numbers, and the limit is {self.most_elements:,}",
                )
            elif len(self.streams) >= _MOST_STREAMS:
                self.refused(site, None, f"only the first {_MOST_STREAMS} streams are")
        return site not in self._refused

    def next_step(self, site: Site | None) -> int | None:
        if site is None or (site not in self.streams and self.may_want(site)):
            return 0 if len(self.streams) < _CERTAIN_STREAMS or self._budget.allows(0) else None
        if site in self._refused or (stream := self.streams[site]).next_number is None:
            return None
        if self._every is None and not self._budget.allows_capturing:
            stream.next_number = max(stream.next_number, next_after(site.stream.steps_begun()))
        return (
            stream.next_number if stream.last_number is None else min(stream.next_number, stream.last_number)
        )

    def accept(self, site: Site, number: int) -> None:
        if site not in self.streams:
            stream = StreamExaminer(self._program, site, len(self.streams), MOST_BYTES * self._leeway)
            self.streams[site], stream.last_number = stream, self._steps_to_go and self._steps_to_go - 1
        stream = self.streams[site]
        seconds, stream.accepted_at = self._budget.run.seconds - stream.accepted_at, self._budget.run.seconds
        if self._every is not None:
            stream.next_number = (number // self._every + 1) * self._every
        else:
            is_early = number < (EARLY_STEPS if site.fitted() is None else _EARLY_STEPS_OF_A_FIT)
            is_hasty = not is_early and seconds < _SECONDS_BETWEEN_CAPTURES
            stream.next_number = int(_WIDER_SPACING * number) if is_hasty else next_after(number)
        if stream.last_number is not None and number >= stream.last_number:
            stream.last_number = None

    def receive(self, site: Site, step: CapturedStep) -> None:
        stream = self.streams[site]
        stream.kept.add(step)
        waiting = sum(step.number not in stream.kept.examined for step in stream.kept.steps)
        if self._every is not None and waiting > _MOST_WAITING:
            self._work()  # The training waits, so that none is lost.
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._work_until_closed, name="gradviz-examiner", daemon=True
            )
            with contextlib.suppress(RuntimeError):  # Python is shutting down. The end does all the work.
                self._thread.start()
        self._has_work.set()

    def refused(self, site: Site, number: int | None, why: str) -> None:
        stream = self.streams.get(site)
        if number is not None and stream and self._program_may_recover(stream):
            return
        if site not in self._refused:
            self._refused.add(site)
            which = "the later steps were not" if site.stream.info.get("terms") else "no step was"
            site.stream.describe({"unexamined": f"{which} examined: {why}"})

    def missing(self, site: Site) -> int:
        stream = self.streams.get(site)
        if stream is None or site in self._refused:
            return 0
        if not self._budget.allows_capturing:
            stream.kept.wants_early = False
            return 0
        return stream.kept.missing

    def follow(self, site: Site, batches: Sequence[KeptBatch]) -> None:
        if (stream := self.streams.get(site)) and stream.kept.steps:
            stream.kept.follow(batches)

    def end_announced(self, steps: int) -> None:
        self._steps_to_go = steps
        for site, stream in list(self.streams.items()):
            stream.last_number = site.stream.steps_begun() + steps - 1
        self._capturer.look_again()

    def site_retired(self, site: Site) -> None:
        self._refused.add(site)

    def close(self, error: BaseException | None) -> None:
        self._is_over = True
        self._has_work.set()
        if self._thread and self._thread.is_alive():
            self._thread.join()

    def at_rest(self) -> None:
        """The training is paused, and has been judged. Single steps do not each bring this work."""
        steps = self._recorder.writer.steps
        if steps > max(_FEWEST_STEPS_AT_REST, 1.25 * self._rested_at):
            self._rested_at = steps
            with self._program.attempt("The latest step was not examined"):
                self._capturer.hand_out()
            self._examine_the_latest()
            self._recorder.judge_at_rest()
            self._test_leads(lambda: None)
            self._recorder.catch_up(commit=True)

    def first_step(self) -> CapturedStep | None:
        """Of the stream that ran longest, with all the early batches."""
        stream = max(self._living(), key=lambda examiner: examiner.kept.steps[-1].number, default=None)
        if stream is None:
            return None
        first = stream.kept.steps[0]
        return replace(
            first,
            batches=[batch.arrays for batch in stream.kept.early if first.graph.fits(batch)] or first.batches,
        )

    def try_out(self, kind: TrialKind, stream: str | None) -> None:
        with self._working:
            self._capturer.hand_out()
            if kind == "fixes" and not self._is_over:
                self._examine_the_latest()
            self.trials.on_request(self._living(), stream, kind)

    def _conclude(self, reason: str, secure: Callable[[], None]) -> None:
        if reason == "stopped":
            return
        self._work()
        self._examine_the_latest()
        while waiting := [
            (examiner, step) for examiner in self._living() if (step := examiner.kept.most_telling())
        ]:
            stream, step = min(waiting, key=lambda pair: len(pair[0].kept.examined))
            if len(stream.kept.examined) >= _ENOUGH_FOR_A_CURVE or not self._budget.allows(
                stream.seconds_each
            ):
                break
            self._examine(stream, step)
        self._test_leads(secure)

    def _examine_the_latest(self) -> None:
        self._find_rivals()
        for index, stream in enumerate(self._living()):
            step, last = stream.kept.latest_usual, stream.kept.latest_finite
            if step and last and (index < _CERTAIN_STREAMS or self._budget.allows(stream.seconds_each)):
                if last is not step:
                    self._examine(stream, last)
                self._examine(stream, step, at_rest=True)

    def _test_leads(self, secure: Callable[[], None]) -> None:
        with self._working:
            self.trials.test_leads(self._living(), secure)

    def _living(self) -> list[StreamExaminer]:
        return [
            stream
            for stream in list(self.streams.values())
            if stream.next_number is not None and stream.kept.steps
        ]

    def _may_spend(self, seconds: float, at_least: float) -> bool:
        """While the training runs, half of the share is left for its end."""
        return self._budget.allows(seconds, SHARE / 2, at_least)

    def _program_may_recover(self, stream: StreamExaminer) -> bool:
        """One step of a stream may fail to be captured, as when a call finds the data at its end."""
        stream.failures += 1
        return stream.failures < 3 and (bool(stream.kept.steps) or stream.site.stream.steps_begun() == 0)

    def _work_until_closed(self) -> None:
        while self._has_work.wait() and not self._is_over:
            self._has_work.clear()
            self._work()

    def _work(self) -> None:
        at_least = 1.5 if self._recorder.options.debug else 0  # A window shows them as they come.
        for stream in self._living():
            waiting = [step for step in stream.kept.steps if step.number not in stream.kept.examined]
            for step in waiting:
                is_due = self._every is not None or step is stream.kept.steps[0]
                if is_due or (
                    step is waiting[-1]
                    and not self._is_over
                    and self._may_spend(stream.seconds_each, at_least)
                ):
                    self._find_rivals()
                    self._examine(stream, step)

    def _examine(self, stream: StreamExaminer, step: CapturedStep, at_rest: bool = False) -> None:
        with self._working:
            if (step.number in stream.kept.examined and not at_rest) or stream.next_number is None:
                return
            if not is_finite(step):
                stream.kept.examined.add(step.number)
                return
            with self._examining(stream), self._budget.spending("examining") as stopwatch:
                stream.examine(
                    step,
                    self._rival_trends(stream),
                    lambda: (
                        at_rest and self._budget.allows(stopwatch.seconds, at_least=2 * SHORT_RUN_SECONDS)
                    ),
                    at_rest,
                )
            stream.seconds_each = stream.seconds_each if at_rest else stopwatch.seconds

    @contextlib.contextmanager
    def _examining(self, stream: StreamExaminer) -> Iterator[None]:
        why: str | None = "gradviz failed"
        with self._recorder.attempt(f"The steps of {stream.site.stream.name} are not examined"):
            try:
                with self._program.looking_away(), on_the_host():
                    yield
                why = None
            except KnownLimit as limit:
                why = str(limit)
            except tf.errors.OpError as error:  # As for an op that only a GPU can run.
                why = f"an op cannot be run on the host ({error.message.rpartition('}} ')[2][:120]})"
            finally:
                if why:
                    stream.next_number = None
                    self.refused(stream.site, None, why)

    def _find_rivals(self) -> None:
        """One stream's loss runs through what another trains, while both go on: as in a GAN."""
        for stream in self._living():
            for rival in self._rivals_of(stream):
                for site in (stream.site, rival):
                    site.stream.describe({"has_rival": True})

    def _rivals_of(self, stream: StreamExaminer) -> list[Site]:
        moved = stream.moved_by_others()
        sites = (site for site in list(self._program.streams.sites) if site is not stream.site)
        return [site for site in sites if any(source.name in moved for source in list(site.members))]

    def _rival_trends(self, stream: StreamExaminer) -> list[Trend]:
        return [
            trend
            for site in self._rivals_of(stream)
            if (trend := self._recorder.trends.get(site.stream.name))
        ]


def try_on_request(examiner: Examiner | None, kind: TrialKind, stream: str | None) -> None:
    if examiner is None:
        raise InputError("Examining is off, so no step was captured to try a change on.")
    examiner.try_out(kind, stream)
