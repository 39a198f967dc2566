"""One step of a training, with the states around it. Its tensors are computed again when asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.inspection import Quantity
from gradviz.core.statistics import Array
from gradviz.core.tuning import Tuning
from gradviz.engine.data.source import Batch
from gradviz.engine.debugging.access import TrainingAccess, dense
from gradviz.engine.debugging.example_losses import EXAMPLE_LOSSES
from gradviz.engine.debugging.snapshots import State
from gradviz.engine.debugging.views import Values, norm
from gradviz.engine.training.planning import AnyPlan

_REDRAWN = "Computed again with other random numbers than the step drew."


@dataclass
class TakenStep:
    number: int
    batch: Batch
    tuning: Tuning | None
    before: State
    kept: Any | None = None  # From `TrainingAccess.step`.
    after: State = field(default_factory=dict)  # Read only once the run rests.
    held: bool = False  # The variables are as `before`, and become `after` when the run goes on.


class TrainingInsides:
    """Without a step, as before the first step, there are only the weights."""

    def __init__(self, plan: AnyPlan, access: TrainingAccess, taken: TakenStep | None) -> None:
        self._plan, self._access, self._taken = plan, access, taken
        self._weights = {variable.name: weight for variable, weight in plan.variables}
        self._gradients: tuple[dict[str, list[Any]], float, bool] | None = None
        self._activations: dict[str, Any] = {}
        self._are_own = True
        self._losses: dict[str, Array] | None = None

    def names(self, quantity: Quantity) -> list[str]:
        if quantity == "weights":
            return list(self._weights)
        if self._taken is None:
            raise InputError("No step is kept. Step (F10) runs one, and keeps it to look inside.")
        if quantity == "batch":
            return list(self._batch(self._taken))
        if quantity == "example_loss":
            return list(self._example_losses(self._taken))
        if quantity in ("activation", "activation_gradient"):
            return self._access.activation_names()
        names = [
            variable.name
            for variable, _ in self._plan.variables
            if variable.trainable or quantity == "update"
        ]
        return sorted(names, key=lambda name: name not in self._plan.differentiation.variables)

    def read(self, quantity: Quantity, name: str) -> Values:
        taken, access = self._taken, self._access
        if taken is None:
            return Values(access.weight(access.state(), self._weights[name]), note="As they are now.")
        if quantity == "batch":
            return Values(self._batch(taken)[name])
        if quantity == "example_loss":
            note = f"{EXAMPLE_LOSSES} {_REDRAWN}" if access.random_ops else EXAMPLE_LOSSES
            return Values(self._example_losses(taken)[name], note=note)
        if quantity == "gradient":
            return self._gradient(taken, name)
        if quantity in ("activation", "activation_gradient"):
            return self._activation(taken, name, quantity == "activation_gradient")
        before = access.weight(taken.before, self._weights[name])
        if quantity == "weights":
            return Values(before, note="Before the step's update.")
        change = access.weight(taken.after, self._weights[name]).astype(np.float64) - before.astype(
            np.float64
        )
        return Values(change, note="Not applied yet." if taken.held else "")

    def _batch(self, taken: TakenStep) -> dict[str, Array]:
        task = self._plan.task
        names = [*(port.name for port in task.ports), *(f"target: {term.output.name}" for term in task.terms)]
        if taken.batch.targets[len(task.terms) :]:
            names += [f"sample weight: {term.output.name}" for term in task.terms]
        return dict(zip(names, map(np.asarray, (*taken.batch.inputs, *taken.batch.targets)), strict=True))

    def _example_losses(self, taken: TakenStep) -> dict[str, Array]:
        if self._losses is None:
            with self._before(taken):
                self._losses = self._access.example_losses(taken.batch)
        return self._losses

    def _gradient(self, taken: TakenStep, name: str) -> Values:
        tuning = taken.tuning
        if tuning is not None and name in tuning.variables and self._gradients is None:
            with self._before(taken):
                self._gradients = self._access.gradients(taken.batch, taken.kept)
        if tuning is None or self._gradients is None or name not in tuning.variables:
            raise InputError("It is not trained, so the step computed no gradient for it.")
        if name not in self._gradients[0]:
            raise InputError("It was frozen after this step, and its gradient was not kept.")
        if (gradient := self._whole(name)) is None:
            raise InputError("Its gradient is None: no path leads from it to the loss.")
        notes, bound = [] if self._gradients[2] else [_REDRAWN], None
        if tuning.clip_bound is not None and not self._access.clips_as_shown:
            notes.append("Clipping acts on replicas' parts or on a running sum, so it is not marked.")
        elif tuning.clip_kind == "value":
            bound = tuning.clip_bound
        elif tuning.clip_bound is not None:
            together = self._gradients[0] if tuning.clip_kind == "global_norm" else [name]
            norms = [norm(whole) for other in together if (whole := self._whole(other)) is not None]
            if tuning.clip_bound < (total := norm(np.array(norms))) < np.inf:
                notes.append(f"Clipping scales every element by {format_number(tuning.clip_bound / total)}.")
        return Values(gradient, bound, " ".join(notes))

    def _whole(self, name: str) -> Array | None:
        assert self._gradients is not None
        parts, scale, _ = self._gradients
        arrays = [dense(part, tuple(self._weights[name].shape)) for part in parts[name]]
        if not arrays:
            return None
        total: Array = sum(arrays[1:], arrays[0])
        return total if scale == 1 else total.astype(np.promote_types(total.dtype, np.float32)) / scale

    def _activation(self, taken: TakenStep, name: str, wants_gradient: bool) -> Values:
        if name not in self._activations:
            with self._before(taken):
                self._activations, self._are_own = self._access.activations(taken.batch, taken.kept, name)
        value, gradient = self._activations[name]
        if wants_gradient and gradient is None:
            logits = f" The loss may take '{name}:logits' instead." * (f"{name}:logits" in self._activations)
            raise InputError(f"Its gradient is None: no path leads from it to the loss.{logits}")
        return Values(
            np.asarray(gradient if wants_gradient else value), note="" if self._are_own else _REDRAWN
        )

    @contextlib.contextmanager
    def _before(self, taken: TakenStep) -> Iterator[None]:
        now = self._access.state()
        self._access.load(taken.before)
        try:
            yield
        finally:
            self._access.load(now)
