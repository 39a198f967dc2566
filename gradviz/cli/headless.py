"""Trains a model or watches a script without a window."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gradviz.cli.engine import POLL_SECONDS, EngineDied
from gradviz.cli.progress import Progress, finding_line, findings_table
from gradviz.cli.terminal import is_interactive, say
from gradviz.control.group_signal import GroupSignalDetector
from gradviz.control.paths import new_recording_path
from gradviz.control.process import EngineProcess, describe_death
from gradviz.control.retry import RETRY_NOTE, CrashRetry, set_aside
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.findings import Finding, root_first
from gradviz.core.formatting import format_count
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.diagnosis.outcome import UNWATCHED, Outcome
from gradviz.history.code import code_of_run
from gradviz.history.store import remember
from gradviz.messages.replies import (
    Busy,
    Exited,
    Failed,
    Finished,
    Found,
    Noted,
    Started,
    TrialBegun,
)
from gradviz.messages.requests import (
    Quit,
    RunScript,
    StopRun,
    Train,
)

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@dataclass
class _Ending:
    recording: Path | None = None
    recorded: Outcome = field(default_factory=Outcome)
    judged: Outcome | None = None  # From `Finished`. It goes beyond a file that could not be written.
    announced: list[Finding] = field(default_factory=list)
    has_unwatched: bool = False
    is_lost: bool = False  # Whether the file could not be written to the end.
    reason: str | None = None  # From `Finished`.
    error: str | None = None
    status: int = 0  # The engine's own.
    output: str = ""

    @property
    def outcome(self) -> Outcome:
        if self.judged:
            return self.judged
        # The engine died or stopped watching, perhaps before the file had all that it announced.
        stored = {(finding.kind, finding.stream) for finding in self.recorded.findings}
        more = [finding for finding in self.announced if (finding.kind, finding.stream) not in stored]
        gaps = dict.fromkeys(
            [*[UNWATCHED] * self.has_unwatched, *self.recorded.gaps, "the run's end was not judged"]
        )
        return Outcome(self.recorded.steps, tuple(root_first([*self.recorded.findings, *more])), tuple(gaps))


def run_headless(options: TrainOptions | ScriptOptions, python: str | None) -> int:
    """Return the exit status, or raise InputError or EngineDied once the findings have been shown."""
    is_script = isinstance(options, ScriptOptions)
    if not options.out:
        subject = options.script if isinstance(options, ScriptOptions) else options.model or options.example
        options = replace(options, out=str(new_recording_path(subject or "")))
    retry = CrashRetry()
    with _catching_signals() as signals:
        ending = _Attempt(options, python, signals).run()
        died_training = not (is_script or signals or ending.reason or ending.error)
        if died_training and retry.take(ending.status):
            say(RETRY_NOTE)
            if ending.recording and ending.recorded.steps:
                say(set_aside(ending.recording))
            elif ending.recording:
                ending.recording.unlink(missing_ok=True)
            ending = _Attempt(options, python, signals, retry.environment).run()
    _sum_up(ending)
    if ending.error is not None:
        raise InputError(ending.error)
    if is_script and ending.status > 0:
        return ending.status
    if is_script and -ending.status in _ENDING_SIGNALS:
        return 128 - ending.status
    if signals and not is_script:  # A script that deals with a signal itself chooses its own status.
        return 128 + signals[0]
    if ending.status < 0 if is_script else ending.reason is None:
        raise EngineDied(describe_death(ending.status, ending.output))
    limits = [limit for limit in (options.fail_on, options.stop_on) if limit]
    findings = [*ending.outcome.findings, *([] if ending.judged else ending.announced)]
    if any(finding.reaches(limit) for finding in findings for limit in limits):
        return ExitStatus.FINDING
    if ending.reason == "stopped" and not is_script:
        if options.stop_on:  # By a finding that later steps withdrew.
            return ExitStatus.FINDING
        raise EngineDied("A signal from another process stopped the engine before its last step.")
    return ExitStatus.DONE


def _sum_up(ending: _Ending) -> None:
    outcome = ending.outcome
    steps = format_count(outcome.steps, "step")
    if ending.is_lost:
        where = (
            f"The recording is incomplete: {ending.recording}"
            if ending.recording
            else "There is no recording."
        )
        say(f"Judged {steps}. {where}")
    elif ending.recording:
        say(f"Recorded {steps} in {ending.recording}")
        if not ending.judged:
            say("The recording is incomplete: later steps and their findings are missing.")
    if outcome.steps or outcome.findings or ending.has_unwatched:
        is_clear = not any(finding.reaches("warning") for finding in outcome.findings)
        for text in (*outcome.learning, *outcome.unexamined, *[outcome.checked] * is_clear):
            if text:
                say(text)
        say(findings_table(outcome.findings, outcome.gaps))


class _Attempt:
    """One engine, from its start to its exit."""

    def __init__(
        self,
        options: TrainOptions | ScriptOptions,
        python: str | None,
        signals: list[int],
        environment: dict[str, str] | None = None,
    ) -> None:
        self._options = options
        self._is_script = isinstance(options, ScriptOptions)
        self._signals = signals
        self._signals_obeyed = 0
        self._ending = _Ending()
        self._code = code_of_run(options)  # Now, since the user may edit it while TensorFlow loads.
        self._progress: Progress | None = None
        self._group_signal = GroupSignalDetector() if self._is_script else None
        self._engine = EngineProcess(python, share_terminal=self._is_script, environment=environment)

    def run(self) -> _Ending:
        options = self._options
        try:
            self._engine.send(RunScript(options) if isinstance(options, ScriptOptions) else Train(options))
            while self._take_message():
                self._obey_signals()
        finally:
            self._engine.close()
            if self._group_signal:
                self._group_signal.close()
            if self._progress:
                self._ending.recorded = self._progress.close()
        return self._ending

    def _take_message(self) -> bool:
        """Deal with the next message, or move the bar if none comes. Return whether more will come."""
        ending = self._ending
        match self._engine.receive(POLL_SECONDS):
            case Started(path):
                ending.recording = Path(path)
                remember(ending.recording, self._code)
                steps = self._options.steps if isinstance(self._options, TrainOptions) else None
                self._progress = Progress(ending.recording, steps)
            case Busy(text) if is_interactive():
                self._say(text)
            case TrialBegun(_, change, seconds):
                self._say(f"Trying on a copy, for {seconds:.0f} s at most (Ctrl-C skips this): {change}.")
            case Noted(text, unwatched):
                ending.has_unwatched |= unwatched
                self._say(text)
            case Found(finding):
                ending.announced.append(finding)
                self._say(finding_line(finding))
            case Failed(text):
                ending.error = text
                if ending.recording is None:
                    self._dismiss()
            case Finished(reason, judged, is_lost):
                ending.reason, ending.judged, ending.is_lost = reason, judged, is_lost
                self._dismiss()
            case Exited(status):
                ending.status, ending.output = status, self._engine.output_tail
                return False
            case _ if self._progress:
                self._progress.update()
        return True

    def _dismiss(self) -> None:
        if not self._is_script:  # A script ends by itself, and may have work left after its last step.
            self._engine.send(Quit())

    def _obey_signals(self) -> None:
        if len(self._signals) == self._signals_obeyed:
            return
        self._signals_obeyed = len(self._signals)
        if self._group_signal:  # A script gets the signal itself, exactly once.
            if not self._group_signal.reached_the_group():
                self._engine.send_signal(self._signals[-1])
            return
        # A closing terminal or a job scheduler can send several signals; only Ctrl-C twice means "now".
        if self._ending.recording is None or self._signals.count(signal.SIGINT) > 1:
            self._engine.close()
        else:
            self._say("Stopping after this step.")
            self._engine.send(StopRun())

    def _say(self, text: str) -> None:
        text = f"gradviz: {text}" if self._is_script else text  # Among the script's own output.
        (self._progress.say if self._progress else say)(text)


@contextlib.contextmanager
def _catching_signals() -> Iterator[list[int]]:
    """Collect the signals that would end this process. One that is ignored, as under nohup, stays so."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in _ENDING_SIGNALS
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
