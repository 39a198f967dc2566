"""A fix that can be applied to a captured step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gradviz.core.formatting import format_number
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.step_trace import RanOp
from gradviz.engine.examine.terms import LossTerm

WeightedTensors = tuple[tuple[str, float], ...]  # Scalars of the step, each with a factor.


@dataclass(frozen=True)
class TrialChange:
    text: str = "no change"  # As in `tested`.
    phrase: str = ""  # As in "with a rate of 0.003".
    advice: str = ""  # If given, it replaces the finding's fix.
    rate: float | None = None
    gradient_factor: float = 1  # For an update by hand, whose rate is not known.
    clip_norm: float | None = None
    standardised_input: int | None = None
    also_trained: tuple[int, ...] = ()  # Places in the state.
    added_to_loss: WeightedTensors = ()
    scored: WeightedTensors = ()  # In place of the loss.
    scored_name: str = "the loss"
    replaced_ops: Mapping[str, str] = field(default_factory=dict)  # Each node's new type.
    added_ops: Mapping[str, str] = field(default_factory=dict)  # The type of the op that follows each node.

    @property
    def has_other_ops(self) -> bool:
        return self.is_rewired or bool(self.added_to_loss or self.also_trained)

    @property
    def is_rewired(self) -> bool:
        """Then the gradients are derived anew."""
        return bool(self.replaced_ops or self.added_ops)


def rate_change(step: CapturedStep, peak_rate: float, factor: float) -> TrialChange | None:
    """None if the step's optimizer has no rate that can be told apart."""
    graph, rate = step.graph, peak_rate if peak_rate > 0 else step.own_rate or 0
    if (graph.rate_variable is not None or graph.rates) and rate > 0:
        old, new = format_number(rate), format_number(rate * factor)
        return TrialChange(
            f"learning rate {old} to {new}",
            f"a rate of {new}",
            f"Set the learning rate to {new}.",
            rate=rate * factor,
        )
    if graph.optimizer:
        return None
    times = f"{format_number(max(factor, 1 / factor))} times {'higher' if factor > 1 else 'lower'}"
    return TrialChange(
        f"learning rate {times}",
        f"a rate {times}",
        f"Make the learning rate {times}.",
        gradient_factor=factor,
    )


def replacing(op: RanOp, op_type: str, text: str, phrase: str) -> list[TrialChange]:
    """No change can reach an op inside a function."""
    return [TrialChange(text, phrase, replaced_ops={op.node: op_type})] if op.is_top_level else []


def as_tensors(step: ExaminedStep, term: LossTerm, factor: float) -> WeightedTensors:
    """The term times a factor. Empty unless all its summands are scalars outside any function."""
    found = []
    for summand in term.summands:
        op = summand.top.op
        if op is None or not op.is_top_level or summand.top.size != 1:
            return ()
        seed = float(summand.seed.numpy().item()) * step.unit
        found.append((f"{op.node}:{op.outputs.index(summand.top)}", seed * factor))
    return tuple(found)
