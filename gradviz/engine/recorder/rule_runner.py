"""Runs the diagnosis rules on the recording as it grows, seldom enough that they cost nothing."""

from __future__ import annotations

import time

import numpy as np

from gradviz.core.findings import Finding
from gradviz.diagnosis import not_learning
from gradviz.diagnosis.rules import diagnose, stream_evidence
from gradviz.diagnosis.trend import Trend
from gradviz.engine.recorder.findings import Findings
from gradviz.recording.writer import Writer

_GROWTH = 2  # Judge again once the run is this much longer...
_LONGEST_WAIT = 30  # ...or after this many seconds...
_WAIT_PER_COST = 200  # ...but spend no more than this part of the time on it.


class RuleRunner:
    def __init__(self, findings: Findings) -> None:
        self.trends: dict[str, Trend] = {}  # By stream.
        self._is_urgent = False
        self._is_awaited = False
        self._is_at_rest = False
        self._findings = findings
        self._steps = 0
        self._judged_at = 0.0
        self._cost = 0.0
        self._around_nan: dict[str, Finding] = {}

    def hurry(self) -> None:
        """Once, as when a step was not finite."""
        self._is_urgent = True

    def keep_hurrying(self, is_wanted: bool) -> None:
        self._is_awaited = is_wanted

    def look_at_every_step(self) -> None:
        """Once, whatever it costs, and at the newest steps too."""
        self._is_at_rest = True

    def consider(self, writer: Writer, final: bool) -> None:
        steps, waited = writer.steps, time.monotonic() - self._judged_at
        is_due = steps >= _GROWTH * self._steps or waited > _LONGEST_WAIT
        hurries = self._is_urgent or self._is_awaited
        affordable = waited > self._cost * _WAIT_PER_COST / (10 if hurries else 1)
        is_whole, self._is_at_rest = final or self._is_at_rest, False
        if not (is_whole or (steps > self._steps and (is_due or hurries) and affordable)):
            return
        started = time.thread_time()
        self._is_urgent, self._steps, self._judged_at = False, steps, time.monotonic()
        with writer.read() as recording, np.errstate(all="ignore"):
            traced = self._findings.apart_from("rules")
            found = diagnose(recording, traced, final, is_whole)
            for evidence in stream_evidence(recording, final, is_whole):
                if not all(variable.is_tensor for variable in evidence.stream.variables):
                    trend = self.trends[evidence.stream.name] = Trend.of(evidence)
                    state, reason = not_learning.state_of(evidence, trend, traced)
                    writer.describe_stream(evidence.stream.id, {"learning": state, "learning_reason": reason})
        # Without the file, the steps around an old NaN are forgotten. What was made of them stands.
        if writer.has_forgotten:
            is_traced = any(finding.kind == "non_finite" for finding in traced)
            found |= {
                key: finding
                for key, finding in self._around_nan.items()
                if not (is_traced and finding.kind == "non_finite")
            }
        spoiled = any(
            finding.kind == "non_finite" and finding.first_step is not None
            for finding in [*found.values(), *traced]
        )
        self._around_nan = found if spoiled else {}
        self._findings.replace("rules", found)
        writer.forget_old_steps()
        self._cost = time.thread_time() - started
