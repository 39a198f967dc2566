"""The losses that an optimizer has scaled, until their gradients are asked for."""

from __future__ import annotations

import gc
import threading
from typing import Any, NamedTuple

from gradviz.core.errors import KnownLimit
from gradviz.core.locations import Location
from gradviz.engine.model.namespace import is_keras
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

_REMEMBERED = 8


class ScaledLoss(NamedTuple):
    scaled: Tensor
    loss: Tensor
    scale: Any
    adapts: bool


class _PendingLosses(threading.local):
    def __init__(self) -> None:
        self.losses: list[ScaledLoss] = []


class LossScales:
    def __init__(self) -> None:
        self._waiting = _PendingLosses()
        self._lacks_a_hook = False
        self._may_be_scaled: dict[Location | None, bool] = {}

    def add(self, scaled: ScaledLoss) -> None:
        self._waiting.losses = [*self._waiting.losses[-_REMEMBERED:], scaled]

    def take(self, target: Tensor) -> ScaledLoss | None:
        """Arithmetic on a scaled loss, such as dividing it among micro-batches, leaves it scaled."""
        losses = self._waiting.losses
        found = [loss for loss in losses if loss.scaled is target] or [
            loss for loss in losses if _follows(target, loss.scaled)
        ]
        self._waiting.losses = [loss for loss in losses if not found or loss is not found[-1]]
        return found[-1] if found else None

    def lose_a_hook(self) -> None:
        self._lacks_a_hook = True

    def check_unscaled(self, location: Location | None) -> None:
        """For a loss that no hook saw being scaled."""
        if self._lacks_a_hook:
            if location not in self._may_be_scaled:  # The search is slow.
                self._may_be_scaled[location] = any(map(_scales_losses, gc.get_objects()))
            if self._may_be_scaled[location]:
                raise KnownLimit("its loss may be scaled, and this version hides by how much")


def _scales_losses(value: Any) -> bool:
    name = type(value).__name__
    if "LossScale" in name and "Optimizer" in name:
        return True
    return is_keras(value, "BaseOptimizer") and bool(vars(value).get("loss_scale_factor"))


def _follows(target: Tensor, earlier: Tensor) -> bool:
    if isinstance(target, tf_private.EagerTensor):
        is_eager = isinstance(earlier, tf_private.EagerTensor)
        return is_eager and tf_private.tensor_id(target) > tf_private.tensor_id(earlier)
    return any(
        tensor is earlier or (tensor.op.type in ("Mul", "RealDiv", "AddV2") and _follows(tensor, earlier))
        for tensor in target.op.inputs
    )
