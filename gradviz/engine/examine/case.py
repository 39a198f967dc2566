"""What a rule is given to judge a step by, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gradviz.core.findings import Finding, Severity
from gradviz.core.locations import Location
from gradviz.core.stream_info import Baseline
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.trend import Trend
from gradviz.engine.capture.captured_step import CapturedStep, StateEntry, as_location
from gradviz.engine.capture.contents import weights_of
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.examine.examined_step import ExaminedStep, total_norm
from gradviz.engine.examine.step_trace import RanOp
from gradviz.engine.examine.stream_steps import trained_weights
from gradviz.engine.ops import reductions


@dataclass(frozen=True)
class FirstLook:
    """What is remembered of a stream's first examined step."""

    term_losses: Mapping[str, float]
    term_norms: Mapping[tuple[str, ...], float]  # By term and variable.
    cosines: Mapping[tuple[str, ...], float]


@dataclass(frozen=True)
class Lead:
    finding: Finding
    changes: Sequence[TrialChange] = ()  # Fixes that can be tried on a copy.
    # Then it is a finding only if a change lowers the loss by this share.
    must_gain: float | None = None
    stands_untested: bool = False  # Unless no trial can be run.
    is_worth_knowing: bool = False  # Even without that gain.
    is_lasting: bool = False  # It holds for the run, whatever later steps show.

    @property
    def unproven(self) -> Finding | None:
        return replace(self.finding, severity="info") if self.is_worth_knowing else None


@dataclass(frozen=True)
class Case:
    step: ExaminedStep
    first: CapturedStep
    first_look: FirstLook
    follows_an_update: bool = False
    differentiated: frozenset[str] = frozenset()  # The variables of all streams.
    trend: Trend | None = None
    rivals: Sequence[Trend] = ()  # Of the streams that are trained against this one.
    baselines: Mapping[str, Baseline] = field(default_factory=dict)  # By term. The empty name has all.
    symptoms: Sequence[Finding] = ()  # The warnings that the statistics gave.
    is_in_trouble: bool = False
    is_stalled: bool = False  # Or getting worse.
    last_thawed_at: Location | None = None

    @property
    def optimizer_line(self) -> Location | None:
        return as_location(self.step.graph.optimizer_line or self.step.graph.line)

    @property
    def gain_to_show(self) -> float:
        """In a trial. A run that learns is not nagged because something else is a little better."""
        return 0.1 if self.is_in_trouble else 0.5

    @cached_property
    def moved(self) -> float:
        """How far the weights are from the first step's, as a share of their norm then."""
        first, now = trained_weights(self.first), trained_weights(self.step.captured)
        alike = (name for name, array in first.items() if name in now and now[name].shape == array.shape)
        return total_norm({name: now[name] - first[name] for name in alike}) / max(total_norm(first), 1e-30)

    @cached_property
    def idle_variables(self) -> dict[int, RanOp]:
        """By place, with an op that uses each: those that could be trained, and that nothing changes.

        One that another stream trains or has trained counts only if it was thawed after this was compiled.
        """
        step, first, found = self.step, weights_of(self.first), {}
        for place, gradient in sorted(step.backward.by_place.items()):
            entry, now = step.graph.state[place], step.captured.state[place]
            has_history = step.captured is not self.first and entry.name in first
            is_elsewhere = entry.name in self.differentiated and not (self.was_frozen(entry) and has_history)
            if not entry.is_trainable or is_elsewhere or not reductions.norm(gradient) > 0:
                continue
            user = next((op for op in step.path if any(value.place == place for value in op.inputs)), None)
            if user and (entry.is_new or np.array_equal(first.get(entry.name, now), now)):
                found[place] = user
        return found

    def was_frozen(self, entry: StateEntry) -> bool:
        """When `fit` made its function."""
        at_first = any(
            variable.name == entry.name and not variable.is_trainable for variable in self.first.graph.state
        )
        return (
            self.step.graph.is_fitted
            and entry.variable is not None
            and (at_first or not entry.variable.trainable)
        )

    def finding(
        self,
        kind: str,
        cause: str,
        message: str,
        fix: str,
        at: RanOp | Location | None,
        variables: Iterable[str] = (),
        severity: Severity = "warning",
    ) -> Finding:
        op = at if isinstance(at, RanOp) else None
        location = (at.location if isinstance(at, RanOp) else at) or as_location(self.step.graph.line)
        layer = self.step.layers.of(op) if op else None
        shown = self.step.captured.shown_graph
        return Finding(
            kind,
            severity,
            message,
            fix,
            cause,
            tuple(variables),
            first_step=self.step.number,
            op=op.type if op else None,
            node=next(
                (
                    node.id
                    for node in (shown.nodes if shown and layer else ())
                    if layer and node.id == layer.name
                ),
                None,
            ),
            file=location and location.file,
            line=location and location.line,
        )

    def describe(self, op: RanOp) -> str:
        """Such as "the softmax in head"."""
        layer = self.step.layers.of(op)
        place = f" in {layer.name}" if layer else f" at {op.location}" if op.location else ""
        return f"the {_PLAIN_NAMES.get(op.type, op.type)}{place}"


StepRule = Rule[Case, Lead]
_PLAIN_NAMES = {
    "Softmax": "softmax",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Relu": "ReLU",
    "Softplus": "softplus",
    "BiasAdd": "linear output",
    "MatMul": "linear output",
    **dict.fromkeys(("Select", "SelectV2"), "tf.where"),
    **dict.fromkeys(("Minimum", "Maximum", "ClipByValue"), "clip"),
}
