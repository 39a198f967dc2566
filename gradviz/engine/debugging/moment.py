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
from gradviz.engine.debugging.example_losses import EXAMPLE_LOSSES
from gradviz.engine.debugging.rig import Rig, dense
from gradviz.engine.debugging.snapshots import State
from gradviz.engine.debugging.views import Values, norm
from gradviz.engine.training.planning import AnyPlan

_REDRAWN = "Computed again with other random numbers than the step drew."


@dataclass
class Moment:
    number: int
    batch: Batch
    tuning: Tuning | None
    before: State
    kept: Any | None = None  # From `Rig.step`.
    after: State = field(default_factory=dict)  # Read only once the run rests.
    held: bool = False  # The variables are as `before`, and become `after` when the run goes on.


class Insides:
    """Without a moment, as before the first step, there are only the weights."""

    def __init__(self, plan: AnyPlan, rig: Rig, moment: Moment | None) -> None:
        self._plan, self._rig, self._moment = plan, rig, moment
        self._weights = {variable.name: weight for variable, weight in plan.variables}
        self._gradients: tuple[dict[str, list[Any]], float, bool] | None = None
        self._activations: dict[str, Any] = {}
        self._are_own = True
        self._losses: dict[str, Array] | None = None

    def names(self, quantity: Quantity) -> list[str]:
        if quantity == "weights":
            return list(self._weights)
        if self._moment is None:
            raise InputError("No step is kept. Step (F10) runs one, and keeps it to look inside.")
        if quantity == "batch":
            return list(self._batch(self._moment))
        if quantity == "example_loss":
            return list(self._example_losses(self._moment))
        if quantity in ("activation", "activation_gradient"):
            return self._rig.activation_names()
        names = [one.name for one, _ in self._plan.variables if one.trainable or quantity == "update"]
        return sorted(names, key=lambda name: name not in self._plan.differentiation.variables)

    def read(self, quantity: Quantity, name: str) -> Values:
        moment, rig = self._moment, self._rig
        if moment is None:
            return Values(rig.weight(rig.state(), self._weights[name]), note="As they are now.")
        if quantity == "batch":
            return Values(self._batch(moment)[name])
        if quantity == "example_loss":
            note = f"{EXAMPLE_LOSSES} {_REDRAWN}" if rig.random_ops else EXAMPLE_LOSSES
            return Values(self._example_losses(moment)[name], note=note)
        if quantity == "gradient":
            return self._gradient(moment, name)
        if quantity in ("activation", "activation_gradient"):
            return self._activation(moment, name, quantity == "activation_gradient")
        before = rig.weight(moment.before, self._weights[name])
        if quantity == "weights":
            return Values(before, note="Before the step's update.")
        change = rig.weight(moment.after, self._weights[name]).astype(np.float64) - before.astype(np.float64)
        return Values(change, note="Not applied yet." if moment.held else "")

    def _batch(self, moment: Moment) -> dict[str, Array]:
        task = self._plan.task
        names = [*(port.name for port in task.ports), *(f"target: {term.output.name}" for term in task.terms)]
        if moment.batch.targets[len(task.terms) :]:
            names += [f"sample weight: {term.output.name}" for term in task.terms]
        return dict(zip(names, map(np.asarray, (*moment.batch.inputs, *moment.batch.targets)), strict=True))

    def _example_losses(self, moment: Moment) -> dict[str, Array]:
        if self._losses is None:
            with self._before(moment):
                self._losses = self._rig.example_losses(moment.batch)
        return self._losses

    def _gradient(self, moment: Moment, name: str) -> Values:
        tuning = moment.tuning
        if tuning is not None and name in tuning.variables and self._gradients is None:
            with self._before(moment):
                self._gradients = self._rig.gradients(moment.batch, moment.kept)
        if tuning is None or self._gradients is None or name not in tuning.variables:
            raise InputError("It is not trained, so the step computed no gradient for it.")
        if name not in self._gradients[0]:
            raise InputError("It was frozen after this step, and its gradient was not kept.")
        if (gradient := self._whole(name)) is None:
            raise InputError("Its gradient is None: no path leads from it to the loss.")
        notes, bound = [] if self._gradients[2] else [_REDRAWN], None
        if tuning.clip_bound is not None and not self._rig.clips_as_shown:
            notes.append("Clipping acts on replicas' parts or on a running sum, so it is not marked.")
        elif tuning.clip_kind == "value":
            bound = tuning.clip_bound
        elif tuning.clip_bound is not None:
            together = self._gradients[0] if tuning.clip_kind == "global_norm" else [name]
            norms = [norm(one) for other in together if (one := self._whole(other)) is not None]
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

    def _activation(self, moment: Moment, name: str, wants_gradient: bool) -> Values:
        if name not in self._activations:
            with self._before(moment):
                self._activations, self._are_own = self._rig.activations(moment.batch, moment.kept, name)
        value, gradient = self._activations[name]
        if wants_gradient and gradient is None:
            logits = f" The loss may take '{name}:logits' instead." * (f"{name}:logits" in self._activations)
            raise InputError(f"Its gradient is None: no path leads from it to the loss.{logits}")
        return Values(
            np.asarray(gradient if wants_gradient else value), note="" if self._are_own else _REDRAWN
        )

    @contextlib.contextmanager
    def _before(self, moment: Moment) -> Iterator[None]:
        now = self._rig.state()
        self._rig.load(moment.before)
        try:
            yield
        finally:
            self._rig.load(now)
