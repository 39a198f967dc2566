"""What is open, what is selected and which step is shown: the one state behind every panel."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import partial

import numpy as np

from gradviz.core.findings import Finding, Severity, root_first
from gradviz.core.graph import Graph
from gradviz.core.model import Device, ModelSummary
from gradviz.core.quantities import TIME_STEP_GRAD_NORM
from gradviz.core.selection import Mode
from gradviz.core.statistics import Array
from gradviz.diagnosis.outcome import training_stream
from gradviz.diagnosis.rules import with_missing_findings
from gradviz.presentation.examined import ExaminedStream
from gradviz.presentation.ranges import SCALE_BINS, ColourScale
from gradviz.recording.reader import Event, Recording, Stream
from gradviz.ui.state.axis import Alignment, Axis
from gradviz.ui.state.catalog import NO_STREAM, Catalog, Key, cancelled_rows
from gradviz.ui.state.continued import as_shown, first_step_of, shifted
from gradviz.ui.state.filtering import Filter, apply_filter
from gradviz.ui.state.frame import Frame, GroupReading
from gradviz.ui.state.quantity import GRADIENT_NORM, OF_LAYERS, OF_VARIABLES, ShownQuantity
from gradviz.ui.state.quantity_reader import QuantityReader
from gradviz.ui.state.signal import Signal

Span = tuple[float, float]
_GROWTH = 1.25
_SCALE_OF_SHARES = ColourScale(0.01, 1)


class Change(Flag):
    ROWS = auto()  # The catalog, or what the filter lets through.
    DATA = auto()
    STEP = auto()
    STREAM = auto()
    SELECTION = auto()
    CHECKS = auto()
    FINDINGS = auto()
    CHOSEN_FINDING = auto()
    SPAN = auto()
    RUN = auto()
    THEME = auto()
    DEBUG = auto()
    INSIDES = auto()  # The shown quantity, or which terms, layers and time steps there are to show.


NOTHING = Change(0)
EVERYTHING = ~NOTHING


@dataclass(frozen=True)
class GraphSource:
    """Reading a large graph takes long, so the panel leaves that to its thread."""

    identity: object
    read: Callable[[], Graph | None] = field(compare=False)


class Workspace:
    def __init__(self) -> None:
        self.changed: Signal[Change] = Signal()
        self.recording: Recording | None = None
        self.show_frozen = False
        self.alignment: Alignment = "step"
        self._frame: Frame | None = None
        self._scales: dict[tuple[bytes, Span | None], ColourScale] = {}
        self.reset()

    def reset(self) -> None:
        self.summary: ModelSummary | None = None
        self.filter = Filter()
        self.quantity = GRADIENT_NORM
        self._own_notes: list[str] = []
        self.selection: frozenset[Key] = frozenset()
        self.unchecked: frozenset[str] = frozenset()
        self.show_recording(None)

    def show_summary(self, summary: ModelSummary) -> None:
        self.summary = summary
        self._catch_up(EVERYTHING)

    def show_recording(self, recording: Recording | None) -> None:
        """Take over a recording, in place of the last one."""
        if self.recording:
            self.recording.close()
        self.own_recording = recording  # The file alone, where `recording` also has a branch's past.
        self.recording = recording and as_shown(recording)
        self.first_step = first_step_of(self.recording)
        self.only_stream: int | None = None  # The plots leave out the others.
        self.finding: Finding | None = None
        self.findings: list[Finding] = []
        self._loss_notes: list[str] = []
        self._unrecorded: list[Finding] | None = None  # All findings, once the file lacks some.
        self.follow = True
        self.zoom: Span | None = None
        self._stream_id = self._step = 0
        self._stream_chosen = False
        self._listing: object = None
        self._age: object = None
        self._insides: object = None
        self._catch_up(EVERYTHING)

    def refresh(self) -> None:
        if not self.recording or not self.recording.refresh():
            return
        end = self.axis.end
        self._catch_up(Change.DATA | Change.STEP if self.follow else Change.DATA)
        if self.follow and self.zoom and self.zoom[1] >= end:
            shift = max(0.0, self.axis.end - self.zoom[1])
            self.set_zoom((self.zoom[0] + shift, self.zoom[1] + shift))

    def judge_killed_run(self) -> None:
        """Add the findings that the recording's writer had no time to make."""
        if self.recording and self.own_recording and not self.recording.complete:
            self.recording.findings = shifted(with_missing_findings(self.own_recording), self.first_step)
            self._catch_up(NOTHING)

    @property
    def is_lost(self) -> bool:
        """Whether the run went on beyond what its recording could take."""
        return bool(self._loss_notes)

    def lose_file(self, note: str) -> None:
        self._loss_notes.append(note)
        self._catch_up(Change.FINDINGS)

    def add_unrecorded(self, finding: Finding) -> None:
        others = (other for other in self.findings if _identity(other) != _identity(finding))
        self._unrecorded = root_first([*shifted([finding], self.first_step), *others])
        self._catch_up(NOTHING)

    def set_unrecorded(self, findings: Iterable[Finding]) -> None:
        self._unrecorded = root_first(shifted(findings, self.first_step))
        self._catch_up(NOTHING)

    @property
    def streams(self) -> list[Stream]:
        return self.recording.streams if self.recording else []

    @property
    def plotted_streams(self) -> list[Stream]:
        return [stream for stream in self.streams if stream.steps and self.only_stream in (None, stream.id)]

    @property
    def stream(self) -> Stream | None:
        """The stream whose steps the scrubber counts, and whose graph is drawn."""
        return next((stream for stream in self.streams if stream.id == self._stream_id), None)

    @property
    def step(self) -> int:
        last = max(0, self.stream.steps - 1) if self.stream else 0
        return last if self.follow else min(self._step, last)

    def step_of(self, stream: Stream) -> int:
        """Return another stream's step at the current moment."""
        if self.follow or self.stream is None:
            return stream.steps - 1
        if stream.id == self._stream_id:
            return self.step
        return self.axis.step(stream, self.axis.position(self.stream, self.step))

    @property
    def quantities(self) -> list[ShownQuantity]:
        """Those that can be shown. The chosen one stays, for a run that has yet to measure it."""
        terms = [term.name for stream in self.streams if stream.terms[1:] for term in stream.terms]
        of_layers = OF_LAYERS if any(stream.layers for stream in self.streams) else ()
        return list(
            dict.fromkeys([*OF_VARIABLES, *of_layers, *map(ShownQuantity.of_term, terms), self.quantity])
        )

    @property
    def reader(self) -> QuantityReader | None:
        return QuantityReader(self.recording, self.quantity) if self.recording else None

    @property
    def examined(self) -> ExaminedStream | None:
        return ExaminedStream(self.recording, self.stream) if self.recording and self.stream else None

    def has_time_steps(self, stream: Stream) -> bool:
        return bool(
            self.recording and stream.layers and self.recording.samples(stream, TIME_STEP_GRAD_NORM).cells
        )

    @property
    def frame(self) -> Frame:
        if self._frame is None:
            self._frame = Frame(self.catalog, self.reader, self.step_of)
        return self._frame

    @property
    def graph_source(self) -> GraphSource | None:
        summary, recording, stream = self.summary, self.recording, self.stream
        if summary:
            return GraphSource(id(summary), lambda: summary.graph)
        if recording and stream and (number := recording.graph_number(stream)):
            return GraphSource((recording, stream.id, number), partial(recording.graph, stream))
        return None

    @property
    def device(self) -> Device | None:
        if self.recording and (device := self.recording.meta.get("device")):
            return Device(str(device.get("name", "")), str(device.get("detail", "")))
        return self.summary.device if self.summary else None

    @property
    def is_synthetic(self) -> bool:
        return bool(self.recording and self.recording.meta.get("synthetic_data"))

    @property
    def notes(self) -> list[str]:
        notes = [*self._loss_notes, *self._own_notes, *(self.summary.notes if self.summary else ())]
        return list(dict.fromkeys(notes + (self.recording.notes if self.recording else [])))

    @property
    def span(self) -> Span:
        return self.zoom or (0.0, self.axis.end or 1.0)

    @property
    def selected_rows(self) -> Array:
        return self.catalog.rows(self.selection)

    @property
    def plottable_rows(self) -> Array:
        """All that the filter and the choice of a stream let through."""
        return self._in_plotted_streams(self.matching_rows)

    @property
    def plotted_rows(self) -> Array:
        """The selection; without one, all that can be plotted."""
        selected = self._in_plotted_streams(self.selected_rows)
        return selected if len(selected) else self.plottable_rows

    def without_cancelled(self, rows: Array) -> Array:
        """Those are drawn as numbers only where nothing else is."""
        real = rows[~self.cancels[rows]]
        return real if len(real) else rows

    def colour_scale(self, rows: Array, span: Span | None = None) -> ColourScale:
        """While a run grows, this is worked out anew only now and then."""
        if (reader := self.reader) is None:
            return ColourScale()
        if self.quantity.is_share:
            return _SCALE_OF_SHARES
        if (key := (rows.tobytes(), span)) not in self._scales:
            parts = self.catalog.split(self.without_cancelled(rows), self.streams)
            found = [
                reader.envelope(part, self.axis.steps(part.stream, span) if span else (0, None), SCALE_BINS)
                for part in parts
            ]
            self._scales = dict(list(self._scales.items())[-3:]) | {key: ColourScale.spanning(found)}
        return self._scales[key]

    def epochs(self, stream: Stream) -> list[Event]:
        events = self.recording.events if self.recording else []
        return [
            event
            for event in events
            if event.kind == "epoch" and event.step is not None and event.stream in (stream.id, None)
        ]

    def interventions(self, stream: Stream) -> list[Event]:
        """The changes that were made to the run, and the breakpoints that it met."""
        events = self.recording.events if self.recording else []
        return [event for event in events if event.kind in ("change", "break") and event.stream == stream.id]

    def reading_at(self, row: int, position: float) -> tuple[Stream, int, GroupReading] | None:
        """Return a row's quantity on its stream's step nearest to a position, if it is recorded."""
        for part in self.catalog.split(np.array([row]), self.streams):
            assert self.reader is not None
            step = self.axis.step(part.stream, position)
            (norm,), (state,) = self.reader.at(part, step)
            return part.stream, step, GroupReading(float(norm), int(state))
        return None

    def keys_of(self, names: Iterable[str]) -> list[Key]:
        return [(self._stream_id, name) for name in names]

    def add_note(self, text: str) -> None:
        self._own_notes.append(text)
        self.changed.emit(Change.FINDINGS)

    def set_filter(self, pattern: str, mode: Mode) -> None:
        self._apply_filter(pattern, mode)
        self.changed.emit(Change.ROWS)

    def set_quantity(self, quantity: ShownQuantity) -> None:
        self.quantity, self._scales = quantity, {}
        self._find_cancelled()
        self._moved(Change.INSIDES | Change.DATA | Change.STEP)

    def set_show_frozen(self, shown: bool) -> None:
        self.show_frozen = shown
        self._catch_up(Change.ROWS)

    def select(self, keys: Iterable[Key]) -> None:
        self.selection = frozenset(keys)
        streams = {stream for stream, _ in self.selection} - {NO_STREAM}
        if streams and self._stream_id not in streams:
            self.set_stream(min(streams))
        self.changed.emit(Change.SELECTION)

    def select_rows(self, rows: Iterable[int]) -> None:
        self.select(self.catalog.keys[row] for row in rows)

    def set_checked(self, rows: Iterable[int], checked: bool) -> None:
        names = {self.catalog.names[row] for row in rows}
        self.unchecked = self.unchecked - names if checked else self.unchecked | names
        self.changed.emit(Change.CHECKS)

    def check_only(self, names: Iterable[str]) -> None:
        self.unchecked = frozenset(self.catalog.names).difference(names)
        self.changed.emit(Change.CHECKS)

    def check_only_matching(self) -> None:
        self.check_only(self.catalog.names[row] for row in self.matching_rows)

    def go_to(self, step: int) -> None:
        self._step, self.follow = max(0, step), False
        self._moved(Change.STEP)

    def set_follow(self, follow: bool) -> None:
        self._step, self.follow = self.step, follow
        self._moved(Change.STEP)

    def set_stream(self, number: int) -> None:
        for stream in self.streams:
            if stream.id == number:
                self._step, self._stream_id = self.step_of(stream), number
                self._stream_chosen = True
                self.only_stream = None if self.only_stream is None else number
        self._moved(Change.STREAM | Change.STEP)

    def show_only(self, number: int | None) -> None:
        """Limit the plots to one stream, or with None, show all."""
        self.only_stream = number
        self.set_stream(self._stream_id if number is None else number)

    def set_alignment(self, alignment: Alignment) -> None:
        self.alignment, self.zoom = alignment, None
        self.axis = Axis(self.recording, alignment)
        self._moved(Change.SPAN | Change.STEP)

    def set_zoom(self, span: Span | None) -> None:
        """Show part of the axis. A span that holds everything is no zoom, and so grows with the run."""
        end = self.axis.end
        self.zoom = None
        if span and 0 < (width := span[1] - span[0]) < end:
            start = min(max(span[0], 0), end - width)
            self.zoom = start, end if start + width >= end or span[1] >= end else start + width
        self.changed.emit(Change.SPAN)

    def choose_finding(self, finding: Finding | None) -> None:
        self.finding = finding
        if finding:
            names = set(finding.variables)
            keys = [key for key in self.catalog.keys if key[1] in names]
            own = next((stream.id for stream in self.streams if stream.name == finding.stream), None)
            if own is not None:
                self.set_stream(own)
            self.select([key for key in keys if key[0] == own] or keys)
            if not np.isin(self.selected_rows, self.matching_rows).all():
                self.set_filter("", self.filter.mode)
            if finding.first_step is not None and self.stream and self.stream.steps:
                self.go_to(finding.first_step)
                if not self.span[0] <= self.axis.position(self.stream, self.step) <= self.span[1]:
                    self.set_zoom(None)
        self.changed.emit(Change.CHOSEN_FINDING)

    def _moved(self, change: Change) -> None:
        self._frame = None
        self.changed.emit(change)

    def _in_plotted_streams(self, rows: Array) -> Array:
        return rows if self.only_stream is None else rows[self.catalog.streams[rows] == self.only_stream]

    def _apply_filter(self, pattern: str, mode: Mode) -> None:
        catalog = self.catalog
        self.filter = apply_filter(catalog.models, pattern, mode)
        matching = np.full(len(catalog), self.filter.spans is None)
        for model, names in catalog.models:
            if spans := (self.filter.spans or {}).get(model):
                matching[catalog.rows_by_model[model]] = [name in spans for name in names]
        self.matching_rows: Array = np.flatnonzero(matching)

    def _find_cancelled(self) -> None:
        recording = self.recording if self.quantity.is_gradient else None
        self.why_cancelled = cancelled_rows(self.catalog, recording) if recording else {}
        self.cancels: Array = np.zeros(len(self.catalog), bool)
        self.cancels[list(self.why_cancelled)] = True

    def _catch_up(self, change: Change) -> None:
        findings = self.recording.findings if self.recording else []
        if self._unrecorded is not None:
            findings = self._unrecorded
        if findings != self.findings or Change.FINDINGS in change:
            self._take_findings(findings)
            change |= Change.FINDINGS
        recorded = self.recording.variables if self.recording else []
        listed = self.summary.variables if self.summary else recorded
        blamed = self.badges.keys()
        wanted = (
            None
            if self.show_frozen
            else {variable.name for variable in listed if not variable.trainable} & blamed
        )
        # What shows only as the run goes on is asked again each time that it has doubled.
        age = self.recording and (self.recording.steps.bit_length(), self.recording.complete)
        sizes = [(stream.name, len(stream.variables)) for stream in self.streams]
        listing = len(listed), sizes, wanted, self.streams[1:] and age  # Such as which stream trains.
        if listing != self._listing or Change.ROWS in change:
            self._listing = listing
            if not self._stream_chosen and self.follow:
                main = training_stream(self.recording) if self.recording else None
                self._stream_id = main.id if main else 0
            self.catalog = Catalog(listed, self.streams, wanted, self.summary.model if self.summary else "")
            self._apply_filter(self.filter.pattern, self.filter.mode)
            change |= Change.ROWS | Change.STREAM
        insides = [
            (stream.terms, bool(stream.layers), self.has_time_steps(stream)) for stream in self.streams
        ]
        if insides != self._insides:
            self._insides = insides
            change |= Change.INSIDES
        if Change.ROWS in change or age != self._age:
            self._age = age
            self._find_cancelled()
            self._scaled_steps = 0
        if (
            not (steps := self.recording.steps if self.recording else 0)
            or steps > _GROWTH * self._scaled_steps
            or self.quantity.is_examined  # A sample comes later than its step.
        ):
            self._scales, self._scaled_steps = {}, steps
        self.axis = Axis(self.recording, self.alignment)
        self._moved(change)

    def _take_findings(self, findings: list[Finding]) -> None:
        self.findings = findings
        # The worst come first, so they are written last.
        self.badges: dict[str, Severity] = {
            name: finding.severity for finding in reversed(findings) for name in finding.variables
        }
        if self.finding and self.finding not in findings:  # It was revised or withdrawn.
            same = (finding for finding in findings if _identity(finding) == _identity(self.finding))
            self.finding = next(same, None)


def _identity(finding: Finding) -> object:
    return finding.kind, finding.cause, finding.stream, finding.file, finding.line
