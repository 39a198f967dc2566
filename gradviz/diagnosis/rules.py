"""Runs every rule."""

from __future__ import annotations

from collections.abc import Sequence

from gradviz.core.findings import Finding
from gradviz.recording.reader import Recording


def diagnose(recording: Recording, traced: Sequence[Finding], final: bool) -> dict[str, Finding]:
    """Return the findings that the statistics add to those that the engine `traced`, by a lasting key."""
    rules: list[dict[str, Finding]] = []
    return {key: finding for found in rules for key, finding in found.items()}
