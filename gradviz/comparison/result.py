"""Whether a change helped, in words: by the loss, and by the findings that it fixed or brought."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from gradviz.comparison.changes import Fate
from gradviz.comparison.comparer import Comparison
from gradviz.comparison.examined import SamplePair
from gradviz.comparison.losses import FinalLosses, final_losses, own_final_loss
from gradviz.comparison.pairing import LETTERS, Pair
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names, format_number
from gradviz.core.quantities import METRIC, is_telling
from gradviz.core.statistics import APPLIED
from gradviz.diagnosis.outcome import training_stream
from gradviz.diagnosis.overview import finding_title, setting_facts
from gradviz.recording.reader import Recording

Judgement = Literal["better", "worse", "mixed", "same", "unknown"]
_OPENINGS: dict[Judgement, str] = {
    "better": "B is better",
    "worse": "B is worse",
    "mixed": "B is better in part",
    "same": "B is neither better nor worse",
    "unknown": "Neither run is shown to be better",
}
_MOST_METRICS = 3
_WHAT_A_LOSS_MEANS = ("Loss", "Objective", "Data")


@dataclass(frozen=True)
class ChangeResult:
    judgement: Judgement
    headline: str
    detail: str
    losses: FinalLosses | None  # None where they cannot be compared.


def judge_change(comparison: Comparison, samples: list[SamplePair]) -> ChangeResult:
    pair, why_not = _pair_to_judge(comparison)
    losses = final_losses(pair) if pair else None
    fixed, new = (_serious(comparison, fate) for fate in ("lost", "gained"))
    ways = {*([losses.direction] if losses else []), *["better"] * bool(fixed), *["worse"] * bool(new)}
    judgement: Judgement = "same" if losses else "unknown"
    if {"better", "worse"} <= ways:
        judgement = "mixed"
    elif ways - {"same"}:
        judgement = "better" if "better" in ways else "worse"
    reasons = [_how_much(losses)] if losses else []
    sentences = _figures(losses, pair) if losses and pair else [why_not] * bool(why_not)
    sentences += _metrics(samples)
    for findings, word in ((fixed, "fixed"), (new, "new")):
        if findings:
            reasons.append(
                f"{format_count(len(findings), 'finding')} {'are' if findings[1:] else 'is'} {word}"
            )
            sentences.append(f"{word.capitalize()}: {'; '.join(map(_named, findings))}.")
    headline = f"{_OPENINGS[judgement]}: {format_names(reasons)}" if reasons else _OPENINGS[judgement]
    return ChangeResult(judgement, headline, " ".join(sentences), losses)


def _metrics(samples: list[SamplePair]) -> list[str]:
    """They are told and not judged, since a name does not say whether more is better."""
    told = [
        f"{pair.name} is {format_number(a[1])} in A and {format_number(b[1])} in B"
        for pair in samples
        for a, b in [pair.last]
        if pair.series == METRIC and a and b and is_telling(pair.name)
    ]
    return [f"After the last shared epoch, {'; '.join(told[:_MOST_METRICS])}."] if told else []


def _pair_to_judge(comparison: Comparison) -> tuple[Pair | None, str]:
    """The streams whose losses say which run is better, or else why none do."""
    a, b = (dict(setting_facts(run)) for run in comparison.runs)
    if differing := [name.lower() for name in _WHAT_A_LOSS_MEANS if a.get(name) != b.get(name)]:
        return None, f"The losses cannot be compared, because the runs differ in {format_names(differing)}."
    if any(map(_trains_several, comparison.runs)):
        return None, "Several streams train, as in a GAN, so a lower loss need not be better."
    trains = training_stream(comparison.runs[1])
    pairs = (
        stream.pair for stream in comparison.streams if trains and stream.pair.sides[1].stream.id == trains.id
    )
    return next(pairs, None), ""


def _trains_several(run: Recording) -> bool:
    """Whether optimizers update different variables by different losses."""
    trained = {
        frozenset(stream.columns)
        for stream in (run.streams if run.streams[1:] else ())
        if run.envelope(stream, APPLIED, max_bins=1).high.any()
    }
    return any(own.isdisjoint(other) for own in trained for other in trained)


def _serious(comparison: Comparison, fate: Fate) -> list[Finding]:
    return [
        finding.finding
        for finding in comparison.findings
        if finding.fate == fate and finding.finding.reaches("warning")
    ]


def _named(finding: Finding) -> str:
    return finding_title(finding) + (f" in {format_names(finding.variables, 2)}" if finding.variables else "")


def _how_much(losses: FinalLosses) -> str:
    a, b = losses.means
    if math.isnan(a) or math.isnan(b):
        endings = {"better": "stays finite", "worse": "turns NaN or Inf", "same": "is NaN or Inf too"}
        return f"its loss {endings[losses.direction]}"
    if losses.direction == "same":
        return "its loss is about the same"
    side = "lower" if b < a else "higher"
    if min(a, b) <= 0:  # A share of such a loss means nothing.
        return f"its loss is {format_number(abs(b - a))} {side}"
    if (factor := max(a, b) / min(a, b)) >= 2:
        return f"its loss is {format_number(float(f'{factor:.2g}'))} times {side}"
    return f"its loss is {abs(b - a) / a:.0%} {side}"


def _figures(losses: FinalLosses, pair: Pair) -> list[str]:
    steps, (a, b) = losses.steps, map(format_number, losses.means)
    when = f"steps {steps[0]:,} to {steps[-1]:,}" if steps[1:] else f"step {steps[0]:,}"
    sentences = [f"The mean loss on {when} is {a} in A and {b} in B."]
    for letter, side in zip(LETTERS, pair.sides, strict=True):
        if side.steps.stop > steps.stop and pair.selection.stop is None:
            last = format_number(own_final_loss(side))
            sentences.append(f"{letter} goes on to step {side.steps[-1]:,} and a loss of {last}.")
    return sentences
