"""Examines one stream's captured steps: records their quantities, and judges them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import cast

import numpy as np

from gradviz.core import quantities
from gradviz.core.findings import Finding
from gradviz.core.quantities import Term
from gradviz.core.statistics import Array
from gradviz.core.stream_info import Baseline, StoredLayer, StoredTerm, StreamInfo
from gradviz.diagnosis import learning
from gradviz.diagnosis.rule import SYMPTOMS, Need
from gradviz.diagnosis.trend import Trend
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.contents import weights_of
from gradviz.engine.examine.baseline import baselines
from gradviz.engine.examine.case import Case, FirstLook, Lead, StepRule
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.proof import proven, untested
from gradviz.engine.examine.quantities.registry import OF_A_STEP
from gradviz.engine.examine.rules.registry import RULES
from gradviz.engine.examine.stream_steps import StreamSteps
from gradviz.engine.examine.trials import Trials
from gradviz.engine.watch.program import WatchedProgram
from gradviz.engine.watch.sites import Site

_STEPS_FOR_A_BASELINE = 200  # While the run goes on.
_STEPS_FOR_TROUBLE = 50
_POOR_GAIN, _HALF = 0.05, 0.5
_LATE = 0.75  # Of the run.


class StreamExaminer:
    def __init__(self, program: WatchedProgram, site: Site, number: int, most_bytes: float) -> None:
        self._author = f"examined {number}"
        self._unjudged_loss = 0.0  # Of the terms that have no baseline.
        self.site, self.kept = site, StreamSteps()
        self.next_number: int | None = 0  # To capture. None once that has proved impossible.
        self.last_number: int | None = None  # If the program has told.
        self.seconds_each = 0.0
        self.accepted_at = 0.0  # The run's seconds when its latest step was captured.
        self.failures = 0
        self._reads: frozenset[str] = frozenset()  # The variables that its loss depends on.
        self.leads: dict[StepRule, Lead] = {}
        self._program, self._recorder, self._most_bytes = program, program.recorder, most_bytes
        self._first_look: FirstLook | None = None
        self._baselines: dict[str, Baseline] = {}
        self._settled: dict[StepRule, Finding | None] = {}  # By trials.
        self._checked: dict[str, None] = {}
        self._judged = -1

    @property
    def trend(self) -> Trend | None:
        return self._recorder.trends.get(self.site.stream.name)

    @property
    def is_no_better(self) -> bool:
        """Than a constant guess."""
        return self._gains_under(_POOR_GAIN, _STEPS_FOR_TROUBLE)

    def moved_by_others(self) -> set[str]:
        """The variables that its loss depends on, and that others have changed since its first step."""
        own = {source.name for source in list(self.site.members)}
        first, latest = (weights_of(step) for step in (self.kept.steps[0], self.kept.steps[-1]))
        others = (self._reads - own) & first.keys() & latest.keys()
        return {name for name in others if not np.array_equal(first[name], latest[name])}

    def examine(
        self,
        captured: CapturedStep,
        rivals: Sequence[Trend],
        has_time: Callable[[], bool],
        at_rest: bool = False,
    ) -> None:
        is_new, is_latest = captured.number not in self.kept.examined, captured.number >= self._judged
        self.kept.examined.add(captured.number)
        with self._opened(captured) as step:
            if is_new:
                self._record(step)
            if at_rest or (is_latest and captured.number >= _STEPS_FOR_A_BASELINE):
                self._measure_baselines(step, has_time)
            self._judge(step, rivals, at_rest, is_latest or at_rest)
        self._judged = max(self._judged, captured.number)
        self.publish()

    def test_leads(self, make_trials: Callable[[], Trials], at_most_one: bool = True) -> None:
        """A cause that needs no proof comes first, and then nothing else is guessed at."""
        leads = [(rule, lead) for rule, lead in self.leads.items() if lead.changes]
        has_a_cause = any(
            lead.must_gain is None and lead.finding.reaches("warning") for lead in self.leads.values()
        )
        for rule, lead in leads:
            if has_a_cause and at_most_one and lead.must_gain is not None:
                self._settled[rule] = lead.unproven
                continue
            is_sought = lead.must_gain is not None and self.is_no_better
            found = self._settled[rule] = proven(
                lead, make_trials(), self._loss_to_beat() if is_sought else math.inf
            )
            has_a_cause |= found is not None and found.reaches("warning")
            self.publish()

    @property
    def wants_trials(self) -> bool:
        is_ill = self.is_no_better or bool(self._symptoms())
        is_broken = any(
            other.kind in ("non_finite", "no_gradient", "setup_error") for other in self._others()
        )
        return not is_broken and any(
            lead.changes and (is_ill or lead.must_gain is not None or lead.finding.kind == "bad_scale")
            for lead in self.leads.values()
        )

    def publish(self, gives_untested: bool = False) -> None:
        if gives_untested:
            for rule, lead in self.leads.items():
                has_a_cause = any(
                    finding and finding.reaches("warning") for finding in self._settled.values()
                )
                if rule not in self._settled:
                    self._settled[rule] = (
                        lead.unproven if has_a_cause and lead.must_gain is not None else untested(lead)
                    )
        is_broken = any(other.severity == "error" for other in self._others())
        findings: dict[str, Finding] = {}
        hides: dict[str, Sequence[str]] = {}
        for index, rule in enumerate(RULES):
            held = self.leads.get(rule)
            if held and (
                finding := self._settled.get(rule, held.finding if held.must_gain is None else held.unproven)
            ):  # A root cause is as grave as what it causes.
                beside = (
                    key
                    for key, other in findings.items()
                    if other.line == finding.line and other.reaches("warning")
                )
                if any(finding.kind in hides[key] for key in beside):
                    continue
                severity = (
                    "error" if is_broken and finding.reaches("warning") and rule.hides else finding.severity
                )
                findings[f"{index:02}"] = replace(finding, stream=self.site.stream.name, severity=severity)
                hides[f"{index:02}"] = rule.hides
        self._recorder.findings.replace(self._author, findings, hides)

    def _gains_under(self, share: float, fewest_steps: int) -> bool:
        baseline, trend = self._baselines.get(""), self.trend
        if not (baseline and trend) or trend.steps < fewest_steps or self.site.stream.info.get("has_rival"):
            return False
        has_moved_on = baseline["step"] < _LATE * trend.steps and trend.has_fallen(trend.middle, _POOR_GAIN)
        return (
            learning.is_recent(baseline, trend.steps) and not has_moved_on and learning.gain(baseline) < share
        )

    def _opened(self, captured: CapturedStep, batch: Sequence[Array] | None = None) -> ExaminedStep:
        return ExaminedStep(captured, batch, self.site.stream.is_scaled_by_hand, self._most_bytes)

    def _others(self) -> list[Finding]:
        found = self._recorder.findings.apart_from(self._author)
        return [
            finding
            for finding in found
            if finding.stream in (None, self.site.stream.name) and finding.reaches("warning")
        ]

    def _symptoms(self) -> list[Finding]:
        return [finding for finding in self._others() if finding.kind in SYMPTOMS]

    def _loss_to_beat(self) -> float:
        """A change that only reaches the constant's loss is no cure."""
        baseline = self._baselines[""]
        return baseline["constant"] - 2 * _POOR_GAIN * abs(baseline["constant"]) + self._unjudged_loss

    def _record(self, step: ExaminedStep) -> None:
        stream, measured = self.site.stream, {}
        for quantity in OF_A_STEP:
            measured[quantity.name] = quantity.measure(step)
            stream.put_sample(quantity.name, quantity.axes, step.number, measured[quantity.name])
        if (
            not step.can_be_differentiated
            and all(map(math.isfinite, measured[quantities.TERM_LOSS].values()))
            and step.has_finite_gradients
        ):
            why = "derived anew, they differ from the program's own"
            stream.describe({"unexamined": f"the gradients were not split by term or by layer: {why}"})
        self._reads = frozenset(step.trace.names_in(step.trace.root.state))
        if self._first_look is None:
            losses = {name: value for (name,), value in measured[quantities.TERM_LOSS].items()}
            self._first_look = FirstLook(
                losses, measured[quantities.TERM_GRAD_NORM], measured[quantities.TERM_COSINE]
            )
        terms = {term["name"]: term for term in stream.info.get("terms", ())}
        for term in step.terms:
            terms.setdefault(term.name, cast("StoredTerm", asdict(Term(term.name, *(term.location or ())))))
        layers = {layer["name"]: layer for layer in stream.info.get("layers", ())}
        roles = [*step.batch_layers, *(("layer", layer) for layer in step.layers.all)]
        for role, layer in sorted(roles, key=lambda pair: ("input", "layer", "target").index(pair[0])):
            layers.setdefault(
                layer.name,
                cast("StoredLayer", {"name": layer.name, "role": role, "variables": list(layer.variables)}),
            )
        stream.describe({"terms": list(terms.values()), "layers": list(layers.values())})

    def _measure_baselines(self, step: ExaminedStep, has_time: Callable[[], bool]) -> None:
        def on_each_batch() -> Iterator[ExaminedStep]:
            yield step
            for batch in self.kept.recent_batches(step.captured):
                with self._opened(step.captured, batch) as other:
                    yield other

        # What starts below zero and rises is a likelihood or a reward, which the program climbs on purpose.
        climbs = (trend := self.trend) is not None and trend.opening < min(0, trend.late - 2 * trend.noise)
        if self._recorder.has_synthetic_data or climbs:
            return
        self._baselines = baselines(on_each_batch(), has_time, self.kept.has_one_batch)
        self._unjudged_loss = sum(
            step.term_loss(term) for term in step.terms if term.name not in self._baselines
        )
        others = (term for term in step.terms if term.has_data and term.name not in self._baselines)
        if "" in self._baselines and sum(abs(step.term_loss(term)) for term in others) > abs(
            self._baselines[""]["loss"]
        ):
            del self._baselines[""]  # The model is mostly trained for something else.
        if "" in self._baselines:
            self.site.stream.describe({"baseline": self._baselines[""]})

    def _judge(self, step: ExaminedStep, rivals: Sequence[Trend], at_rest: bool, is_latest: bool) -> None:
        assert self._first_look is not None
        symptoms, sites = self._symptoms(), list(self._program.streams.sites)
        is_in_trouble = at_rest and (
            self.is_no_better or bool(symptoms) or any(other.kind == "non_finite" for other in self._others())
        )
        case = Case(
            step,
            self.kept.steps[0],
            self._first_look,
            step.number in self.kept.after_an_update,
            frozenset(source.name for site in sites for source in list(site.members)),
            self.trend,
            rivals,
            self._baselines,
            symptoms,
            is_in_trouble,
            self.trend is not None
            and learning.judge(self.trend, self.site.stream.info, self._recorder.has_synthetic_data).state
            in ("stalled", "worsening"),
            self._program.origins.last_thawed_at,
        )
        met: dict[Need, bool] = {
            "many steps": step.number >= _STEPS_FOR_TROUBLE,
            "real data": not self._recorder.has_synthetic_data,
            "a script": self._program.streams.users_code,
            "the update": at_rest
            or step.captured is case.first
            or step.number == min(self.kept.after_an_update, default=-1),
            "a rest": at_rest,
            "trouble": is_in_trouble,
            "a poor fit": is_in_trouble or (at_rest and self._gains_under(_HALF, learning.FEWEST_STEPS)),
        }
        for rule in (rule for rule in RULES if all(met[need] for need in rule.needs)):
            earlier = self.leads.get(rule)
            with self._recorder.attempt(f"A step was not checked for {rule.checks}"):
                lead = rule.judge(case)
                self._checked[rule.checks] = None
                if lead and earlier:
                    first_step = min(earlier.finding.first_step or 0, step.number)
                    kept = (
                        earlier.finding
                        if earlier.is_lasting and earlier.finding.reaches(lead.finding.severity)
                        else lead.finding
                    )
                    lead = replace(lead, finding=replace(kept, first_step=first_step))
                if lead and (is_latest or (lead.is_lasting and not earlier)):
                    self.leads[rule] = lead
                    self._settled.pop(rule, None)
                elif is_latest and earlier and not earlier.is_lasting:
                    del self.leads[rule]
        self.leads = {rule: self.leads[rule] for rule in RULES if rule in self.leads}
        info: StreamInfo = {"checked": list(self._checked)}
        self.site.stream.describe(info)
