"""Runs the steps of one training, from the model file to a complete recording."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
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
        self._options = options
        self._send = send
        self._gate = gate
        check_outputs(options)
        self._plan = make_plan(options)
        self._recorder: Recorder | None = None

    def run(self) -> None:
        plan = self._plan
        recorder = self._recorder = Recorder(
            self._options,
            self._send,
            self._gate,
            title=plan.loaded.title,
            source=plan.loaded.source,
            mode="train",
            settings=plan.settings(),
            synthetic_data=plan.task.is_synthetic,
            device=asdict(plan.placement.device),
            versions=versions(),
        )
        reason = "failed"
        try:
            for note in plan.notes:
                recorder.note(note)
            with as_input_error("Training failed"):
                ending = self._train(recorder)
            if self._options.save is not None:
                with as_input_error(f"Cannot save the model to {self._options.save}"):
                    plan.save(Path(self._options.save))
                recorder.note(f"Saved the trained model to {self._options.save}")
            reason = ending
        except InputError as error:
            recorder.writer.add_event("error", str(error))
            self._send("error", message=str(error))
        finally:
            recorder.close(reason)

    def abort(self) -> None:
        """Complete the recording from another thread, when a step holds up the exit."""
        if self._recorder is not None:
            self._recorder.close("stopped")

    def _train(self, recorder: Recorder) -> str:
        plan = self._plan
        with Watcher(recorder) as watcher:
            watcher.declare(plan.name, plan.graph, plan.variables)
            watcher.declare_tensors(plan.tensor_names)
            with plan.placement.scope():
                for step in range(self._options.steps):
                    if not self._gate.wait():
                        return "stopped"
                    plan.backend.step(plan.task.source.batch(step))
        return "done"
