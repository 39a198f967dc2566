"""Runs the steps of one training, from the model file to a complete recording."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failure_log import report_failure
from gradviz.core.failures import as_input_error
from gradviz.core.locations import is_ours
from gradviz.core.options import TrainOptions
from gradviz.engine.debugging.training import PlannedBranch, TrainingDebugger
from gradviz.engine.ops.devices import versions
from gradviz.engine.process import listeners
from gradviz.engine.recorder.recorder import Recorder
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training.captured_plan import CapturedPlan
from gradviz.engine.training.planning import make_plan
from gradviz.engine.training.saving import save_trained
from gradviz.engine.watch.watcher import Watcher
from gradviz.messages.replies import (
    Failed,
    Send,
)
from gradviz.messages.requests import (
    DebuggerRequest,
)


class Trainer:
    """Creating it checks the model, its data and the options. Only `run` writes files."""

    def __init__(self, options: TrainOptions, send: Send, control: RunControl) -> None:
        self._send = send
        self._control = control
        self._plan = make_plan(options)
        self._recorder: Recorder | None = None
        self._debugger = TrainingDebugger(self._plan, send, control) if options.debug else None

    def run(self) -> None:
        self._record(None)
        self._follow_branches()

    def serve(self, request: DebuggerRequest) -> None:
        """Answer the debugger's request after the run has ended."""
        if self._debugger:
            self._debugger.serve(request)
            self._follow_branches()

    def _follow_branches(self) -> None:
        while self._debugger and (branch := self._debugger.branch):
            self._debugger.branch = None
            self._record(branch)

    def _record(self, branch: PlannedBranch | None) -> None:
        plan = self._plan
        options, lineage = replace(plan.options, table=None), dict[str, Any]()  # A recording holds no data.
        if branch:
            start = branch.snapshot
            options = replace(options, out=branch.out, overwrite=False, steps=branch.end - start.number)
            lineage["parent"] = {"path": start.path, "step": start.step}
        recorder = self._recorder = Recorder(
            options,
            self._send,
            self._control,
            title=plan.loaded.title,
            source=plan.loaded.source,
            mode="train",
            settings=plan.settings(),
            synthetic_data=plan.task.is_synthetic,
            device=asdict(plan.placement.device),
            versions=versions(),
            **lineage,
        )
        reason = "failed"
        try:
            for note in plan.notes:
                recorder.note(note)
            with self._saving_on_failure(recorder), as_input_error("Training failed"):
                ending = self._train(recorder, branch)
            if options.save is not None and not (self._debugger and self._debugger.branch):
                self._save(recorder, Path(options.save), plan.options.overwrite)
            reason = ending
        except InputError as error:
            recorder.mask.learn_error(error)  # It may come from the user's data function.
            cause, text = error.__cause__, str(error)
            if cause and is_ours(traceback.extract_tb(cause.__traceback__)[-1].filename):
                text = report_failure(text.partition(": ")[0], cause, recorder.mask)
            recorder.writer.add_event("error", text)
            self._send(Failed(recorder.mask.text(text)))
        finally:
            if self._debugger:
                with recorder.attempt("The run's last step cannot be looked inside"):
                    self._debugger.end()
            recorder.close(reason)

    def abort(self) -> None:
        """Complete the recording from another thread, when a step holds up the exit."""
        if self._recorder is not None:
            self._recorder.close("stopped")

    @contextlib.contextmanager
    def _saving_on_failure(self, recorder: Recorder) -> Iterator[None]:
        """One damaged image must not cost the steps before it, nor they an earlier, whole model."""
        try:
            yield
        except InputError:
            recorder.catch_up()
            if (path := self._plan.options.save) is not None and recorder.writer.steps:
                with contextlib.suppress(InputError):  # The first failure is the one to tell.
                    self._save(recorder, Path(path), overwrite=False)
            raise

    def _save(self, recorder: Recorder, path: Path, overwrite: bool) -> None:
        recorder.note(save_trained(self._plan, path, overwrite).message)
        if self._debugger:
            self._debugger.set_unsaved(False)

    def _flaw_at(self, number: int) -> str | None:
        feed = self._plan.task.feed
        return feed.flaws.at(number) if feed else None

    def _train(self, recorder: Recorder, branch: PlannedBranch | None) -> str:
        plan = self._plan
        first = branch.snapshot.number if branch else 0
        make_listeners = partial(
            listeners.for_the_trainer,
            flaw_at=lambda step: self._flaw_at(first + step),
            on_examiner=self._debugger.take_examiner if self._debugger else lambda examiner: None,
        )
        with Watcher(recorder, make_listeners) as watcher:
            watcher.declare(plan.name, plan.graph, plan.variables)
            watcher.declare_tensors(plan.tensor_names)
            watcher.announce_end(recorder.options.steps if isinstance(recorder.options, TrainOptions) else 0)
            if isinstance(plan, CapturedPlan):
                plan.backend.watcher = watcher
            with plan.placement.scope():
                if self._debugger:
                    return self._debugger.train(recorder, watcher, branch)
                for step in range(plan.options.steps):
                    if not self._control.wait():
                        return "stopped"
                    plan.backend.step(plan.task.source.batch(step))
        return "done"
