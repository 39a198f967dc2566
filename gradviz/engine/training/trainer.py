"""Runs the steps of one training, from the model file to a complete recording."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.channel import Message
from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.debugging.training import Branch, TrainingDebugger
from gradviz.engine.devices import versions
from gradviz.engine.failures import as_input_error
from gradviz.engine.gate import Gate
from gradviz.engine.hooks.watcher import Watcher
from gradviz.engine.recorder import Recorder, Send
from gradviz.engine.training.outputs import check_outputs
from gradviz.engine.training.planning import make_plan


class Trainer:
    """Creating it checks all input. Only `run` writes files."""

    def __init__(self, options: TrainOptions, send: Send, gate: Gate) -> None:
        self._send = send
        self._gate = gate
        check_outputs(options)
        self._plan = make_plan(options)
        self._recorder: Recorder | None = None
        self._debugger = TrainingDebugger(self._plan, send, gate) if options.debug else None

    def run(self) -> None:
        self._record(None)
        self._follow_branches()

    def serve(self, request: Message) -> None:
        """Answer the debugger's request after the run has ended."""
        if self._debugger:
            self._debugger.serve(request)
            self._follow_branches()

    def _follow_branches(self) -> None:
        while self._debugger and (branch := self._debugger.branch):
            self._debugger.branch = None
            self._record(branch)

    def _record(self, branch: Branch | None) -> None:
        plan = self._plan
        options, lineage = plan.options, dict[str, Any]()
        if branch:
            start = branch.snapshot
            options = replace(options, out=branch.out, overwrite=False, steps=options.steps - start.number)
            lineage["parent"] = {"path": start.path, "step": start.step}
        recorder = self._recorder = Recorder(
            options,
            self._send,
            self._gate,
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
            with as_input_error("Training failed"):
                ending = self._train(recorder, branch)
            if options.save is not None and not (self._debugger and self._debugger.branch):
                self._save(recorder, Path(options.save), is_branch=branch is not None)
            reason = ending
        except InputError as error:
            recorder.writer.add_event("error", str(error))
            self._send("error", message=str(error))
        finally:
            if self._debugger:
                with recorder.attempt("The run's last step cannot be looked inside"):
                    self._debugger.end()
            recorder.close(reason)

    def abort(self) -> None:
        """Complete the recording from another thread, when a step holds up the exit."""
        if self._recorder is not None:
            self._recorder.close("stopped")

    def _save(self, recorder: Recorder, path: Path, is_branch: bool) -> None:
        if is_branch and (path.is_dir() or (path.exists() and not self._plan.options.overwrite)):
            recorder.note(f"This branch's model is not saved, since {path} exists.")
            return
        with as_input_error(f"Cannot save the model to {path}"):
            weights = map(np.asarray, self._plan.save(path))
        is_spoiled = any(one.dtype.kind == "f" and not np.isfinite(one).all() for one in weights)
        recorder.note(
            f"Saved the trained model to {path}" + ", but its weights hold NaN or Inf." * is_spoiled
        )

    def _train(self, recorder: Recorder, branch: Branch | None) -> str:
        plan = self._plan
        with Watcher(recorder) as watcher:
            watcher.declare(plan.name, plan.graph, plan.variables)
            watcher.declare_tensors(plan.tensor_names)
            with plan.placement.scope():
                if self._debugger:
                    return self._debugger.train(recorder, watcher, branch)
                for step in range(plan.options.steps):
                    if not self._gate.wait():
                        return "stopped"
                    plan.backend.step(plan.task.source.batch(step))
        return "done"
