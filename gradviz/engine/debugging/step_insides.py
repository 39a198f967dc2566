"""The tensors of a captured step, computed again when they are asked for."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.inspection import Quantity
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.contents import batch_of, weights_of
from gradviz.engine.debugging.example_losses import EXAMPLE_LOSSES, example_losses
from gradviz.engine.debugging.views import Values
from gradviz.engine.examine.backward import backpropagate
from gradviz.engine.examine.examined_step import ExaminedStep


class StepInsides:
    """Use it `on_the_host`."""

    def __init__(self, step: CapturedStep, why_not_whole: str = "") -> None:
        self._step, self._why_not_whole = step, why_not_whole
        self._note = f"Step {step.number:,} of {step.stream}, before its update."

    def names(self, quantity: Quantity) -> list[str]:
        if quantity == "weights":
            return list(weights_of(self._step))
        if quantity == "batch":
            return list(batch_of(self._step))
        if quantity == "example_loss":
            return list(example_losses(self._examined))
        if quantity in ("activation", "activation_gradient"):
            return [layer.name for layer in self._examined.layers.all]
        return list(self._examined.places if quantity == "gradient" else weights_of(self._step))

    def read(self, quantity: Quantity, name: str) -> Values:
        if quantity in ("weights", "batch"):
            return Values(
                (weights_of if quantity == "weights" else batch_of)(self._step)[name], note=self._note
            )
        step = self._examined
        if quantity == "example_loss":
            return Values(example_losses(step)[name], note=f"{self._note} {EXAMPLE_LOSSES}")
        if quantity == "update":
            place = next(at for at, entry in enumerate(step.graph.state) if entry.name == name)
            change = step.changes.get(place, np.zeros(self._step.state[place].shape))
            return Values(change, note=" ".join([f"Of step {step.number:,}.", *self._step.caveats[:1]]))
        if quantity == "gradient":
            if name not in step.gradients:
                raise InputError("Its gradient is None: no path leads from it to the loss.")
            bound = next(
                (clip.bound for clip in step.graph.clips if clip.kind == "value" and name in clip.given), None
            )
            return Values(step.gradients[name], bound, self._note)
        output = next(layer for layer in step.layers.all if layer.name == name).outputs[0]
        if quantity == "activation":
            return Values(output.numbers, note=self._note)
        logits = output.before(["Softmax", "Sigmoid"])
        kept = backpropagate(
            step.trace, [(step.trace.root, step.seed)], keeps={output, logits}.__contains__
        ).kept
        if not kept:
            raise InputError("Its gradient is None: no path leads from it to the loss.")
        note = self._note if output in kept else f"{self._note} By its logits, which the loss takes."
        return Values(np.asarray(kept.get(output, kept.get(logits)), np.float64) / step.scale, note=note)

    @cached_property
    def _examined(self) -> ExaminedStep:
        try:
            if self._why_not_whole:
                raise KnownLimit(self._why_not_whole)
            return ExaminedStep(self._step, most_bytes=math.inf)
        except KnownLimit as limit:
            raise InputError(f"Only this step's weights and batch can be shown: {limit}.") from None
