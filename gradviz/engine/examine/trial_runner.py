"""Runs trials while the training rests: by itself for a stream that is not learning, and when asked."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.formatting import format_number
from gradviz.core.trials import Trial, TrialKind, TrialResults
from gradviz.engine.capture.time_budget import Stopwatch
from gradviz.engine.examine.proof import best_of
from gradviz.engine.examine.stream_examiner import StreamExaminer
from gradviz.engine.examine.sweeps import sweep_clipping, sweep_rates
from gradviz.engine.examine.trials import Cancelled, Trials
from gradviz.engine.watch.program import WatchedProgram
from gradviz.messages.replies import TrialBegun, TrialsEnded

LEAST_SECONDS, SHARE_OF_THE_RUN = 30, 0.1


class TrialRunner:
    def __init__(self, program: WatchedProgram, run: Stopwatch) -> None:
        self._program, self._recorder, self._control, self._run = (
            program,
            program.recorder,
            program.recorder.control,
            run,
        )

    def test_leads(self, streams: Sequence[StreamExaminer], secure: Callable[[], None]) -> None:
        """`secure` makes the recording whole, in case the process is killed meanwhile."""
        deadline = time.monotonic() + self._seconds
        for stream in streams:
            if (
                stream.wants_trials
                and self._recorder.options.trials == "auto"
                and not self._recorder.has_synthetic_data
            ):
                secure()
                with self._recorder.attempt(f"No fix was tested on {stream.site.stream.name}"):
                    self._try(stream, deadline, stream.test_leads, is_asked_for=False)
            stream.publish(gives_untested=True)

    def on_request(self, streams: Sequence[StreamExaminer], name: str | None, kind: TrialKind) -> None:
        """Raises InputError."""
        stream = next((stream for stream in streams if name in (None, stream.site.stream.name)), None)
        if stream is None:
            raise InputError("No step of it was captured, so there is nothing to try a change on.")
        if kind == "fixes" and not any(lead.changes for lead in stream.leads.values()):
            raise InputError(
                "No finding has a fix that can be tried on a copy. Try other rates, or clipping."
            )

        def work(make_trials: Callable[[], Trials]) -> None:
            if kind == "fixes":
                stream.test_leads(make_trials, at_most_one=False)
            elif kind == "rates":
                sweep_rates(make_trials(), stream.trend.peak_rate if stream.trend else 0)
            else:
                sweep_clipping(make_trials())

        try:
            self._try(stream, time.monotonic() + self._seconds, work, is_asked_for=True)
        except KnownLimit as limit:
            raise InputError(f"It cannot be tried: {limit}.") from None

    @property
    def _seconds(self) -> float:
        return max(LEAST_SECONDS, SHARE_OF_THE_RUN * self._run.seconds)

    def _try(
        self,
        stream: StreamExaminer,
        deadline: float,
        work: Callable[[Callable[[], Trials]], None],
        is_asked_for: bool,
    ) -> None:
        made: list[Trials] = []
        control, announced, name = self._control, [""], stream.site.stream.name
        was_paused, was_stopped, control.trials_are_cancelled = (
            control.paused and not control.is_over,
            control.stopped,
            False,
        )

        def goes_on(change: str) -> bool:
            if change != announced[0]:
                announced[0] = change
                self._recorder.send(TrialBegun(name, change, deadline - time.monotonic()))
            is_resumed = was_paused and not control.is_held
            return not (
                control.trials_are_cancelled
                or is_resumed
                or control.stopped > was_stopped
                or (was_paused and control.requests and not is_asked_for)
            )

        @cache
        def make_trials() -> Trials:
            like = stream.kept.latest_usual or stream.kept.steps[0]
            made.append(
                Trials(
                    stream.kept,
                    like,
                    stream.trend,
                    deadline - time.monotonic(),
                    goes_on,
                )
            )
            return made[0]

        with self._reporting(name, made) as cut_short, self._program.looking_away():
            try:
                work(make_trials)
            except (Cancelled, KeyboardInterrupt):
                cut_short.append(
                    "The time was up." if time.monotonic() > deadline else "The trials were cancelled."
                )
                if not was_paused:
                    self._recorder.note(f"Not every fix was tested on {name}. {cut_short[0]}")

    @contextlib.contextmanager
    def _reporting(self, name: str, made: list[Trials]) -> Iterator[list[str]]:
        remarks: list[str] = []
        try:
            yield remarks
        finally:
            for trials in made:
                trials.close()
            done = made[0].done if made else []
            conclusion = _conclusion(done, made[0].data.is_held_out) if len(done) > 1 else ""
            self._recorder.send(
                TrialsEnded(TrialResults(name, done, " ".join([conclusion, *remarks]).strip()))
            )


def _conclusion(trials: list[Trial], is_held_out: bool) -> str:
    examples = (
        "examples that no copy trained on" if is_held_out else "the examples that the copies trained on"
    )
    if (best := best_of(trials)) is None:
        return (
            f"None of the changes lowered the loss by 5% in {len(trials[0].losses):,} steps, on {examples}."
        )
    subject = "the term that it should help" if best.is_of_one_term else "the loss"
    return (
        f"Best: {best.change}. After {len(best.losses):,} steps {subject} is {format_number(best.score)}, "
        f"against {format_number(trials[0].score)}, on {examples}."
    )
