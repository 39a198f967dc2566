"""A comparison for programs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gradviz.comparison.changes import FATES
from gradviz.comparison.comparer import Comparison, StreamComparison
from gradviz.comparison.examined import SamplePair
from gradviz.comparison.tally import Divergence
from gradviz.comparison.words import summarise
from gradviz.core.norms import NormReading
from gradviz.core.progress import Progress
from gradviz.report.json import write_strictly

SCHEMA = 1


def write(comparison: Comparison, path: Path, progress: Progress) -> None:
    partings, about = comparison.partings, summarise(comparison)
    losses = about.result.losses
    findings = {
        fate: [
            {"a": change.a and change.a.to_json(), "b": change.b and change.b.to_json()}
            for change in comparison.findings
            if change.fate == fate
        ]
        for fate in FATES
    }
    report = {
        "schema": SCHEMA,
        "a": _run(comparison, 0),
        "b": _run(comparison, 1),
        "outcome": about.result.judgement,
        "final_loss": losses
        and {
            "a": losses.means[0],
            "b": losses.means[1],
            "start": losses.steps.start,
            "stop": losses.steps.stop,
        },
        "code_diff": about.diff,
        "tolerance": comparison.tolerance,
        "shared_steps": comparison.steps,
        "first_different_step": partings[0].step if partings else None,
        "partings": [_parting(parting) for parting in partings],
        "settings": [dict(zip(("name", "a", "b"), row, strict=True)) for row in about.settings],
        "findings": findings,
        "samples": [_samples(pair) for pair in about.samples],
        "streams": [_stream(stream) for stream in comparison.streams],
    }
    write_strictly(report, path)


def _run(comparison: Comparison, side: int) -> dict[str, Any]:
    run = comparison.runs[side]
    return {
        "file": run.path.name,
        "steps": run.steps,
        "dropped_steps": run.dropped_steps,
        "complete": run.complete,
        "unwatched": run.has_unwatched,
        "synthetic_data": bool(run.meta.get("synthetic_data")),
        "parent": run.meta.get("parent"),
        "offset": comparison.alignment.offsets[side],
        "unmatched_variables": comparison.only_in(side),
    }


def _stream(stream: StreamComparison) -> dict[str, Any]:
    a, b = (side.stream.name for side in stream.pair.sides)
    variables = [
        {
            "name": difference.name,
            "first_different_step": difference.first_step,
            "factor": difference.factor,
            "unlike_steps": difference.unlike_steps,
            **_readings(difference.typical),
        }
        for difference in stream.ranking
    ]
    learning = {
        key: side.stream.info.get("learning", "unknown")
        for key, side in zip("ab", stream.pair.sides, strict=True)
    }
    return {"a": a, "b": b, "shared_steps": stream.steps, "learning": learning, "variables": variables}


def _samples(pair: SamplePair) -> dict[str, Any]:
    sides = {
        key: sample and {"step": sample[0], "value": sample[1]}
        for key, sample in zip("ab", pair.last, strict=True)
    }
    return {"stream": pair.stream, "series": pair.series, "name": pair.name, **sides}


def _parting(parting: Divergence) -> dict[str, Any]:
    place = {"step": parting.step, "stream": parting.stream, "variable": parting.variable}
    return {"quantity": parting.quantity, **place, **_readings(parting.readings)}


def _readings(readings: tuple[NormReading, NormReading]) -> dict[str, Any]:
    return {
        key: {"status": reading.status.label, "value": reading.norm}
        for key, reading in zip("ab", readings, strict=True)
    }
