"""The tensors that play a part in a step, as the hooks tell of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.calls import GradientCall
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.op_log import OpLog, TapeHistory
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment, TrainingStep


@dataclass(eq=False)
class StepTensors(Attachment):
    site: Site
    graph: Any | None
    is_compiled: bool
    gradients: dict[int, Any]  # By column, of the variables.
    target: Tensor | None
    loss: Tensor | None
    scale: Any
    scale_adapts: bool
    applied: dict[int, Any] = field(default_factory=dict)
    clips: list[tuple[Clip, int, Any]] = field(default_factory=list)  # Each with a column and its gradient.
    rate: Any = None
    replicas: int = 1
    tape: TapeHistory | None = None
    positions: Mapping[Any, int] | None = None  # Of an eager step's ops, as the tape counts them.

    @classmethod
    def of(cls, step: TrainingStep, call: GradientCall, gradients: dict[int, Any], log: OpLog) -> StepTensors:
        weights, is_single = step.site.weights(), len(call.targets) == 1 and not call.replicas
        return cls(
            step.site,
            step.placement.graph,
            step.placement.compiled,
            {column: gradient for column, gradient in gradients.items() if column in weights},
            call.targets[0] if is_single and isinstance(call.targets[0], tf.Tensor) else None,
            call.loss,
            call.scale,
            call.scale_adapts,
            replicas=len(call.replicas) or 1,
            tape=None
            if call.tape is None or call.replicas
            else TapeHistory([[*span] for span in log.history(call.tape).spans]),
        )

    @property
    def gradient_values(self) -> list[Tensor]:
        return [part for gradient in self.gradients.values() for part in parts_of(gradient)[:1]]

    def missed(self, op: Any) -> bool:
        """Whether the tape was off when this op ran, before it started for the last time."""
        position = tf_private.op_position(op) if self.positions is None else self.positions.get(op)
        if self.tape is None or not self.tape.spans or position is None:
            return False
        return position <= self.tape.spans[-1][0] and not self.tape.recorded(position)

    def for_site(self, site: Site, columns: Mapping[int, int]) -> StepTensors:
        """The same step, run for another site. Columns that it does not have are left out."""
        return replace(
            self,
            site=site,
            gradients={columns[at]: gradient for at, gradient in self.gradients.items() if at in columns},
            applied={columns[at]: gradient for at, gradient in self.applied.items() if at in columns},
            clips=[(clip, columns[at], given) for clip, at, given in self.clips if at in columns],
        )

    @property
    def results(self) -> list[Tensor]:
        """Those that the step computes before its update."""
        values = [self.loss, self.target, self.scale, *self.gradients.values()]
        return [part for value in values for part in parts_of(value) if tf.is_symbolic_tensor(part)]

    def moved_to(
        self, graph: Any, counterpart: Callable[[Any], Any], positions: Mapping[Any, int]
    ) -> StepTensors:
        """For an eager step that was written down as a graph."""

        def moved(value: Any) -> Any:
            if isinstance(value, tf.IndexedSlices):
                return tf.IndexedSlices(*map(counterpart, parts_of(value)))
            return counterpart(value) if isinstance(value, tf.Tensor) else value

        return replace(
            self,
            graph=graph,
            positions=positions,
            gradients={column: moved(gradient) for column, gradient in self.gradients.items()},
            applied={column: moved(gradient) for column, gradient in self.applied.items()},
            clips=[(clip, column, moved(given)) for clip, column, given in self.clips],
            **{name: moved(getattr(self, name)) for name in ("target", "loss", "rate")},
        )


def parts_of(gradient: Any) -> list[Any]:
    if isinstance(gradient, tf.IndexedSlices):
        return [gradient.values, gradient.indices, gradient.dense_shape]
    return [] if gradient is None else [gradient]
