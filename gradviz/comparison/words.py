"""What every readable comparison says, in the window and in each format."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

from gradviz.comparison.changes import Fate, FindingChange
from gradviz.comparison.comparer import Comparison
from gradviz.comparison.examined import SamplePair, examined_rows, sample_pairs
from gradviz.comparison.pairing import LETTERS
from gradviz.comparison.result import ChangeResult, judge_change
from gradviz.comparison.tally import Difference, Divergence
from gradviz.core import statistics as series
from gradviz.core.formatting import format_count, format_names, format_number
from gradviz.core.norms import NormReading
from gradviz.core.statistics import Status
from gradviz.diagnosis.outcome import gaps, training_steps, training_stream
from gradviz.diagnosis.overview import Verdict, changes_made, environment_facts, finding_title, setting_facts
from gradviz.history.code import code_diff
from gradviz.history.store import code_of, entry_of
from gradviz.presentation.series import QUANTITY_NAMES
from gradviz.recording.lineage import parent_of, started_of
from gradviz.recording.local_paths import without_home
from gradviz.recording.reader import Recording

TABLE_HEADINGS = ("Variable", "Difference", "From step", "Typical in A", "Typical in B", "States differ")
EXAMINED_TITLE = "Metrics, terms and activations"
FATE_NAMES: dict[Fate, str] = {
    "gained": "New",
    "lost": "Fixed",
    "not_reached": "Too early to tell",
    "kept": "In both",
}
_STATE_WORDS = {Status.ABSENT: "not recorded", Status.NONE: "None", Status.ZERO: "exactly 0"}


@dataclass(frozen=True)
class Summary:
    names: tuple[str, str]
    runs: list[str]  # "A  base.gradviz: 200 steps"
    verdict: Verdict
    findings: str  # "Findings: 1 fixed, 2 in both."
    caveats: list[str]
    settings: list[tuple[str, str, str]]  # Those that differ: the label, and its value in A and in B.
    diff: list[str]  # Of the code, where this machine has both runs'.
    result: ChangeResult
    examined: list[tuple[str, str, str]]  # Learning, metrics, terms and activations, like `settings`.
    samples: list[SamplePair]  # Behind the last rows of `examined`.

    @property
    def title(self) -> str:
        return " and ".join(self.names)


def summarise(comparison: Comparison) -> Summary:
    a, b = comparison.runs
    names = _names(a, b)
    runs = [
        f"{letter} is {name}: {_extent(run)}"
        for letter, name, run in zip(LETTERS, names, comparison.runs, strict=True)
    ]
    first, second = (_settings(comparison, side) for side in (0, 1))
    settings = [
        (label, first.get(label, "–"), second.get(label, "–"))
        for label in first | second
        if first.get(label) != second.get(label)
    ]
    diff = code_diff(code_of(entry_of(started_of(a))), code_of(entry_of(started_of(b))))
    samples = sample_pairs(comparison)
    result = judge_change(comparison, samples)
    verdict, findings = _verdict(comparison, result), _findings(comparison)
    return Summary(
        names,
        runs,
        verdict,
        findings,
        _caveats(comparison),
        settings,
        diff,
        result,
        examined_rows(comparison, samples),
        samples,
    )


def cells(difference: Difference) -> tuple[str, ...]:
    """The texts under `TABLE_HEADINGS`."""
    if difference.first_step is None:
        size = "none"
    elif math.isnan(difference.factor) or (difference.unlike_steps and difference.factor == 1):
        size = "in state"
    elif difference.factor < 2:
        size = f"{format_number(float(f'{100 * (difference.factor - 1):.2g}'))}%"
    else:
        size = f"×{format_number(difference.factor)}"
    step = "–" if difference.first_step is None else f"{difference.first_step:,}"
    typical = (
        "NaN/Inf" if reading.status == Status.NON_FINITE else str(reading) for reading in difference.typical
    )
    unlike = format_count(difference.unlike_steps, "step") if difference.unlike_steps else "–"
    return difference.name, size, step, *typical, unlike


def change_heading(change: FindingChange) -> str:
    return f"{FATE_NAMES[change.fate]}: {finding_title(change.finding)}"


def change_detail(change: FindingChange, comparison: Comparison) -> str:
    """Its severity and first step in each run that has it."""
    parts = []
    for letter, offset, finding in zip(
        LETTERS, comparison.alignment.offsets, (change.a, change.b), strict=True
    ):
        if finding:
            step = "" if finding.first_step is None else f" from step {finding.first_step + offset:,}"
            own = f" (its own step {finding.first_step:,})" if step and offset else ""
            parts.append(f"{finding.severity} in {letter}{step}{own}")
    return "; ".join([*parts, *(["B has too few steps to show it"] if change.fate == "not_reached" else [])])


def _names(a: Recording, b: Recording) -> tuple[str, str]:
    """The names that the user gave them, or else the shortest ends of their paths that tell them apart."""
    given = [entry_of(started_of(run)).name for run in (a, b)]
    if any(given) and given[0] != given[1]:
        return given[0] or a.path.name, given[1] or b.path.name
    first, second = (without_home(run.path.absolute()).parts for run in (a, b))
    lengths = range(1, max(len(first), len(second)) + 1)
    length = next((n for n in lengths if first[-n:] != second[-n:]), 1)
    return os.path.join(*first[-length:]), os.path.join(*second[-length:])  # noqa: PTH118


def _extent(run: Recording) -> str:
    parent = parent_of(run)
    branch = f", branched from {parent.name} at its step {parent.step:,}" if parent else ""
    return f"{format_count(training_steps(run), 'step')}{branch}"


def _settings(comparison: Comparison, side: int) -> dict[str, str]:
    run = comparison.runs[side]
    facts = dict([*setting_facts(run), *environment_facts(run)])
    if changes := changes_made(run, comparison.alignment.offsets[side]):
        facts["Changed while running"] = "; ".join(f"{when}: {what}" for when, what in changes)
    return facts


def _verdict(comparison: Comparison, result: ChangeResult) -> Verdict:
    gained = {change.finding.severity for change in comparison.findings if change.fate == "gained"} - {"info"}
    headline, detail = _where_they_part(comparison)
    # Of runs that agree, that is the news.
    if comparison.partings or result.judgement not in ("same", "unknown"):
        headline, detail = result.headline, f"{result.detail} {headline}. {detail}".lstrip()
    if gained or result.judgement == "worse":
        return Verdict("error" if "error" in gained else "warning", headline, detail)
    (a, b), (a_offset, b_offset) = comparison.runs, comparison.alignment.offsets
    had_the_chance = b.complete and not gaps(b) and b_offset + b.steps >= a_offset + a.steps
    is_cured = (
        result.judgement == "better"
        and had_the_chance
        and not any(finding.reaches("warning") for finding in b.findings)
    )
    return Verdict("clear" if is_cured else "unclear", headline, detail)


def _where_they_part(comparison: Comparison) -> tuple[str, str]:
    if not comparison.steps:
        return "The runs share no step", "Only their findings and settings can be compared."
    if partings := comparison.partings:
        first = partings[0]
        detail = _describe(first, len(comparison.streams) > 1)
        gradients = next((parting for parting in partings if parting.quantity == series.GRAD_NORM), None)
        if gradients and gradients.step > first.step:
            detail += f" The gradients differ from step {gradients.step:,}."
        return f"The runs part at step {first.step:,}", detail
    trains = training_stream(comparison.runs[1])
    counts = (
        stream.steps
        for stream in comparison.streams
        if trains and stream.pair.sides[1].stream.id == trains.id
    )
    steps = format_count(next(counts, 0) or comparison.steps, "shared step")
    if not any(stream.ranking for stream in comparison.streams):
        return "The runs share no variable", f"No recorded loss or learning rate differs on their {steps}."
    subject = "shared variables" if comparison.only_in(0) or comparison.only_in(1) else "runs"
    limit = format_number(comparison.tolerance)
    detail = f"No gradient norm, applied norm, loss or learning rate differs by more than a relative {limit}."
    return f"The {subject} agree on their {steps}", detail


def _describe(parting: Divergence, name_stream: bool) -> str:
    subject = QUANTITY_NAMES[parting.quantity] + (f" of {parting.variable}" if parting.variable else "")
    a, b = told_apart(*parting.readings)
    return f"The {subject}{f' in {parting.stream}' if name_stream else ''} is {a} in A and {b} in B."


def told_apart(*readings: NormReading) -> list[str]:
    """With as many digits as it takes."""
    texts = [_STATE_WORDS.get(reading.status) or format_number(reading.norm) for reading in readings]
    for digits in range(4, 18):
        if texts[0] == texts[1] and readings[0].status == Status.OK and readings[0] != readings[1]:
            texts = [f"{reading.norm:.{digits}g}" for reading in readings]
    return texts


def _findings(comparison: Comparison) -> str:
    fates = [change.fate for change in comparison.findings]
    counts = [f"{fates.count(fate)} {FATE_NAMES[fate].lower()}" for fate in dict.fromkeys(fates)]
    return f"Findings from A to B: {', '.join(counts)}." if counts else "Neither run has a finding."


def _caveats(comparison: Comparison) -> list[str]:
    caveats = []
    if ancestor := comparison.alignment.ancestor:
        caveats.append(f"Steps are counted as in {ancestor}.")
    ends = [
        offset + run.steps for offset, run in zip(comparison.alignment.offsets, comparison.runs, strict=True)
    ]
    for side, (letter, run) in enumerate(zip(LETTERS, comparison.runs, strict=True)):
        if not run.complete:
            caveats.append(f"{letter} is incomplete: it is still going, or was cut off.")
        # A trend takes steps to show.
        if ends[side] < ends[1 - side] and any(
            not (finding.a, finding.b)[side] for finding in comparison.findings
        ):
            gap = format_count(ends[1 - side] - ends[side], "step")
            caveats.append(f"{letter} ends {gap} earlier, which can be why it lacks a finding.")
        if run.has_unwatched:
            caveats.append(f"Some gradients of {letter} went unwatched.")
        if run.dropped_steps:
            caveats.append(
                f"{format_count(run.dropped_steps, 'step')} of {letter} ran without being recorded."
            )
        if names := comparison.only_in(side):
            caveats.append(f"Only {letter} has gradients for {format_names(names)}.")
    if made_up := [
        at for at, run in zip(LETTERS, comparison.runs, strict=True) if run.meta.get("synthetic_data")
    ]:
        caveats.append(f"The data of {format_names(made_up)} was synthetic.")
    selection = comparison.selection
    limits = (
        [] if selection.variables is None else [format_count(len(selection.variables), "chosen variable")]
    )
    if selection.start or selection.stop is not None:
        limits.append(f"steps {selection.start:,} to {min(selection.stop or max(ends), max(ends)) - 1:,}")
    if limits:
        caveats.append(f"The numbers cover only {' and '.join(limits)}. The findings cover the whole runs.")
    return caveats
