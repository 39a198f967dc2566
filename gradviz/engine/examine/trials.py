"""Tries changes on copies of a stream, from its first step, within a limit of time."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.trials import Trial
from gradviz.diagnosis.trend import EARLY_STEPS, Trend
from gradviz.engine.capture.captured_step import CapturedStep, StepGraph
from gradviz.engine.capture.eager_graph import EAGER_INPUT
from gradviz.engine.examine.change import TrialChange, WeightedTensors
from gradviz.engine.examine.stream_steps import StreamSteps
from gradviz.engine.examine.trial_data import TrialData
from gradviz.engine.examine.trial_run import TrialRun

_FEWEST_STEPS = 20
_TRIALS_IN_THE_TIME = 6  # So many are expected to share the limit.


class Cancelled(Exception):
    """By the user, or because the time is up."""


class Trials:
    """Raises KnownLimit if this stream's training cannot be repeated."""

    def __init__(
        self,
        kept: StreamSteps,
        like: CapturedStep,
        trend: Trend | None,
        seconds: float,
        goes_on: Callable[[str], bool],
    ) -> None:
        """`like` has the ops that changes refer to. `goes_on` is told which trial runs, and may cancel it."""
        first = kept.steps[0].number
        # An eager loop that updates only now and then has steps of two kinds.
        waits = first + 1 not in kept.after_an_update and any(step.number == first + 1 for step in kept.steps)
        if not like.graph.updates_weights or (waits and EAGER_INPUT in like.graph.input_ops):
            raise KnownLimit("the update is made apart from the step")
        batches = [batch.arrays for batch in kept.early if like.graph.fits(batch)]
        if not batches:
            raise KnownLimit("none of its first batches was kept")
        self.start = _with_state_of(like, kept.steps[0])
        self.data = TrialData.of(like.graph, batches)
        self.steps = min(EARLY_STEPS, max(_FEWEST_STEPS, trend.steps if trend else 0))
        self._rates = trend.early_rates[first:] if trend else ()
        self.done: list[Trial] = []
        self._seconds, self._deadline, self._goes_on = seconds, time.monotonic() + seconds, goes_on
        self._plain: TrialRun | None = None
        self._unchanged: dict[WeightedTensors, Trial] = {}

    def close(self) -> None:
        if self._plain:
            self._plain.close()

    def unchanged(self, scored: WeightedTensors = ()) -> Trial:
        if scored not in self._unchanged:
            self._unchanged[scored] = self.run(TrialChange(scored=scored))
        return self._unchanged[scored]

    def run(self, change: TrialChange) -> Trial:
        """Raises Cancelled, or KnownLimit if the change cannot be made."""
        is_plain, run = not change.has_other_ops, None
        data = (
            self.data
            if change.standardised_input is None
            else self.data.standardised(change.standardised_input)
        )
        self._check(change)
        try:
            run = (self._plain if is_plain else None) or TrialRun(self.start, change)
            self._plain = run if is_plain else self._plain
            losses, norms = run.train(change, data.trained, self._rates, self.steps, self._pace(change))
            score = run.score(data.scored, change.scored)
        except (tf.errors.OpError, ValueError, LookupError, TypeError) as error:
            raise KnownLimit(f"the copy cannot be trained ({str(error).splitlines()[0][:120]})") from error
        finally:
            if run and not is_plain:
                run.close()
        self.steps = len(losses)
        self.done.append(
            Trial(
                change.text,
                losses,
                score if math.isfinite(score) else math.inf,
                _typical(norms),
                bool(change.scored),
            )
        )
        return self.done[-1]

    def _pace(self, change: TrialChange) -> Callable[[int], bool]:
        """The first trial sets the count of steps for all."""
        started = [0.0]

        def goes_on(step: int) -> bool:
            self._check(change)
            if step == 1:  # The first also prepares the graph.
                started[0] = time.monotonic()
            return (
                bool(self.done)
                or step < _FEWEST_STEPS
                or time.monotonic() - started[0] < self._seconds / _TRIALS_IN_THE_TIME
            )

        return goes_on

    def _check(self, change: TrialChange) -> None:
        if not self._goes_on(change.text) or time.monotonic() > self._deadline:
            raise Cancelled


def _typical(norms: Sequence[float]) -> float:
    finite = [norm for norm in norms if math.isfinite(norm)]
    return float(np.median(finite)) if finite else math.nan


def _with_state_of(step: CapturedStep, earlier: CapturedStep) -> CapturedStep:
    """Two graphs of one stream need not list their variables alike."""

    def keys(graph: StepGraph) -> list[tuple[str, int]]:
        counts, found = Counter[str](), []
        for entry in graph.state:
            counts[entry.name] += 1
            found.append((entry.name, counts[entry.name]))
        return found

    values = dict(zip(keys(earlier.graph), earlier.state, strict=True))
    state = [values.get(key, now) for key, now in zip(keys(step.graph), step.state, strict=True)]
    if any(old.shape != now.shape for old, now in zip(state, step.state, strict=True)):
        raise KnownLimit("its variables have changed since its first step")
    return replace(step, number=earlier.number, state=state)
