"""What every readable report says in words: the verdict, its limits, and the facts of the run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names, format_number
from gradviz.core.statistics import LOSS_STATUS, STATUS, Status
from gradviz.diagnosis import summary
from gradviz.diagnosis.outcome import gaps, training_steps
from gradviz.recording.lineage import parent_of
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection

_TITLES = {
    "no_gradient": "No gradient",
    "setup_error": "Set-up error",
    "non_finite": "NaN or Inf",
    "over_clipping": "Too much clipping",
    "dead_units": "Dead units",
    "exploding": "Exploding gradients",
    "zero_gradient": "Zero gradient",
    "vanishing": "Vanishing gradients",
    "not_updated": "Not updated",
    "wrong_loss": "The loss does not fit",
    "left_out": "Left out of training",
    "wrong_gradient": "Wrong gradient",
    "wrong_update": "Wrong update",
    "bad_scale": "Wrong scale",
    "not_learning": "Not learning",
}
_ENDINGS = {"done": "Ran to its end", "stopped": "Stopped early", "failed": "Failed"}

Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class Verdict:
    level: Literal["error", "warning", "unclear", "clear"]
    headline: str
    detail: str
    learning: tuple[str, ...] = ()  # Whether each stream learns. It is shown first.


@dataclass(frozen=True)
class Overview:
    title: str
    extent: str  # "200 steps · 34 variables · CPU"
    verdict: Verdict
    caveats: list[str]  # What the reader must know before trusting the numbers.
    errors: list[str]  # What the run itself raised.
    sections: dict[str, Facts]
    notes: list[str]


def overview(recording: Recording, selection: ReportSelection) -> Overview:
    extent = [
        format_count(training_steps(recording), "step"),
        format_count(len(recording.variables), "variable"),
    ]
    if len(recording.streams) > 1:
        extent.append(format_count(len(recording.streams), "stream"))
    if device := _mapping(recording, "device").get("name"):
        extent.append(str(device))
    sections = {
        "Run": _run_facts(recording),
        "Settings": setting_facts(recording),
        "Changed while running": changes_made(recording),
        "Checked": summary.checks_made(recording) if recording.steps else [],
        "Environment": environment_facts(recording),
    }
    return Overview(
        str(recording.meta.get("title") or recording.path.stem),
        " · ".join(extent),
        replace(verdict_of(recording), learning=tuple(summary.learning_lines(recording))),
        _caveats(recording, selection),
        [event.text for event in recording.events if event.kind == "error"],
        {name: facts for name, facts in sections.items() if facts},
        list(dict.fromkeys(recording.notes)),
    )


def finding_title(finding: Finding) -> str:
    return _TITLES.get(finding.kind) or finding.kind.replace("_", " ").capitalize()


def advice_and_test(finding: Finding) -> tuple[str, str]:
    """Its fix, and what came of trying that on a copy. The engine says both in `fix`."""
    if (tested := finding.tested) is None:
        return finding.fix, ""
    advice, _, sentence = finding.fix.partition(" Tested: ")
    return advice, sentence or (
        f"with {tested.change}, the loss after {format_count(tested.steps, 'step')} is "
        f"{format_number(tested.loss_with)}, against {format_number(tested.loss_without)}."
    )


def finding_place(finding: Finding) -> str:
    """The file and line, or nothing if they are unknown."""
    return ":".join(str(part) for part in (finding.file, finding.line) if part) if finding.file else ""


def finding_details(finding: Finding, recording: Recording) -> list[str]:
    details = [
        finding.cause and finding.cause.replace("_", " "),
        finding.op and f"op {finding.op}",
        finding.pass_ and f"{finding.pass_} pass",
        finding.first_step is not None and f"from step {finding.first_step:,}",
        len(recording.streams) > 1 and finding.stream and f"stream {finding.stream}",
    ]
    return [detail for detail in details if isinstance(detail, str) and detail]


def verdict_of(recording: Recording) -> Verdict:
    serious = [finding for finding in recording.findings if finding.reaches("warning")]
    if serious:
        severities = [finding.severity for finding in serious]
        counts = [format_count(severities.count(name), name) for name in dict.fromkeys(severities)]
        first = serious[0]
        subject = f" in {format_names(first.variables, 3)}" if first.variables else ""
        place = f", at {finding_place(first)}" if first.file else ""
        detail = f"{'Start with: ' if serious[1:] else ''}{finding_title(first)}{subject}{place}."
        return Verdict(
            "error" if "error" in severities else "warning", f"{format_names(counts)} found", detail
        )
    steps = format_count(training_steps(recording), "recorded step")
    if recording.meta.get("reason") == "failed":
        return Verdict("unclear", "The run failed", f"No finding explains it. It has {steps}.")
    if not recording.steps:
        return Verdict("unclear", "No gradients were recorded", "There is nothing to judge.")
    if marks := _marks_seen(recording):
        detail = f"No error or warning was recorded, but the run had {format_names(marks)}."
        return Verdict("unclear", "Worth a closer look", detail)
    detail = f"In {steps}, no gradient was None, NaN or Inf."
    if missed := gaps(recording):
        detail = f"No error or warning was found in {steps}, but {format_names(missed)}."
        return Verdict("unclear", "Only part of the run was judged", detail)
    if not recording.complete:
        return Verdict("unclear", "No error or warning so far", detail)
    return Verdict("clear", "No error or warning", detail)


def _marks_seen(recording: Recording) -> list[str]:
    """States that a clean verdict must not pass over, though no finding counts them as harmful."""

    def union(series: str) -> int:
        cells = (recording.envelope(stream, series, max_bins=1).low for stream in recording.streams)
        return int(np.bitwise_or.reduce([np.bitwise_or.reduce(cell, axis=None) for cell in cells]))

    gradients = union(STATUS)
    marks = {
        "a NaN or Inf loss": union(LOSS_STATUS) & Status.NON_FINITE,
        "NaN or Inf gradients": gradients & Status.NON_FINITE,
        "gradients that are None": gradients & Status.NONE,
        "nothing but zero gradients": gradients == Status.ZERO,
    }
    return [mark for mark, seen in marks.items() if seen]


def _caveats(recording: Recording, selection: ReportSelection) -> list[str]:
    caveats = []
    if parent := parent_of(recording):
        caveats.append(f"This is a branch of {parent.name}: step 0 here is step {parent.step:,} there.")
    if recording.meta.get("synthetic_data"):
        caveats.append("The data was synthetic. Gradients on real data may look different.")
    if not recording.complete:
        caveats.append(
            "The recording is incomplete: the run was killed, filled the disk, or was still going. "
            "Its last steps and findings may be missing."
        )
    if recording.has_unwatched:
        caveats.append(f"Some gradients went unwatched. {recording.unwatched_notes[0]}")
    if recording.dropped_steps:
        caveats.append(f"{format_count(recording.dropped_steps, 'step')} ran without being recorded.")
    caveats += summary.unexamined(recording)
    limits = []
    if (chosen := len(selection.listed(recording))) < len(recording.variables):
        limits.append(f"{chosen:,} of {format_count(len(recording.variables), 'variable')}")
    if len(steps := range(recording.steps)[selection.start : selection.stop]) < recording.steps:
        limits.append(f"steps {steps.start:,} to {steps.stop - 1:,}")
    if limits:
        caveats.append(f"The numbers cover only {' and '.join(limits)}. The findings cover the whole run.")
    return caveats


def _mapping(recording: Recording, key: str) -> dict[str, Any]:
    value = recording.meta.get(key)
    return value if isinstance(value, dict) else {}


def _facts(values: dict[str, Any]) -> Facts:
    return [(label, str(value)) for label, value in values.items() if value not in (None, "")]


def _run_facts(recording: Recording) -> Facts:
    meta = recording.meta
    started, ended = meta.get("started"), meta.get("ended")
    return _facts(
        {
            "Source": meta.get("source"),
            "Recording": recording.path.name,
            "Started": started and f"{datetime.fromtimestamp(started).astimezone():%Y-%m-%d %H:%M %z}",
            "Duration": started and ended and _duration(ended - started),
            "Outcome": _ENDINGS.get(str(meta.get("reason"))) if recording.complete else "Incomplete",
        }
    )


def setting_facts(recording: Recording) -> Facts:
    return _facts(_mapping(recording, "settings"))


def changes_made(recording: Recording, offset: int = 0) -> Facts:
    changes = (event for event in recording.events if event.kind == "change")
    return [(f"Step {(event.step or 0) + offset:,}", event.text) for event in changes]


def environment_facts(recording: Recording) -> Facts:
    device = _mapping(recording, "device")
    described = ": ".join(str(device[key]) for key in ("name", "detail") if device.get(key))
    spelled = {"python": "Python", "tensorflow": "TensorFlow", "keras": "Keras", "numpy": "NumPy"}
    versions = {spelled.get(name, name): version for name, version in _mapping(recording, "versions").items()}
    return _facts({"Device": described, **versions, "gradviz": recording.meta.get("gradviz_version")})


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
