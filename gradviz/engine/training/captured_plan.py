"""Everything that a run of a captured step needs, built and checked before its recording exists."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_number
from gradviz.core.graph import Graph
from gradviz.core.model import CAPTURED_STEP
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array, ClipKind
from gradviz.core.tuning import Tuning, format_clipping
from gradviz.engine.capture.captured_step import CapturedClip
from gradviz.engine.capture.imported_step import ImportedStep
from gradviz.engine.capture.step_file import read_step
from gradviz.engine.data.source import Batch
from gradviz.engine.loaders.graph_screen import find_hazards
from gradviz.engine.loaders.trust import NeedsTrust
from gradviz.engine.model.ports import Input
from gradviz.engine.ops import op_types, walks
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.training.captured_backend import CapturedBackend
from gradviz.engine.training.differentiation import Differentiation, choose_variables
from gradviz.engine.training.graph_optimizers import GRAPH_OPTIMIZERS, GraphOptimizer
from gradviz.engine.training.task import Task

_NO_SAVING = "A captured step is no model, and cannot be saved as one."


@dataclass(frozen=True)
class LoadedStep:
    title: str
    source: str
    functions: dict[str, Any]
    format = CAPTURED_STEP


@dataclass(frozen=True)
class _InTurn:
    batches: list[list[Array]]

    def batch(self, step: int) -> Batch:
        return Batch(self.batches[step % len(self.batches)], [])


class CapturedPlan:
    suffix = ""

    def __init__(self, path: Path, options: TrainOptions, placement: ChosenDevices) -> None:
        _check(options, placement)
        captured = self._captured = read_step(path)
        step, functions = captured.graph, walks.functions_of(captured.graph.definition)
        if (hazards := find_hazards(step.definition.node, functions)) and not options.trust:
            raise NeedsTrust(path, hazards)
        self.loaded, self.placement = LoadedStep(path.name, str(path.absolute()), functions), placement
        self.name, self.graph = captured.stream, captured.shown_graph or Graph((), ())
        self.imported = imported = ImportedStep(captured, placement.device_name)
        self.variables = [
            (replace(entry.variable, trainable=entry.variable.name in step.gradients), weight)
            for entry, weight in zip(step.state, imported.state, strict=True)
            if entry.variable
        ]
        self.tensor_names: list[str] = []
        self.fed = [imported.tensor(name) for name in (*step.inputs, *step.constants)]
        ports = [
            Input(walks.node_of(name), array.shape[1:], array.dtype.name)
            for name, array in zip(step.inputs, captured.batches[0], strict=True)
        ]
        size = next((len(array) for array in captured.batches[0] if array.ndim > 1), 1)
        label = (
            f"the batches of {format_count(len(captured.batches), 'step')}, from step {captured.number:,} on"
        )
        self.task = Task(None, ports, [], [], _InTurn(captured.batches), size, label, is_synthetic=False)
        self._choose(
            options, choose_variables([variable for variable, _ in self.variables], options, self.name), None
        )
        self.notes = [*captured.caveats, *self._notes()]

    @property
    def optimizer_name(self) -> str:
        return self._fresh.name if self._fresh else self._captured.graph.optimizer or "by hand"

    @property
    def clipping(self) -> tuple[ClipKind | None, float | None]:
        options, clips = self.options, self._captured.graph.clips
        if options.clip_kind or options.no_clip or self._fresh or not clips:
            return options.clip_kind, options.clip_bound
        return clips[-1].kind, clips[-1].bound

    @property
    def rate(self) -> float | None:
        """None if it is computed, or not known."""
        if self._fresh:
            return float(self._fresh.rate)
        return self._captured.own_rate if self.options.learning_rate is None else self.options.learning_rate

    def settings(self) -> dict[str, str]:
        tuning, trainable = self.tuning(), len(self._captured.graph.gradients)
        return {
            "Format": self.loaded.format,
            "Data": self.task.data_label,
            "Optimizer": self.optimizer_name,
            "Learning rate": tuning.rate,
            "Clipping": tuning.clipping,
            "Trained variables": f"{len(tuning.variables)} of {trainable}",
        }

    def tuning(self) -> Tuning:
        rate = "the script's" if self.rate is None else format_number(self.rate)
        rate = self._fresh.describe_rate() if self._fresh else rate
        names = [
            variable.name for variable, _ in self.variables if variable.name in self.differentiation.variables
        ]
        return Tuning(rate, *self.clipping, names, "")

    def retune(self, options: TrainOptions, names: set[str]) -> None:
        """Make a new step, in a new Session that starts from the file's values."""
        old = self.backend
        self._choose(options, names, old)
        if old.session is not None:
            old.session.close()

    def layer_tensors(self) -> dict[str, Any]:
        """The floats that the loss is computed from, by their ops' names."""
        ops = walks.needed_for([self.backend.objective])
        changing = walks.downstream(
            weight.op.outputs[0] for variable, weight in self.variables if variable.trainable
        )
        shown = (op for op in ops if op in changing and op.type not in op_types.PLUMBING)
        return {op.name: op.outputs[0] for op in shown if op.outputs[0].dtype.is_floating}

    def weights(self) -> list[Array]:
        raise InputError(_NO_SAVING)

    def check_saving(self, path: Path) -> None:
        raise InputError(_NO_SAVING)

    def save(self, path: Path) -> None:
        raise InputError(_NO_SAVING)

    def _choose(self, options: TrainOptions, names: set[str], old: CapturedBackend | None) -> None:
        step, fresh = self._captured.graph, None
        if (
            options.optimizer
            or options.decay_rate
            or options.none_as_zero
            or not self._captured.graph.updates_weights
        ):
            own = (step.optimizer or "").lower().removesuffix("optimizer").replace("gradientdescent", "sgd")
            rate = self._captured.own_rate if options.learning_rate is None else options.learning_rate
            name = options.optimizer or (own if own in GRAPH_OPTIMIZERS else "sgd")
            fresh = GraphOptimizer(None, replace(options, optimizer=name, learning_rate=rate))
        elif options.learning_rate is not None and step.rate_variable is None and not step.rates:
            raise InputError(
                "This step's update has no learning rate that gradviz can tell apart. To replace the update, "
                "pass --optimizer too."
            )
        if not fresh and (clip := self._lasting_clip(names)) and _is_looser(options, clip):
            raise InputError(
                f"The script's own clipping ({format_clipping(clip.kind, clip.bound)}) cannot be taken out "
                "of this step's update. To replace the update, pass --optimizer too."
            )
        weights = {variable.name: weight for variable, weight in self.variables if variable.name in names}
        backend = CapturedBackend(self.imported, weights, options, fresh, self.placement)
        if old is not None:
            backend.watcher = old.watcher
            backend.prepare()
        self.options, self.differentiation = options, Differentiation(None, names, [])
        self.backend, self._fresh = backend, fresh

    def _lasting_clip(self, names: set[str]) -> CapturedClip | None:
        """A clip can be replaced only where it is known what the optimizer receives."""
        step = self._captured.graph
        lasting = (clip for clip in step.clips if (names & clip.given.keys()) - step.applied.keys())
        return next(lasting, None)

    def _notes(self) -> list[str]:
        if self._fresh is None:
            clip = self._lasting_clip(self.differentiation.variables) if self.options.clip_kind else None
            own = clip and format_clipping(clip.kind, clip.bound)
            return [f"The script's own clipping ({own}) follows the one that was given."] if own else []
        why = (
            ""
            if self._captured.graph.updates_weights
            else "The script made its update apart from this step. "
        )
        return [f"{why}Using a fresh {self._fresh.name} at the rate {self._fresh.describe_rate()}."]


def _is_looser(options: TrainOptions, clip: CapturedClip) -> bool:
    return options.no_clip or (options.clip_kind == clip.kind and (options.clip_bound or 0) > clip.bound)


def _check(options: TrainOptions, placement: ChosenDevices) -> None:
    refused = {
        "--data": options.data,
        "--loss": options.loss,
        "--objective": options.objective,
        "--wrt": options.wrt,
        "--save": options.save,
        "--xla": options.xla,
        "--device mirrored": placement.strategy,
    }
    for flag in (flag for flag, value in refused.items() if value):
        raise InputError(f"{flag} does not go with a captured step, which has its own graph and batches.")
