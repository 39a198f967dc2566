"""The run's findings and variables, for programs."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gradviz.core.progress import Progress
from gradviz.core.quantities import SPARSE_SERIES, TERM_GRAD_NORM
from gradviz.diagnosis.outcome import training_steps
from gradviz.recording.reader import Recording, Stream
from gradviz.recording.selection import ReportSelection

SCHEMA = 1
_FROM_META = (
    "title",
    "source",
    "mode",
    "reason",
    "settings",
    "device",
    "versions",
    "gradviz_version",
    "parent",
)


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    streams = [
        {
            "name": stream.name,
            "steps": stream.steps,
            "dropped_steps": stream.dropped_steps,
            "learning": stream.info.get("learning", "unknown"),
            "learning_reason": stream.info.get("learning_reason"),
            "variables": [stream.variables[column].name for column in selection.columns(stream)],
            "terms": [asdict(term) for term in stream.terms],
            "layers": [asdict(layer) for layer in stream.layers],
            "samples": _samples(recording, stream, selection),
        }
        for stream in recording.streams
    ]
    report = {
        "schema": SCHEMA,
        "steps": recording.steps,
        "dropped_steps": recording.dropped_steps,
        "complete": recording.complete,
        "training_steps": training_steps(recording),
        "unwatched": recording.has_unwatched,
        "synthetic_data": bool(recording.meta.get("synthetic_data")),
        **{key: recording.meta.get(key) for key in _FROM_META},
        "notes": recording.notes,
        "findings": [finding.to_json() for finding in recording.findings],
        "streams": streams,
        "variables": [variable.to_json() for variable in selection.listed(recording)],
    }
    write_strictly(report, path)


def _samples(recording: Recording, stream: Stream, selection: ReportSelection) -> dict[str, Any]:
    """Each sparse series that has a value on the selected steps."""
    chosen, found = {stream.variables[column].name for column in selection.columns(stream)}, {}
    for name in SPARSE_SERIES:
        samples = recording.samples(stream, name).within(selection.steps(stream))
        cells = [cell for cell in samples.cells if name != TERM_GRAD_NORM or cell[1] in chosen]
        if len(samples.steps):
            found[name] = {
                "axes": samples.axes,
                "steps": samples.steps.tolist(),
                "cells": [{"names": cell, "values": samples.of(*cell).tolist()} for cell in cells],
            }
    return found


def write_strictly(report: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(_strict(report), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
