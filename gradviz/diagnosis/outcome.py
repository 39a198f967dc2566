"""What a run comes to, for a headline: its steps, its findings, and what kept it from being judged whole."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count
from gradviz.core.statistics import APPLIED
from gradviz.diagnosis import summary
from gradviz.diagnosis.evidence import Evidence
from gradviz.recording.reader import Recording, Stream

UNWATCHED = "some gradients went unwatched"


@dataclass(frozen=True)
class Outcome:
    steps: int = 0
    findings: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()
    learning: tuple[str, ...] = ()  # These three are sentences.
    checked: str = ""
    unexamined: tuple[str, ...] = ()

    @classmethod
    def of(cls, recording: Recording) -> Outcome:
        return cls(
            training_steps(recording),
            tuple(recording.findings),
            gaps(recording),
            tuple(summary.learning_lines(recording)),
            summary.checks_in_short(recording),
            tuple(summary.unexamined(recording)),
        )


def gaps(recording: Recording) -> tuple[str, ...]:
    """Why no verdict on this run can be clean, as clauses."""
    found = [UNWATCHED] if recording.has_unwatched else []
    if recording.dropped_steps:
        found.append(f"{format_count(recording.dropped_steps, 'step')} ran without being recorded")
    return tuple(found)


def training_stream(recording: Recording) -> Stream | None:
    """The longest that an optimizer took, or else whose weights moved, or else that has weights at all."""

    def rank(stream: Stream) -> tuple[int, int]:
        weights = np.array([not variable.is_tensor for variable in stream.variables], bool)
        if not weights.any():
            return 0, stream.steps
        evidence = Evidence(recording, stream, stream.steps, final=False)
        if evidence.ever(APPLIED).any():
            return 3, stream.steps
        return 2 if evidence.has_moved[weights].any() else 1, stream.steps

    streams = [stream for stream in recording.streams if stream.steps]
    return max(streams, key=rank) if streams[1:] else next(iter(streams), None)


def training_steps(recording: Recording) -> int:
    stream = training_stream(recording)
    return stream.steps if stream else 0
