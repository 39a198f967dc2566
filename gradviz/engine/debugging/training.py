"""Runs a training's steps for a window: it breaks, looks inside, changes settings and goes back.

A step is never split in two. While a breakpoint is armed, the state before each step is kept and the step
runs whole; on a hit that state is put back, and the one after the step waits until the run goes on.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.inspection import Query
from gradviz.core.tuning import History, Pause, SnapshotInfo
from gradviz.engine.debugging.access import TrainingAccess
from gradviz.engine.debugging.breaker import Breaker, Hit
from gradviz.engine.debugging.session_access import SessionAccess
from gradviz.engine.debugging.snapshots import Snapshot, Snapshots, State
from gradviz.engine.debugging.tape_access import TapeAccess
from gradviz.engine.debugging.training_insides import TakenStep, TrainingInsides
from gradviz.engine.debugging.views import Viewer
from gradviz.engine.examine.examiner import Examiner, try_on_request
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training.differentiation import choose_variables
from gradviz.engine.training.plan import Plan
from gradviz.engine.training.planning import AnyPlan
from gradviz.engine.training.saving import save_trained
from gradviz.engine.watch.watcher import Watcher
from gradviz.messages.replies import (
    HistoryChanged,
    Inspected,
    ModelSaved,
    Paused,
    RequestRefused,
    Send,
    Tuned,
    UnsavedChanged,
)
from gradviz.messages.requests import (
    ChangeSettings,
    DebuggerRequest,
    GoOn,
    InspectTensor,
    Rewind,
    RunTrials,
    SaveModel,
)
from gradviz.recording.writer import check_writable


@dataclass(frozen=True)
class PlannedBranch:
    snapshot: Snapshot
    out: str
    end: int  # The number of the step after its last.
    goes_on: bool = False  # From where the run ended, and so with nothing to repeat.


@dataclass(frozen=True)
class _Live:
    """What lasts only as long as one recording."""

    recorder: Recorder
    watcher: Watcher
    breaker: Breaker


class TrainingDebugger:
    def __init__(self, plan: AnyPlan, send: Send, control: RunControl) -> None:
        self.branch: PlannedBranch | None = None  # Set by a request to rewind, for the trainer to begin.
        self._plan, self._send, self._control = plan, send, control
        self._access: TrainingAccess = TapeAccess(plan) if isinstance(plan, Plan) else SessionAccess(plan)
        self._snapshots = Snapshots(plan.options.snapshot_megabytes * 10**6)
        self._tuning = plan.tuning()
        self._first = self._next = 0  # Steps count on through branches. A recording starts at `_first`.
        self._end = plan.options.steps
        self._path = ""
        self._is_unsaved = False
        self._live: _Live | None = None
        self._taken: TakenStep | None = None
        self._hit: Hit | None = None
        self._viewer: Viewer | None = None
        self._examiner: Examiner | None = None  # It outlasts its recording, for trials.

    def train(self, recorder: Recorder, watcher: Watcher, branch: PlannedBranch | None) -> str:
        """Call it in the placement's scope. Return the reason for the end."""
        live = self._live = _Live(recorder, watcher, Breaker(recorder))
        self._path = str(Path(recorder.options.out).absolute())
        try:
            if branch:
                self._go_back(live, branch)
            elif not isinstance(self._plan, Plan):
                self._plan.backend.prepare()  # Now, while the hooks look on.
            self._announce_tuning()
            return self._run(live)
        finally:
            self._live = None

    def take_examiner(self, examiner: Examiner) -> None:
        self._examiner = examiner

    def end(self) -> None:
        """The last step and the snapshots stay at hand after the run."""
        self._read_after()
        self._send(HistoryChanged(self._history()))

    def serve(self, request: DebuggerRequest) -> bool:
        """Return whether the present recording goes on."""
        try:
            match request:
                case InspectTensor(query):
                    self._inspect(query)
                case ChangeSettings(settings):
                    self._change(settings)
                case Rewind(number, out):
                    self.branch = self._plan_branch(number, out)
                case GoOn(out):
                    self.branch = self._plan_going_on(out)
                case SaveModel(path):
                    self._save(Path(path))
                case RunTrials(kind, stream):
                    try_on_request(self._examiner, kind, stream)
        except InputError as error:
            self._send(RequestRefused(request, str(error)))
        return self.branch is None

    def set_unsaved(self, is_unsaved: bool) -> None:
        """Tell the window whether the weights hold training that no file has."""
        if is_unsaved != self._is_unsaved:
            self._is_unsaved = is_unsaved
            self._send(UnsavedChanged(is_unsaved))

    def _run(self, live: _Live) -> str:
        plan, control, breaker, steps = self._plan, self._control, live.breaker, self._end
        while self._next < steps or (self._taken and self._taken.held):
            # A pause takes one more step, with care, so that there is one to look inside.
            overruns = (
                control.paused and self._taken is None and self._next > self._first and not control.stopped
            )
            if not overruns and not control.wait(self.serve, self._rest):
                return "stopped"
            self._let_go()
            if self._next == steps:
                break
            breaker.arm(control.breakpoints)
            number, batch = self._next, plan.task.source.batch(self._next)
            self._taken = None
            if self._snapshots.is_due(number):
                self._snapshot(number, self._state)
            is_watched = bool(breaker.armed) and breaker.watches(number - self._first)
            if is_watched or control.paused:
                taken = TakenStep(number, batch, self._tuning, self._state())
                taken.kept, self._taken = self._access.step(batch), taken
            else:
                last = TakenStep(number, batch, self._tuning, self._state()) if number == steps - 1 else None
                plan.backend.step(batch)
                self._taken = last
            self._next += 1
            self.set_unsaved(self._is_unsaved or self._tuning is not None)
            if is_watched and (hit := breaker.take()):
                self._hit = hit
                live.recorder.writer.add_event("break", hit.text, 0, number - self._first)
                self._hold()
                control.halt()
        return "done"

    def _hold(self) -> None:
        assert self._taken is not None
        self._read_after()
        with self._aside():
            self._access.load(self._taken.before)
        self._taken.held = True

    def _let_go(self) -> None:
        self._hit = self._viewer = None
        if (taken := self._taken) and taken.held:
            with self._aside():
                self._access.load(taken.after)
            taken.held = False
            self.set_unsaved(self._tuning is not None)

    def _rest(self) -> None:
        assert self._live is not None
        self._read_after()
        taken, hit, pause = self._taken, self._hit, Pause()
        if taken:
            self._snapshot(taken.number, lambda: taken.before)
            pause = Pause(step := taken.number - self._first)
            if hit:
                pause = Pause(step, hit.text, step, None, hit.variables, held=True)
        self._live.recorder.judge_at_rest()
        self._send(HistoryChanged(self._history()))
        self._send(Paused(pause))
        if self._examiner and not hit:
            self._examiner.at_rest()

    def _inspect(self, query: Query) -> None:
        self._read_after()
        if self._viewer is None:
            insides = TrainingInsides(self._plan, self._access, self._taken)
            self._viewer = Viewer(insides.names, insides.read)
        with self._aside():
            self._send(Inspected(self._viewer.answer(query)))

    def _change(self, settings: dict[str, Any]) -> None:
        """`settings` are fields of the options. After the run's end, they are for the next branch."""
        plan, old, live = self._plan, self._tuning, self._live
        if old is None:
            raise InputError("This run trains no variable, so it has no settings to change.")
        options = replace(plan.options, **settings)
        options.check()
        names = plan.differentiation.variables
        if "variables" in settings:
            names = choose_variables([variable for variable, _ in plan.variables], options)
            if plan.differentiation.tensors and names != plan.differentiation.variables:
                raise InputError("A run that also differentiates by tensors cannot change its variables.")
        if options == plan.options:
            return
        self._read_after()
        if live:
            live.recorder.catch_up()  # The old step's probe goes with it.
        state = self._state()
        with as_input_error("The change cannot be made"), self._scope():
            plan.retune(options, names)
        if live:
            live.watcher.forget_old_steps()
        with self._aside():
            self._access.load(state)
        self._tuning, self._viewer = plan.tuning(), None
        taken = self._taken if self._taken and self._taken.held else None
        if live and self._tuning and (text := self._tuning.changes_since(old)):
            step = (taken.number if taken else self._next) - self._first
            live.recorder.writer.add_event("change", text, 0, step, **settings)
        if live and taken:
            self._take_again(live, taken)
        self._announce_tuning()
        if live and taken:
            self._rest()
        else:
            self._send(HistoryChanged(self._history()))

    def _take_again(self, live: _Live, taken: TakenStep) -> None:
        """The update that waits is made anew with the new settings, and replaces the old in the recording."""
        self._taken = taken = TakenStep(taken.number, taken.batch, self._tuning, self._state())
        with live.recorder.held_back():
            live.watcher.take_back_step()
            taken.kept = self._access.step(taken.batch)
        live.breaker.take()
        self._hold()

    def _plan_branch(self, number: int, out: str) -> PlannedBranch:
        snapshot = next((snapshot for snapshot in self._snapshots.kept if snapshot.number == number), None)
        if snapshot is None:
            raise InputError("That snapshot has made room for newer ones. Choose another.")
        return self._branch_from(snapshot, out)

    def _plan_going_on(self, out: str) -> PlannedBranch:
        """A complete recording takes no more steps, so they go to a branch from the present state."""
        # A stop at a breakpoint has discarded that step's update.
        number = self._taken.number if self._taken and self._taken.held else self._next
        now = Snapshot(number, self._path, number - self._first, self._state(), self._tuning)
        return replace(self._branch_from(now, out), goes_on=True)

    def _branch_from(self, snapshot: Snapshot, out: str) -> PlannedBranch:
        """It runs to the planned end, or from there as many steps again."""
        check_writable(Path(out), overwrite=False)
        steps = self._plan.options.steps
        return PlannedBranch(snapshot, out, (snapshot.number // steps + 1) * steps)

    def _save(self, path: Path) -> None:
        """The window has asked about a file that exists."""
        self._plan.check_saving(path)
        with self._aside():
            saved = save_trained(self._plan, path, overwrite=True)
        self.set_unsaved(False)
        self._send(ModelSaved(saved.message, saved.is_as_asked))

    def _go_back(self, live: _Live, branch: PlannedBranch) -> None:
        plan, snapshot, self._end = self._plan, branch.snapshot, branch.end
        self._taken = self._viewer = self._hit = None
        self._first = self._next = snapshot.number
        self._snapshots.forget_after(snapshot.number)
        plan.retune(
            plan.options, plan.differentiation.variables
        )  # A fresh optimizer, and a step for the new hooks.
        with self._aside():
            self._access.load(snapshot.state)
        if branch.goes_on:
            return
        self.set_unsaved(snapshot.number > 0 and self._tuning is not None)
        if text := self._changes_since(snapshot):
            live.recorder.writer.add_event("change", text, 0, 0)
        for caveat in self._caveats():
            live.recorder.note(caveat)

    def _snapshot(self, number: int, read: Callable[[], State]) -> None:
        self._snapshots.add(number, self._path, number - self._first, read, self._tuning)

    def _history(self) -> History:
        store = self._snapshots
        kept = (
            SnapshotInfo(snapshot.number, snapshot.path, snapshot.step, self._changes_since(snapshot))
            for snapshot in store.kept
        )
        return History(tuple(kept), store.bytes_each, store.budget_bytes, self._caveats())

    def _changes_since(self, snapshot: Snapshot) -> str:
        now, then = self._tuning, snapshot.tuning
        return now.changes_since(then) if now and then and now is not then else ""

    def _caveats(self) -> tuple[str, ...]:
        caveats, feed = [], self._plan.task.feed
        if self._access.random_ops:
            caveats.append(
                f"The state of this model's {format_names(self._access.random_ops)} ops cannot be restored. "
                "A branch draws other random numbers, as for dropout, so it does not repeat its parent's "
                "steps."
            )
        if feed is not None and feed.comes_from_code:
            caveats.append(
                "The data's function is run again from its start. If it shuffles or augments at random, a "
                "branch gets other batches than its parent."
            )
        return tuple(caveats)

    def _announce_tuning(self) -> None:
        self._send(Tuned(self._tuning, self._plan.suffix))

    def _read_after(self) -> None:
        if self._taken and not self._taken.after:
            self._taken.after = self._state()

    def _state(self) -> State:
        with self._aside():
            return self._access.state()

    def _scope(self) -> Any:
        return contextlib.nullcontext() if self._live else self._plan.placement.scope()

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """Our own reads and gradients are no part of the run."""
        with self._live.watcher.looking_away() if self._live else self._scope():
            yield
