"""A plot along the shared axis: it pans and zooms with the others, and shows the current step."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from gradviz.core.statistics import Array
from gradviz.recording.reader import Event, Stream
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.frame import GroupReading
from gradviz.ui.state.scale import round_numbers
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import add_keys

_LEAST_STEPS = 4
_TICK_PIXELS = 80
_EPOCH_PIXELS = 12
_EVENT_PIXELS = 9
_SUFFIXES = {"step": "", "time": " s", "updates": ""}


class StepPlot(Plot):
    watches = (
        Change.ROWS | Change.DATA | Change.STEP | Change.STREAM | Change.SELECTION | Change.SPAN | Change.RUN
    )

    shows_step = False  # Whether more than the upright line depends on the current step.

    def __init__(self, context: Context, title: str, purpose: str, crosshair: Signal[float | None]) -> None:
        super().__init__(context, title, purpose)
        self._crosshair = crosshair
        self._before_click = 0, True
        self._hover_line, self.step_line = (self.add(pg.InfiniteLine(), 5) for _ in range(2))
        self.epoch_lines = self.add(pg.PlotCurveItem(), 4)
        self.change_lines = self.add(pg.PlotCurveItem(), 4)
        self.event_marks = self.add(pg.ScatterPlotItem(pen=None, size=_EVENT_PIXELS), 6)
        self.past = self.add(pg.LinearRegionItem(movable=False, pen=pg.mkPen(None)), 3)  # A parent's steps.
        self._events: list[tuple[float, Event]] = []
        self._hover_line.hide()
        self.past.hide()
        self.box.setMouseEnabled(True, False)
        self.box.sigRangeChangedManually.connect(lambda: self._zoom_to(*self.box.viewRange()[0]))
        crosshair.connect(self._show_crosshair)
        workspace = self.workspace
        keys = {
            "Left": lambda: workspace.go_to(workspace.step - 1),
            "Right": lambda: workspace.go_to(workspace.step + 1),
            "+": lambda: self._zoom_by(0.5),
            "=": lambda: self._zoom_by(0.5),
            "-": lambda: self._zoom_by(2),
            "Home": lambda: workspace.set_zoom(None),
        }
        add_keys(self.canvas, keys)

    def draw_steps(self) -> str | None:
        raise NotImplementedError

    def draw(self, change: Change) -> str | None:
        workspace = self.workspace
        first, last = workspace.span
        margin = (last - first) * 6 / self.pixels[0]
        self.box.setXRange(first - margin, last + margin, padding=0)
        least = 0 if workspace.alignment == "time" else 1
        ticks = round_numbers(first, last, max(2, self.pixels[0] // _TICK_PIXELS), least)
        # A label at the very end would be cut off.
        ticks = ticks[ticks < last - 2 * margin]
        self.set_ticks(
            self.bottom, [(tick, f"{tick:,.9g}{_SUFFIXES[workspace.alignment]}") for tick in ticks.tolist()]
        )
        self.gutter.set_axis_name(workspace.alignment)
        stream = workspace.stream
        self.step_line.setVisible(not workspace.follow)
        if stream and stream.steps:
            self.step_line.setValue(workspace.axis.position(stream, workspace.step))
            self.past.setVisible(workspace.first_step > 0)
            if workspace.first_step:
                self.past.setRegion((-1, workspace.axis.position(stream, workspace.first_step - 1)))
            self._draw_epochs(stream)
            self._draw_events(stream)
        if change == Change.STEP and not self.shows_step:  # Scrubbing moves only the line.
            return self.hint.text() or None
        return self.draw_steps()

    def restyle(self) -> None:
        super().restyle()
        self.past.setBrush(self.theme.faded("muted", 0.13))
        self.step_line.setPen(pg.mkPen(self.theme["text"]))
        self._hover_line.setPen(pg.mkPen(self.theme["muted"], style=Qt.PenStyle.DashLine))
        self.epoch_lines.setPen(pg.mkPen(self.theme["disabled"], style=Qt.PenStyle.DotLine))
        self.change_lines.setPen(pg.mkPen(self.theme["accent"], style=Qt.PenStyle.DashDotLine))

    def clicked(self, point: QPointF, double: bool) -> None:
        workspace = self.workspace
        if double:  # Its first click was not meant to choose a step.
            workspace.go_to(self._before_click[0])
            workspace.set_follow(self._before_click[1])
            workspace.set_zoom(None)
        elif stream := workspace.stream:
            self._before_click = workspace.step, workspace.follow
            workspace.go_to(workspace.axis.step(stream, point.x()))

    def point_at(self, point: QPointF | None) -> None:
        if point is not None or self.pointer is not None:
            self._crosshair.emit(None if point is None else point.x())
        super().point_at(point)
        if point is not None and self._events:
            reach = self.box.viewRect().width() / self.pixels[0] * _EVENT_PIXELS / 2
            if near := [event for x, event in self._events if abs(x - point.x()) <= reach]:
                told = (f"{event.kind} at step {event.step:,}: {event.text}" for event in near[::-1])
                self.readout.setText("  ·  ".join([*told, self.readout.text()]))

    def name_step(self, stream: Stream, step: int) -> str:
        # An epoch's event stands on its last step.
        ends = (event for event in self.workspace.epochs(stream) if (event.step or 0) >= step)
        epoch = next((event.data.get("epoch") for event in ends), None)
        remarks = [f"epoch {epoch}"] * (epoch is not None) + ["before the branch"] * (
            step < self.workspace.first_step
        )
        return f"step {step:,}" + (f" ({', '.join(remarks)})" if remarks else "")

    def name_reading(self, row: int, stream: Stream, step: int, reading: GroupReading) -> str:
        name = self.workspace.catalog.label(row)
        return f"{self.name_step(stream, step)}  ·  {reading.text or 'no value'}  ·  {name}"

    def _draw_epochs(self, stream: Stream) -> None:
        steps = np.array([event.step for event in self.workspace.epochs(stream)], np.int64)
        x: Array = self.workspace.axis.positions(stream, steps)
        first, last = self.workspace.span
        x = x[(x >= first) & (x <= last)]
        x = x[:: 1 + len(x) * _EPOCH_PIXELS // self.pixels[0]]
        if len(x) or self.epoch_lines.isVisible():
            self.epoch_lines.setData(np.repeat(x, 2), np.tile([0.0, self.pixels[1]], len(x)), connect="pairs")
            self.epoch_lines.setVisible(bool(len(x)))

    def _draw_events(self, stream: Stream) -> None:
        events = self.workspace.interventions(stream)
        for item in (self.change_lines, self.event_marks):
            item.setVisible(bool(events))
        if not events and not len(self.event_marks.data):
            return
        x = self.workspace.axis.positions(stream, np.array([event.step for event in events], np.int64))
        self._events, height = list(zip(x.tolist(), events, strict=True)), self.pixels[1]
        is_change = np.array([event.kind == "change" for event in events], bool)
        self.change_lines.setData(
            np.repeat(x[is_change], 2), np.tile([0.0, height], is_change.sum()), connect="pairs"
        )
        self.event_marks.setData(
            x=x,
            y=np.where(is_change, height - _EVENT_PIXELS / 2, _EVENT_PIXELS / 2),
            symbol=["t" if changed else "o" for changed in is_change],
            brush=[self.theme["accent" if changed else "error"] for changed in is_change],
        )

    def _show_crosshair(self, position: float | None) -> None:
        self._hover_line.setVisible(position is not None)
        if position is not None:
            self._hover_line.setValue(position)

    def _zoom_by(self, factor: float) -> None:
        first, last = self.workspace.span
        middle = min(max(self.step_line.value(), first), last)
        self._zoom_to(middle - (middle - first) * factor, middle + (last - middle) * factor, margins=0)

    def _zoom_to(self, first: float, last: float, margins: int = 6) -> None:
        workspace = self.workspace
        margin = (last - first) * margins / (self.pixels[0] + 2 * margins)
        steps = workspace.recording.steps if workspace.recording else 0
        if last - first >= _LEAST_STEPS * workspace.axis.end / max(1, steps):
            workspace.set_zoom((first + margin, last - margin))
        else:
            self.invalidate(Change.SPAN)
