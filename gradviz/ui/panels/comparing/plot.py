"""One quantity of both runs, on the step axis that they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from gradviz.comparison.comparer import StreamComparison
from gradviz.comparison.pairing import LETTERS, Side
from gradviz.comparison.words import told_apart
from gradviz.core import statistics as series
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Status
from gradviz.presentation.ranges import needs_log_axis
from gradviz.presentation.series import QUANTITY_NAMES
from gradviz.report.digest import STATE_NAMES
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.comparing import Comparing
from gradviz.ui.state.curves import Curve, Marks, last_known, marks_of, zigzag
from gradviz.ui.state.scale import Scale, round_numbers
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import add_keys

_LEAST_STEPS = 4
_TICK_PIXELS = 80
_GUTTER_PIXELS = 36
_FLAGS = {
    series.LOSS: series.LOSS_STATUS,
    series.GRAD_NORM: series.STATUS,
    series.APPLIED_NORM: series.STATUS,
}


@dataclass(frozen=True)
class Subject:
    stream: StreamComparison
    quantity: str
    variable: str | None  # None for a quantity of the whole stream.

    @property
    def names(self) -> list[str] | None:
        return None if self.variable is None else [self.variable]


class OverlayPlot(Plot):
    watches = Change.DATA | Change.STEP | Change.SPAN

    def __init__(
        self, context: Context, comparing: Comparing, title: str, zoomed: Callable[[], None]
    ) -> None:
        purpose = "Both runs on one axis. The dashed upright line is where they part; before it, B covers A."
        super().__init__(context, title, purpose)
        self.subject: Subject | None = None
        self.curves: list[Curve] = []
        self._comparing, self._zoomed = comparing, zoomed
        self.parting_line, self._step_line = (self.add(pg.InfiniteLine(), 5) for _ in range(2))
        self.gutter.setFixedWidth(_GUTTER_PIXELS)
        self.box.setMouseEnabled(True, False)
        self.box.sigRangeChangedManually.connect(self._follow_mouse)
        workspace = self.workspace
        keys = {
            "Left": lambda: workspace.go_to(workspace.step - 1),
            "Right": lambda: workspace.go_to(workspace.step + 1),
            "+": lambda: self._zoom_by(0.5),
            "=": lambda: self._zoom_by(0.5),
            "-": lambda: self._zoom_by(2),
            "Home": lambda: self._zoom_to(-np.inf, np.inf),
        }
        add_keys(self.canvas, keys)

    def show_subject(self, subject: Subject | None) -> None:
        self.subject = subject
        self.invalidate(Change.DATA)

    def restyle(self) -> None:
        super().restyle()
        self.parting_line.setPen(pg.mkPen(self.theme["muted"], style=Qt.PenStyle.DashLine))
        self._step_line.setPen(pg.mkPen(self.theme["text"]))

    def draw(self, change: Change) -> str | None:
        if (subject := self.subject) is None:
            return "The runs share no such variable."
        self._draw_axis(subject)
        found = [self._read(subject, side) for side in subject.stream.pair.sides]
        self.curves = [curve for curve, _ in found]
        marks = {
            status: np.concatenate([own[status] for _, own in found if status in own])
            for status in {status for _, own in found for status in own}
        }
        values = np.concatenate([curve.y for curve in self.curves])
        if not marks and not np.isfinite(values).any():
            return f"No {QUANTITY_NAMES[subject.quantity]} was recorded on these steps."
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        log = subject.variable is not None or needs_log_axis(low, high)
        scale = Scale(values, sum(marks), self.pixels[1], log)
        lines, tags, notes = [], [], [subject.variable] if subject.variable else []
        for letter, (curve, own), colour in zip(LETTERS, found, self.theme.curves(2), strict=True):
            lines.append((curve.x, scale.heights(curve.y), colour, Qt.PenStyle.SolidLine))
            ending = next((status for status, x in own.items() if x[-1] >= curve.x[-1]), Status.OK)
            tags.append(Tag(scale.height(last_known(curve.y), ending), letter, colour))
            if own:
                notes.append(f"{letter} has {format_names([STATE_NAMES[status] for status in own])}")
        self.set_lines(lines)
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        self.gutter.show_tags(tags)
        current = [] if self.workspace.follow else [self._describe_step(subject, self._current_step(subject))]
        self.summary = "  ·  ".join([*notes, *current])
        return None

    def describe(self, point: QPointF) -> str:
        if (subject := self.subject) is None:
            return ""
        return "  ·  ".join([*(subject.names or []), self._describe_step(subject, round(point.x()))])

    def clicked(self, point: QPointF, double: bool) -> None:
        if double:
            self._zoom_to(-np.inf, np.inf)
        elif self.subject:
            own = self._own_side(self.subject)
            self.workspace.set_stream(own.stream.id)
            self.workspace.go_to(round(point.x()) - own.offset + self.workspace.first_step)

    def _own_side(self, subject: Subject) -> Side:
        return subject.stream.pair.sides[self._comparing.own_side]

    def _current_step(self, subject: Subject) -> int:
        own = self._own_side(subject)
        shown = next((stream for stream in self.workspace.streams if stream.id == own.stream.id), own.stream)
        return own.offset + self.workspace.step_of(shown) - self.workspace.first_step

    def _span(self, subject: Subject) -> tuple[float, float]:
        steps = subject.stream.pair.all_steps
        return self._comparing.zoom or (steps.start, max(steps.stop - 1, steps.start + 1))

    def _draw_axis(self, subject: Subject) -> None:
        (first, last), width = self._span(subject), self.pixels[0]
        margin = (last - first) * 6 / width
        self.box.setXRange(first - margin, last + margin, padding=0)
        ticks = round_numbers(first, last, max(2, width // _TICK_PIXELS), 1)
        self.set_ticks(
            self.bottom, [(tick, f"{tick:,.9g}") for tick in ticks[ticks < last - 2 * margin].tolist()]
        )
        parted = min((parting.step for parting in subject.stream.partings), default=None)
        self.parting_line.setVisible(parted is not None)
        self.parting_line.setValue(parted or 0)
        self._step_line.setVisible(not self.workspace.follow)
        self._step_line.setValue(self._current_step(subject))

    def _read(self, subject: Subject, side: Side) -> tuple[Curve, Marks]:
        first, last = (int(edge) - side.offset for edge in self._span(subject))
        columns = None if subject.names is None else side.columns(subject.names)
        numbers, flags = (
            side.recording.envelope(side.stream, name, first, last + 2, columns, self.pixels[0])
            for name in (subject.quantity, _FLAGS.get(subject.quantity, series.LOSS_STATUS))
        )
        x = side.offset + np.minimum(numbers.steps + (numbers.bin_steps - 1) / 2, side.stream.steps - 1)
        bits = flags.low[:, 0]
        if subject.quantity == series.APPLIED_NORM:  # Clipping by value makes a number of an Inf.
            bits = bits * np.isnan(numbers.high[:, 0])
        elif subject.quantity != series.GRAD_NORM:
            bits = bits & (Status.NON_FINITE if subject.quantity == series.LOSS else 0)
        return zigzag(x, numbers.low[:, 0], numbers.high[:, 0]), marks_of([(x, bits)])

    def _describe_step(self, subject: Subject, step: int) -> str:
        readings = (
            side.reading(subject.quantity, step, subject.variable) for side in subject.stream.pair.sides
        )
        a, b = told_apart(*readings)
        return f"step {step:,}  ·  A {a}  ·  B {b}"

    def _follow_mouse(self) -> None:
        first, last = self.box.viewRange()[0]
        margin = (last - first) * 6 / (self.pixels[0] + 12)
        self._zoom_to(first + margin, last - margin)

    def _zoom_by(self, factor: float) -> None:
        if self.subject:
            first, last = self._span(self.subject)
            aim = self.parting_line.value() if self.workspace.follow else self._current_step(self.subject)
            middle = min(max(aim, first), last)
            self._zoom_to(middle - (middle - first) * factor, middle + (last - middle) * factor)

    def _zoom_to(self, first: float, last: float) -> None:
        if self.subject and (width := last - first) >= _LEAST_STEPS:
            steps, self._comparing.zoom = self.subject.stream.pair.all_steps, None
            if width < len(steps) - 1:
                start = min(max(first, steps.start), steps.stop - 1 - width)
                self._comparing.zoom = start, start + width
        self._zoomed()
