"""Opens things and drives the engine. `poll` turns the engine's messages into changes of state."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from pathlib import Path

from gradviz.control.outputs import check_outputs, check_spares_inputs
from gradviz.control.paths import branch_path, new_recording_path
from gradviz.control.process import EngineProcess, describe_death
from gradviz.control.retry import RETRY_NOTE, CrashRetry, set_aside
from gradviz.core.errors import ExitStatus, InputError
from gradviz.core.model import ModelSummary
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.diagnosis.rules import open_judged
from gradviz.history.code import code_of_run
from gradviz.history.store import Code, remember
from gradviz.messages.replies import (
    Busy,
    DebuggerReply,
    Exited,
    Failed,
    Finished,
    Found,
    Loaded,
    ModelSaved,
    Noted,
    Paused,
    Printed,
    Reply,
    RequestRefused,
    Started,
    StateChanged,
    StepKept,
    StepSaved,
    TrialBegun,
    TrialsEnded,
    Tuned,
)
from gradviz.messages.requests import (
    ControlRequest,
    GoOn,
    LoadModel,
    PauseRun,
    Request,
    ResumeRun,
    Rewind,
    RunScript,
    RunTrials,
    SaveModel,
    SaveStep,
    SetBreakpoints,
    StepRun,
    StopRun,
    Train,
)
from gradviz.recording.reader import Recording
from gradviz.recording.writer import check_writable
from gradviz.ui.state.branch_steps import breakpoints_for_branch, pause_as_shown
from gradviz.ui.state.debugger import Debugger
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.step_files import StepFiles
from gradviz.ui.state.subjects import Options, Subject, name_of
from gradviz.ui.state.trying import Trying
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.state.workspace import Change, Workspace

_COMMIT_SECONDS = 0.1
_MOST_MESSAGES_A_POLL = 500  # A script that prints without end must not hold up the window.
_OUTCOMES = {"done": "Finished", "stopped": "Stopped", "failed": "Failed"}


class Phase(Enum):
    EMPTY = "Nothing open"
    LOADING = "Loading"
    IDLE = "Ready"
    STARTING = "Starting"
    RUNNING = "Running"
    PAUSED = "Paused"
    STOPPING = "Stopping"


class Runner:
    def __init__(self, workspace: Workspace, python: str | None = None) -> None:
        self.workspace = workspace
        self.debugger = Debugger(workspace, self._send_if_started)
        self.trying = Trying(workspace, self._send_if_started)
        self.step_files = StepFiles(self._send_if_started)
        self.python = python
        self.failed: Signal[str] = Signal()
        self.load_refused: Signal[tuple[TrainOptions, bool, Failed]] = Signal()  # And whether to start.
        self.trust_needed: Signal[tuple[str, ...]] = Signal()  # To run a model that loaded; the hazards.
        self.script_failed: Signal[int] = Signal()
        self.model_saved: Signal[str] = Signal()
        self.opened: Signal[Subject] = Signal()
        self.closing: Signal[None] = Signal()  # What is open is still there.
        self.printed: Signal[str | None] = Signal()  # None: a new run begins.
        self.phase = Phase.EMPTY
        self.options: Options | None = None  # None for a saved recording.
        self.title = self.progress = self.outcome = ""
        self.engine: EngineProcess | None = None
        self._engine_python = python
        self._crash_retry = CrashRetry()
        self._request: LoadModel | Train | None = None  # What to ask again after a crash.
        self.status = 0
        self._start_when_loaded = self._paused = False
        self._broke = False  # Whether a breakpoint paused the run, not the user.
        self._before_branch: Phase | None = None
        self._branch_status = 0
        self._after_saving: deque[Callable[[], object]] = deque()
        self._code: Code = {}  # The user's, as the run began.
        self._closing: list[threading.Thread] = []

    @property
    def busy(self) -> bool:
        return self.phase not in (Phase.EMPTY, Phase.LOADING, Phase.IDLE)

    @property
    def is_at_rest(self) -> bool:
        """Whether the run's tensors can be looked at: at a pause, and after a training's end."""
        if self.phase is Phase.PAUSED:
            return self.debugger.pause is not None
        return self.phase is Phase.IDLE and self.debugger.history is not None

    @property
    def script_step(self) -> int | None:
        """The number of the step that a script can give away: the paused one, or the one that it left."""
        if not isinstance(self.options, ScriptOptions):
            return None
        if self.phase is Phase.PAUSED:
            return self.debugger.pause.step if self.debugger.pause else None
        return self.step_files.kept.number if self.step_files.kept and not self.busy else None

    @property
    def can_go_on(self) -> bool:
        """Whether a training has ended, and its weights, optimizer and data position are still at hand."""
        if self.phase is not Phase.IDLE or self.outcome == _OUTCOMES["failed"]:  # It would fail again.
            return False
        return None not in (self.debugger.history, self.debugger.tuning, self.workspace.recording)

    @property
    def has_model_file(self) -> bool:
        """Whether a model is open that has inputs and can be saved, which a captured step cannot."""
        summary = self.workspace.summary
        return summary is not None and not summary.is_captured_step

    @property
    def can_save(self) -> bool:
        return self.has_model_file and self.debugger.tuning is not None

    @property
    def can_copy_code(self) -> bool:
        """A captured step's settings belong to its script, in which the lines would not fit."""
        return self.can_save

    @property
    def is_unsaved(self) -> bool:
        return self.has_model_file and self.debugger.is_unsaved

    @property
    def exit_status(self) -> int:
        """What the last run would have given without a window."""
        limits = [self.options.fail_on, self.options.stop_on] if self.options else []
        tripped = any(
            finding.reaches(limit) for finding in self.workspace.findings for limit in limits if limit
        )
        return self.status or (ExitStatus.FINDING if tripped else ExitStatus.DONE)

    def open(self, subject: Subject, start: bool = False) -> None:
        """Show a recording, or get ready to run a model or script. Raises InputError."""
        recording = open_judged(subject) if isinstance(subject, Path) else None
        self.close()
        self.title = name_of(subject)
        self.options = None if isinstance(subject, Path) else subject
        self._start_when_loaded = start
        if recording:
            self.workspace.show_recording(recording)
            remember(recording.path)
            reason = str(recording.meta.get("reason"))
            self.outcome = _OUTCOMES.get(reason, "Finished") if recording.complete else "Incomplete"
        if isinstance(subject, TrainOptions):
            self._send(LoadModel(subject))
            self.progress = "Starting TensorFlow…"
            self._enter(Phase.LOADING)
            return
        self._enter(Phase.IDLE)
        self.opened.emit(subject)
        if start and isinstance(subject, ScriptOptions):
            self.start(subject)

    def close(self) -> None:
        """Go back to having nothing open. That also cancels a load."""
        self.closing.emit(None)
        self.dismiss_engine()
        self.options, self.status, self._crash_retry = None, 0, CrashRetry()
        self.title = self.progress = self.outcome = ""
        self.workspace.reset()
        self.debugger.reset()
        self.trying.forget()
        self.step_files.forget()
        self.printed.emit(None)
        self._enter(Phase.EMPTY)

    def shut_down(self) -> None:
        """Wait for every engine to end, and read what the last one wrote on its way out."""
        self.dismiss_engine()
        for thread in self._closing:
            thread.join()
        self.step_files.close()
        with contextlib.suppress(InputError):
            self.workspace.refresh()

    def start(self, options: Options, paused: bool = False) -> None:
        """Begin a run. Raises InputError."""
        options.check()
        check_outputs(options)
        self._code = code_of_run(options)
        out = options.out or str(new_recording_path(self.title))
        sent = replace(options, out=out, commit_interval=_COMMIT_SECONDS, debug=True)
        if isinstance(sent, ScriptOptions) or self.python != self._engine_python:
            self.dismiss_engine()
        if isinstance(sent, ScriptOptions):
            sent.scratch = self.step_files.begin_run()
            self._send(RunScript(sent, paused, self.debugger.armed))
        else:
            sent.snapshot_megabytes = self.debugger.snapshot_megabytes
            self._send(Train(sent, paused, self.debugger.armed))
        self.debugger.forget_run()
        self.trying.forget()
        self.options, self._paused, self.status = options, paused, 0
        self.progress = self.outcome = ""
        self.printed.emit(None)
        if paused:
            self._send(StepRun())
        self._enter(Phase.STARTING)

    def set_python(self, python: str | None) -> None:
        self.python = python
        self.workspace.changed.emit(Change.RUN)

    def pause(self) -> None:
        self._control(PauseRun(), paused=True)

    def resume(self) -> None:
        self._control(ResumeRun(), paused=False)

    def step(self) -> None:
        if self.can_go_on:
            assert self.workspace.recording is not None
            self._branch(
                GoOn(self._branch_path()), self.workspace.recording.steps, "Going on…", self.exit_status
            )
        self._control(StepRun(), paused=True)
        self.workspace.set_follow(True)

    def rewind(self, number: int) -> None:
        """Go back to a snapshot, and begin a branch there, paused."""
        if self.is_at_rest and self.workspace.recording:
            self._branch(Rewind(number, self._branch_path()), number, "Going back…", ExitStatus.DONE)

    def save_model(self, path: Path, then: Callable[[], object]) -> None:
        """Write the weights as they are now, and call `then` if all goes well. Raises InputError."""
        if self.engine is None or self.options is None or self.debugger.tuning is None:
            raise InputError("The trained model is no longer loaded.")
        check_spares_inputs(path, self.options)
        check_writable(path, overwrite=True)
        self._after_saving.append(then)
        self._send(SaveModel(str(path.absolute())))

    def save_step(self, path: Path, then: Callable[[Path], object]) -> None:
        """Write `script_step`, and call `then` if all goes well. Raises InputError."""
        if self.options is None or self.script_step is None:
            raise InputError("The script has gone on, and that step is no longer at hand.")
        check_spares_inputs(path, self.options)
        check_writable(path, overwrite=True)
        (self.step_files.save_paused if self.busy else self.step_files.save_kept)(path, then)

    def stop(self) -> None:
        """Stop before the next step. Asked again, end the engine: a script may never reach that step."""
        if self.phase is Phase.STOPPING:
            self.dismiss_engine()
            self._end("Stopped")
        else:
            self._send(StopRun())
            self._enter(Phase.STOPPING)

    def poll(self) -> None:
        for _ in range(_MOST_MESSAGES_A_POLL):
            if not self.engine or not (reply := self.engine.receive()):
                break
            try:
                self._handle(reply)
            except InputError as error:
                self._refuse(Failed(str(error), error.code))

    def _handle(self, reply: Reply) -> None:
        self._judge_without_the_file(reply)
        match reply:
            case Busy(text):
                self.progress = text
                self.workspace.changed.emit(Change.RUN)
            case Printed(text):
                self.printed.emit(text)
            case Noted(text):
                self.printed.emit(f"gradviz: {in_window_words(text)}\n")
            case Loaded(summary):
                self._loaded(summary)
            case Started(path):
                self._started(Path(path))
            case ModelSaved(message, is_as_asked):
                self._saved(message, is_as_asked)
            case RequestRefused(SaveModel(), message):
                self._saved(message, False)
            case Finished() if self._before_branch:
                pass  # That was the parent.
            case Finished(reason) if isinstance(self.options, TrainOptions) and self.busy:
                self._end(_OUTCOMES.get(reason, "Finished"))
            case Failed():
                self._refuse(reply)
            case Exited(status):
                self._exited(status)
            case _ if isinstance(reply, DebuggerReply):
                self._debugged(reply)

    def _judge_without_the_file(self, reply: Reply) -> None:
        """Once the recording can take no more, as on a full disk, the findings come from the pipe."""
        workspace = self.workspace
        match reply:
            case Noted(text, is_lost=True):
                if self.phase is Phase.STARTING:  # What is shown is the last run's.
                    workspace.show_recording(None)
                workspace.lose_file(text)
            case Found(finding) if workspace.is_lost:
                workspace.add_unrecorded(finding)
            case Finished(outcome=outcome) if outcome and workspace.is_lost:
                workspace.set_unrecorded(outcome.findings)

    def _debugged(self, reply: DebuggerReply) -> None:
        match reply:
            case Paused(pause):
                reply = Paused(pause_as_shown(pause, self.workspace.first_step))
                if pause.reason and self.phase is Phase.RUNNING:
                    self._paused = self._broke = True
                    self._enter(Phase.PAUSED)
                self.workspace.refresh()
            case StateChanged("running"):
                self.debugger.leave_pause()
                if self._broke and self.phase is Phase.PAUSED:  # It was told to go on as it broke.
                    self._paused = self._broke = False
                    self._enter(Phase.RUNNING)
            case Tuned() if self.debugger.tuning:
                self._request = None  # Asking again after a crash would lose the change.
            case RequestRefused(Rewind() | GoOn() as request, message) if self._before_branch:
                phase, self._before_branch, self.progress = self._before_branch, None, ""
                self._enter(phase)
                self._send_if_started(SetBreakpoints(self.debugger.armed))
                if isinstance(request, GoOn):
                    self.failed.emit(message)
                    return
        if isinstance(reply, RequestRefused):
            reply = replace(reply, message=in_window_words(reply.message))
        match reply:
            case TrialBegun() | TrialsEnded() | RequestRefused(RunTrials()):
                self.trying.handle(reply)
            case StepKept() | StepSaved() | RequestRefused(SaveStep()):
                self.step_files.handle(reply)
            case _:
                self.debugger.handle(reply)

    def _saved(self, message: str, is_as_asked: bool) -> None:
        then = self._after_saving.popleft()
        if is_as_asked:
            self.model_saved.emit(message)
            then()
        else:
            self.failed.emit(in_window_words(message))

    def _forget_model(self) -> None:
        self._after_saving.clear()
        self.trying.lose_engine()
        self.debugger.forget_run()

    def _branch_path(self) -> str:
        assert self.workspace.recording is not None
        return str(branch_path(self.workspace.recording.path))

    def _branch(self, request: Rewind | GoOn, first_step: int, progress: str, status: int) -> None:
        # The branch's breakpoints go first, since it may take a step at once.
        self._send(breakpoints_for_branch(self.debugger.armed, first_step))
        self._send(request)
        self._before_branch, self._paused, self._broke = self.phase, True, False
        self._request, self.debugger.refusal = None, ""
        self.progress, self._branch_status = progress, status
        self._enter(Phase.STARTING)

    def _loaded(self, summary: ModelSummary) -> None:
        self.workspace.show_summary(summary)
        if self.phase is not Phase.LOADING or not isinstance(options := self.options, TrainOptions):
            return
        if options.variables is not None:
            self.workspace.check_only(options.variables)
        elif options.select is not None:
            self.workspace.set_filter(options.select, options.match)
            self.workspace.check_only_matching()
        self._enter(Phase.IDLE)
        self.opened.emit(options)
        if self._start_when_loaded:
            self.start(options)

    def _started(self, path: Path) -> None:
        assert self.options is not None
        self.options = replace(self.options, out="", overwrite=False)  # Each run has a file of its own.
        if self._before_branch:
            self._before_branch, self.progress, self.outcome, self.status = None, "", "", self._branch_status
            self.debugger.leave_pause()
        self.workspace.show_recording(Recording(path))
        remember(path, self._code)
        if self.phase is Phase.STARTING:
            self._enter(Phase.PAUSED if self._paused else Phase.RUNNING)

    def _refuse(self, failure: Failed) -> None:
        options, loading = self.options, self.phase is Phase.LOADING
        if loading:
            self.close()
        elif isinstance(options, ScriptOptions):
            self.dismiss_engine()
        self.status = ExitStatus.BAD_INPUT
        if loading and isinstance(options, TrainOptions):
            self.load_refused.emit((options, self._start_when_loaded, failure))
            return
        self._end(_OUTCOMES["failed"])
        if failure.code == "needs_trust":
            self.trust_needed.emit(failure.hazards)
        else:
            self.failed.emit(in_window_words(failure.message))

    def _exited(self, status: int) -> None:
        assert self.engine is not None
        death = describe_death(status, self.engine.output_tail)
        self.engine = None
        if was_unsaved := self.is_unsaved:
            death += "\n\nThe trained weights were not saved, and are lost."
        self._forget_model()
        stopped = self.phase is Phase.STOPPING
        if isinstance(self.options, ScriptOptions) and status >= 0:
            self.status = 0 if stopped else status
            self._end("Stopped" if stopped else f"Exit status {status}" if status else "Finished")
            if self.status:
                self.script_failed.emit(status)
            return
        if self.phase not in (Phase.IDLE, Phase.STOPPING) and self._retry(status):
            return
        if self.phase is Phase.LOADING:
            self.close()
        elif self.busy:
            if self.phase is not Phase.STARTING and self.workspace.recording:
                death += f"\n\nThe steps so far are kept, here and in {self.workspace.recording.path}."
            self._end("Engine died")
            self.workspace.judge_killed_run()
        elif not was_unsaved:
            return  # Nothing was lost, and the next run starts another engine.
        self.status = ExitStatus.ENGINE_DIED
        self.failed.emit(death)

    def _retry(self, status: int) -> bool:
        """After a native crash with a model, ask another engine the same, without oneDNN."""
        if not (self._request and isinstance(self.options, TrainOptions) and self._crash_retry.take(status)):
            return False
        self.progress = note = RETRY_NOTE
        if self.phase in (Phase.RUNNING, Phase.PAUSED) and (recording := self.workspace.recording):
            self.workspace.show_recording(None)  # Windows renames no open file.
            with contextlib.suppress(OSError):
                note += f" {set_aside(recording.path)}."
        self.workspace.add_note(note)
        if isinstance(self._request, Train):
            self._request = replace(self._request, paused=self._paused, breakpoints=self.debugger.armed)
        self._send(self._request)
        self._enter(Phase.STARTING if self.busy else Phase.LOADING)
        return True

    def _control(self, request: ControlRequest, paused: bool) -> None:
        self._send(request)
        self._paused, self._broke = paused, False
        self.debugger.leave_pause()
        if self.phase in (Phase.RUNNING, Phase.PAUSED):
            self._enter(Phase.PAUSED if paused else Phase.RUNNING)

    def _end(self, outcome: str) -> None:
        self.outcome, self._before_branch = outcome, None
        self.debugger.leave_pause()
        self._enter(Phase.IDLE)
        self.workspace.refresh()

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self.workspace.changed.emit(Change.RUN)

    def _send(self, request: Request) -> None:
        if self.engine is None:
            self.engine, self._engine_python = (
                EngineProcess(self.python, environment=self._crash_retry.environment),
                self.python,
            )
        if isinstance(request, LoadModel | Train):
            self._request = request
        self.engine.send(request)

    def _send_if_started(self, request: Request) -> None:
        if isinstance(request, SetBreakpoints):
            request = breakpoints_for_branch(self.debugger.armed, self.workspace.first_step)
        if self.engine:
            self.engine.send(request)

    def dismiss_engine(self) -> None:
        """Let the engine finish its recording and exit, without waiting for that."""
        if self.engine:
            closing = threading.Thread(target=self.engine.close, name="gradviz-engine-close")
            closing.start()
            self._closing = [*(process for process in self._closing if process.is_alive()), closing]
            self.engine = self._before_branch = None
            self._forget_model()
