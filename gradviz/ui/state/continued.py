"""A branch as the window shows it: after its ancestors' steps, and numbered as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph
from gradviz.core.histograms import WIDTH
from gradviz.core.statistics import UPDATES, Array
from gradviz.core.stream_info import StreamInfo
from gradviz.core.variables import Variable
from gradviz.recording.histograms import Histograms
from gradviz.recording.lineage import open_parent, parent_of
from gradviz.recording.reader import Columns, Envelope, Recording, Stream
from gradviz.recording.samples import Samples, in_sequence


@dataclass(frozen=True)
class _Stretch:
    """The steps that one file gives to a stream."""

    recording: Recording
    stream: Stream
    steps: range  # As they are shown. The file counts them from 0.
    columns: Array  # For each shown column. One that the file lacks lies beyond its last, and reads as empty.
    updates_before: float

    def own(self, start: int, stop: int) -> tuple[int, int]:
        first = self.steps.start
        return max(start, first) - first, min(stop, self.steps.stop) - first


def as_shown(recording: Recording) -> Recording:
    """Closing the result closes the recording."""
    return ContinuedRecording(recording) if parent_of(recording) else recording


def first_step_of(recording: Recording | None) -> int:
    """The number under which the file's own step 0 is shown."""
    return recording.first_step if isinstance(recording, ContinuedRecording) else 0


def shifted(findings: Iterable[Finding], steps: int) -> list[Finding]:
    return [
        finding if finding.first_step is None else replace(finding, first_step=finding.first_step + steps)
        for finding in findings
    ]


class ContinuedRecording(Recording):
    def __init__(self, branch: Recording) -> None:  # It reads no file of its own.
        self.branch = branch
        # Oldest first, each with the number of its steps that lead to the branch. A file may be gone.
        self._ancestors: list[tuple[Recording | None, int]] = []
        child: Recording | None = branch
        while child and (parent := parent_of(child)):
            child = open_parent(child)
            self._ancestors.insert(0, (child, parent.step))
        self.first_step = sum(steps for _, steps in self._ancestors)
        self._join()

    def close(self) -> None:
        for recording, _ in self._files():
            recording.close()

    def refresh(self) -> bool:
        # A parent that was rewound is still being completed.
        if has_changed := sum(recording.refresh() for recording, _ in self._files()) > 0:
            self._join()
        return has_changed

    def graph_number(self, stream: Stream) -> int | None:
        numbers = (stretch.recording.graph_number(stretch.stream) for stretch in self._stretches[stream.id])
        return sum(filter(None, numbers)) or None

    def graph(self, stream: Stream) -> Graph | None:
        graphs = (stretch.recording.graph(stretch.stream) for stretch in reversed(self._stretches[stream.id]))
        return next(filter(None, graphs), None)

    def values(
        self, stream: Stream, name: str, start: int = 0, stop: int | None = None, columns: Columns = None
    ) -> Array:
        series, wanted, start, stop = self._request(stream, name, start, stop, columns)
        result: Array = series.empty(False, stop - start, len(wanted))[0]
        for stretch in self._stretches[stream.id]:
            first, last = stretch.own(start, stop)
            if first < last:
                own = stretch.columns[wanted] if series.per_variable else None
                cells = stretch.recording.values(stretch.stream, name, first, last, own)
                at = stretch.steps.start + first - start
                result[at : at + len(cells)] = cells + stretch.updates_before if name == UPDATES else cells
        return result

    def samples(self, stream: Stream, name: str) -> Samples:
        if (key := (stream.id, name)) not in self._joined_samples:
            self._joined_samples[key] = in_sequence(
                [
                    (
                        stretch.recording.samples(stretch.stream, name).within(range(len(stretch.steps))),
                        stretch.steps.start,
                    )
                    for stretch in self._stretches[stream.id]
                ]
            )
        return self._joined_samples[key]

    def envelope(
        self,
        stream: Stream,
        name: str,
        start: int = 0,
        stop: int | None = None,
        columns: Columns = None,
        max_bins: int = 1000,
    ) -> Envelope:
        """A file's bins need not line up with these, so a value may show up to one bin early."""
        series, wanted, start, stop = self._request(stream, name, start, stop, columns)
        size = 1 << max(0, (stop - start - 1) // max(1, max_bins)).bit_length()
        first_bin = start // size
        result = series.empty(True, -(-stop // size) - first_bin if stop > start else 0, len(wanted))
        for stretch in self._stretches[stream.id]:
            own = stretch.columns[wanted] if series.per_variable else None
            for first, count, width in _whole_bins(*stretch.own(start, stop), size):
                part = stretch.recording.envelope(
                    stretch.stream, name, first, first + count * width, own, count
                )
                cells = np.stack([part.low, part.high])[: len(result)]
                places = np.maximum((part.steps + stretch.steps.start) // size - first_bin, 0)
                merge = (np.bitwise_or,) if series.kind == "flags" else (np.fmin, np.fmax)
                for plane, values, function in zip(result, cells, merge, strict=True):
                    values = values + stretch.updates_before if name == UPDATES else values
                    starts = np.flatnonzero(np.diff(places, prepend=-1))
                    at = places[starts]
                    plane[at] = function(plane[at], function.reduceat(values, starts))
        return Envelope(first_bin * size, size, result[0], result[-1])

    def _files(self) -> Iterator[tuple[Recording, range]]:
        first = 0
        for recording, steps in (*self._ancestors, (self.branch, self.branch.steps)):
            if recording:
                yield recording, range(first, first + steps)
            first += steps

    def _join(self) -> None:
        vars(self).update(vars(self.branch))  # All that is not about steps is the branch's.
        files = list(self._files())
        self._joined_samples: dict[tuple[int, str], Samples] = {}
        self.series = {name: series for recording, _ in files for name, series in recording.series.items()}
        self.variables = list(
            {variable.name: variable for file, _ in files for variable in file.variables}.values()
        )
        stretches: dict[int, list[_Stretch]] = {}
        numbers = sorted({stream.id for recording, _ in files for stream in recording.streams})
        self.streams = [
            self._joined_stream(number, files, stretches.setdefault(number, [])) for number in numbers
        ]
        self._stretches = stretches  # At once, since another thread may be reading the graph.
        self.histograms = _ContinuedHistograms(self._stretches)
        self.findings = shifted(self.branch.findings, self.first_step)
        self.events = [
            event if event.step is None else replace(event, step=event.step + steps.start)
            for recording, steps in files
            for event in recording.events
            if recording is self.branch or (event.step is not None and event.step < len(steps))
        ]

    def _joined_stream(
        self, number: int, files: list[tuple[Recording, range]], stretches: list[_Stretch]
    ) -> Stream:
        found = [
            (file, stream, steps) for file, steps in files for stream in file.streams if stream.id == number
        ]
        variables: dict[str, Variable] = {
            variable.name: variable for _, stream, _ in found for variable in stream.variables
        }
        updates = 0.0
        for file, stream, steps in found:
            columns = np.array([stream.columns.get(name, 2**31) for name in variables], np.int64)
            steps = steps[: stream.steps]
            stretches.append(_Stretch(file, stream, steps, columns, updates))
            updates += float(np.nansum(file.values(stream, UPDATES, len(steps) - 1, len(steps))))
        latest = found[-1][1]
        return replace(
            latest,
            info=_with_insides([stream for _, stream, _ in found]),
            steps=max(self.first_step, stretches[-1].steps.stop),
            dropped_steps=latest.dropped_steps if found[-1][0] is self.branch else 0,
            variables=tuple(variables.values()),
        )


def _with_insides(streams: list[Stream]) -> StreamInfo:
    """The last one's. Until it has examined a step, its terms and layers are its ancestors'."""
    info = streams[-1].info.copy()
    for earlier in reversed(streams[:-1]):
        info["terms"] = info.get("terms") or earlier.info.get("terms", [])
        info["layers"] = info.get("layers") or earlier.info.get("layers", [])
    return info


def _whole_bins(start: int, stop: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Cover steps with runs of bins, as (first step, count, width). None reaches past `stop`.

    A parent goes on after its branch has left it, and none of that may show.
    """
    position = start // size * size if start < stop else stop
    while position < stop:
        if count := (stop - position) // size:
            yield position, count, size
        position, size = position + count * size, size // 2


class _ContinuedHistograms(Histograms):
    def __init__(self, stretches: dict[int, list[_Stretch]]) -> None:
        self._stretches = stretches

    def steps(self, stream: int, name: str, start: int, stop: int) -> Array:
        found = [
            stretch.steps.start + stretch.recording.histograms.steps(stream, name, *stretch.own(start, stop))
            for stretch in self._stretches[stream]
        ]
        return np.concatenate(found)

    def cells(self, stream: int, name: str, step: int, column_count: int) -> Array | None:
        for stretch in (stretch for stretch in self._stretches[stream] if step in stretch.steps):
            count = len(stretch.stream.variables)
            cells = stretch.recording.histograms.cells(stream, name, step - stretch.steps.start, count)
            if cells is not None:
                return np.vstack([cells, np.zeros((1, WIDTH), np.int64)])[np.minimum(stretch.columns, count)]
        return None
