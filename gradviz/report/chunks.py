"""Walks through a selection in pieces of bounded size, so that an export's memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gradviz.core.progress import Progress, shares
from gradviz.core.statistics import Array
from gradviz.recording.derived import variable_values
from gradviz.recording.reader import Recording, Stream
from gradviz.recording.schema import BLOCK_ROWS
from gradviz.recording.selection import ReportSelection

_CELLS = 1 << 16


@dataclass(frozen=True)
class Chunk:
    recording: Recording
    stream: Stream
    steps: range
    columns: list[int]

    def cells(self, series: str) -> Array:
        """A series that has a column for each variable, as (steps, selected variables)."""
        return variable_values(
            self.recording, self.stream, series, self.steps.start, self.steps.stop, self.columns
        )

    def line(self, series: str) -> Array:
        """A series that has one value for each step."""
        return self.recording.values(self.stream, series, self.steps.start, self.steps.stop)[:, 0]


def stream_shares(
    recording: Recording, selection: ReportSelection, progress: Progress
) -> list[tuple[Stream, Progress]]:
    """The streams that hold some of the selection, each with its share of the progress."""
    sizes = [
        (stream, len(selection.steps(stream)) * len(selection.columns(stream)))
        for stream in recording.streams
    ]
    streams = [stream for stream, size in sizes if size]
    return list(zip(streams, shares(progress, [size for _, size in sizes if size]), strict=True))


def chunks(
    recording: Recording, stream: Stream, selection: ReportSelection, progress: Progress
) -> Iterator[Chunk]:
    steps, columns = selection.steps(stream), selection.columns(stream)
    # Whole blocks, so that none is decompressed twice.
    length = BLOCK_ROWS * max(1, _CELLS // (BLOCK_ROWS * max(1, len(columns))))
    for edge in range(steps.start // length * length, steps.stop, length):
        part = range(max(edge, steps.start), min(edge + length, steps.stop))
        yield Chunk(recording, stream, part, columns)
        progress((part.stop - steps.start) / len(steps))
