"""Runs the rules, roots first, and keeps from each what an earlier finding explains."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, root_first
from gradviz.diagnosis import (
    dead_units,
    exploding,
    loss_scaling,
    non_finite,
    not_learning,
    not_updated,
    over_clipping,
    stale_sums,
    switched_off,
    vanishing,
    zero_gradient,
)
from gradviz.diagnosis.evidence import Evidence
from gradviz.diagnosis.rule import Need, Rule
from gradviz.recording.reader import Recording

RULES: tuple[Rule[Evidence, Finding], ...] = (
    loss_scaling.RULE,
    stale_sums.RULE,
    exploding.RULE,
    switched_off.RULE,
    over_clipping.RULE,
    dead_units.RULE,
    zero_gradient.RULE,
    vanishing.RULE,
    not_updated.RULE,
    not_learning.RULE,
)
_TRACED_KINDS = ("no_gradient", "setup_error", "non_finite")
_SILENT_SECONDS = 2
_PENDING_STEPS = 2  # In a growing recording, the newest steps may still lack their update.


def diagnose(
    recording: Recording, traced: Sequence[Finding], final: bool, is_whole: bool = False
) -> dict[str, Finding]:
    """Return the findings that the statistics add to those that the engine `traced`, by a lasting key."""
    traced = [finding for finding in traced if finding.cause != "rejected_trial"]
    streams = stream_evidence(recording, final, is_whole)
    with np.errstate(all="ignore"):  # Empty cells are NaN, which fails every comparison.
        spoiled = [
            (stream, step) for stream in streams if (step := non_finite.first_bad_step(stream)) is not None
        ]
        found = _around_non_finite(spoiled, traced) if spoiled else _trends(streams, traced)
        return {_key(finding): finding for finding in found if finding}


def stream_evidence(recording: Recording, final: bool, is_whole: bool) -> list[Evidence]:
    pending = 0 if final or is_whole else _PENDING_STEPS
    streams = [
        Evidence(recording, stream, stream.steps - pending, final, is_whole)
        for stream in recording.streams
        if stream.steps > pending and stream.variables
    ]
    for evidence in streams:
        evidence.peers = streams
    return streams


def with_missing_findings(recording: Recording, final: bool = True) -> list[Finding]:
    """The stored findings and, if the writer was killed, those that it had no time to make. Root first."""
    if recording.complete:
        return recording.findings
    stored = {(finding.kind, finding.stream) for finding in recording.findings}
    traced = [finding for finding in recording.findings if finding.kind in _TRACED_KINDS]
    found = diagnose(recording, traced, final).values()
    return root_first(
        [*recording.findings, *(finding for finding in found if (finding.kind, finding.stream) not in stored)]
    )


def open_judged(path: Path) -> Recording:
    """Open a recording to read it once, with the findings that a killed run lacks."""
    recording = Recording(path)
    try:
        # One that was written a moment ago may still be growing, and is not judged as if it were over.
        is_over = time.time() - path.stat().st_mtime > _SILENT_SECONDS
        recording.findings = with_missing_findings(recording, is_over)
    except BaseException:
        recording.close()
        raise
    return recording


def _key(finding: Finding) -> str:
    return f"{finding.kind}:{finding.stream}" + (":off" if finding.cause == "switched_off" else "")


def _around_non_finite(
    spoiled: list[tuple[Evidence, int]], traced: Sequence[Finding]
) -> Iterator[Finding | None]:
    """All that comes after the first NaN follows from it, in every stream."""

    def when(pair: tuple[Evidence, int]) -> tuple[float, int]:
        evidence, step = pair
        time = evidence.window(step, step + 1)[series.WALL_TIME][0]
        return float(np.nan_to_num(time, nan=np.inf)), step

    evidence, step = min(spoiled, key=when)
    if not any(finding.kind == "non_finite" for finding in traced):
        yield non_finite.RULE.judge(evidence)
    if step:
        yield from _trends([Evidence(evidence.recording, evidence.stream, step, final=False)], traced)
    if not any(finding.cause == "input_data" for finding in traced):
        yield exploding.before_overflow(Evidence(evidence.recording, evidence.stream, step, final=True))


def _trends(streams: list[Evidence], traced: Sequence[Finding]) -> Iterator[Finding | None]:
    cut_off = [name for finding in traced if finding.kind == "no_gradient" for name in finding.variables]
    has_nan = any(finding.kind == "non_finite" and finding.first_step is not None for finding in traced)
    for evidence in streams:
        evidence.explain(cut_off)
        yield from (
            trend for trend in _stream_trends(evidence) if not (has_nan and trend.kind == "non_finite")
        )


def _stream_trends(evidence: Evidence) -> list[Finding]:
    met: dict[Need, bool] = {
        "many steps": evidence.is_long_enough,
        "a descent": not evidence.stream.info.keys() & {"rejected_before", "may_be_rejected"},
    }
    # A layer that was starved from the start only looks dead.
    is_starved = (
        evidence.is_long_enough and vanishing.is_starved_from_start(evidence) and not evidence.has_spiked
    )
    found: list[Finding] = []
    hidden: set[str] = set()
    for rule in RULES:
        finding = rule.judge(evidence) if all(met[need] for need in rule.needs) else None
        if finding is None or finding.kind in hidden:
            continue
        is_blocked = finding.kind in ("dead_units", "zero_gradient") and finding.reaches("warning")
        if is_blocked and is_starved and "vanishing" not in hidden and vanishing.judge(evidence):
            continue
        found.append(finding)
        evidence.explain(finding.variables)
        hidden.update(rule.hides if finding.reaches("warning") else ())
    return found
