"""The part of a recording that a report covers."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names
from gradviz.core.variables import Variable
from gradviz.recording.reader import Recording, Stream


@dataclass(frozen=True)
class ReportSelection:
    """Limits the numbers in a report. Findings are always those of the whole run."""

    variables: list[str] | None = None  # None is all of them.
    start: int = 0
    stop: int | None = None  # The first step left out.

    def steps(self, stream: Stream) -> range:
        return range(stream.steps)[self.start : self.stop]

    def columns(self, stream: Stream) -> list[int]:
        if self.variables is None:
            return list(range(len(stream.variables)))
        return sorted({stream.columns[name] for name in self.variables if name in stream.columns})

    def listed(self, recording: Recording) -> list[Variable]:
        if self.variables is None:
            return list(recording.variables)
        wanted = set(self.variables)
        return [variable for variable in recording.variables if variable.name in wanted]

    def check(self, recording: Recording) -> None:
        """Refuse a selection that would leave the report empty."""
        if self.start < 0:
            raise InputError(f"Steps count from 0, so a report cannot start at {self.start}.")
        if self.stop is not None and self.stop <= self.start:
            raise InputError(f"There are no steps from {self.start} up to {self.stop}.")
        if self.start > 0 and self.start >= recording.steps:
            held = format_count(recording.steps, "step")
            raise InputError(f"The report cannot start at step {self.start}: the recording has {held}.")
        if self.variables is None:
            return
        if not self.variables:
            raise InputError("No variable is selected for the report.")
        known = {variable.name for variable in recording.variables}
        if unknown := [name for name in self.variables if name not in known]:
            raise InputError(f"The recording has no variable named {format_names(unknown)}.")
