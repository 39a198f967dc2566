"""What all plots share: a title and read-out, a canvas whose heights are pixels, marks and labels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from gradviz.core.statistics import Array, Status
from gradviz.presentation.charts import MOST_POINTS_TO_MARK
from gradviz.presentation.series import SeriesStyle
from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.marks import mark_path
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.plots.gutter import Gutter, Tag
from gradviz.ui.panels.plots.lines import Line, Lines
from gradviz.ui.panels.plots.ruler import Ruler, Ticks
from gradviz.ui.state.curves import Curve, Marks, last_known
from gradviz.ui.state.scale import Scale, thinned
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, column, hint, label, row, tooltip

_AXIS_WIDTH = 66
_MARK_PIXELS = 9
_POINT_PIXELS = 5


class Plot(Panel):
    def __init__(self, context: Context, title: str, purpose: str) -> None:
        super().__init__(context)
        self.title, self.readout, self.hint = label(title, "strong"), ShortLabel(), hint()
        self.title.setToolTip(purpose)
        self.left, self.bottom = Ruler("left"), Ruler("bottom")
        self.canvas = pg.PlotWidget(enableMenu=False, axisItems={"left": self.left, "bottom": self.bottom})
        self.canvas.setAccessibleName(title)
        self.canvas.setAccessibleDescription(purpose)
        self.canvas.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.canvas.hideButtons()
        # Or every frame would also paint the backgrounds behind it.
        self.canvas.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.box = self.canvas.getViewBox()
        self.box.disableAutoRange()
        self.box.setMouseEnabled(False, False)
        self.box.sigResized.connect(lambda: self.invalidate(Change.DATA))
        self.left.setWidth(_AXIS_WIDTH)
        self.left.setGrid(255)
        self.left.setZValue(-1000)
        self.bottom.setHeight(self.fontMetrics().height() + 6)
        self.gutter = Gutter(self)
        self.summary = ""  # What the read-out says while the pointer is elsewhere.
        self.pointer: QPointF | None = None
        self._pressed_at: QPointF | None = None
        self._lines = self.add(Lines(), 1)
        self.points = self.add(pg.ScatterPlotItem(pen=None, size=_POINT_PIXELS), 2)
        self.points.hide()
        self._marks = {
            status: self.add(pg.ScatterPlotItem(symbol=mark_path(status))) for status in STATE_COLOURS
        }
        self._body = QWidget()
        self._body.setLayout(row(self.canvas, self.gutter, spacing=0))
        self._body.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.heading = row(self.title, self.readout, spacing=10, margins=(10, 6, 10, 3))
        layout = column(self.heading)
        layout.addWidget(self._body, 1)
        layout.addWidget(self.hint, 1)
        self.setLayout(layout)
        self.setMinimumSize(160, 84)  # A long heading must not take the room of the plot beside it.
        self.canvas.viewport().installEventFilter(self)

    @property
    def pixels(self) -> tuple[int, int]:
        return max(16, int(self.box.width())), max(16, int(self.box.height()))

    def draw(self, change: Change) -> str | None:
        """Draw the data, or return why there is none."""
        raise NotImplementedError

    def describe(self, point: QPointF) -> str:
        raise NotImplementedError

    def clicked(self, point: QPointF, double: bool) -> None:
        raise NotImplementedError

    def redraw(self, change: Change) -> None:
        if Change.THEME in change:
            self.restyle()
        if self.box.viewRange()[1] != [0, self.pixels[1]]:
            self.box.setYRange(0, self.pixels[1], padding=0)
        why = self.why_no_steps() or self.draw(change)
        self.hint.setText(why or "")
        self.hint.setVisible(bool(why))
        self._body.setVisible(not why)
        if why:
            self.summary, self.pointer = "", None
        self.point_at(self.pointer)
        self.canvas.scene().prepareForPaint()  # Or a new range would cost a second paint.

    def restyle(self) -> None:
        self.canvas.setBackground(self.theme["panel"])
        self.left.set_colours(self.theme["muted"], self.theme["grid"])
        self.bottom.set_colours(self.theme["muted"], self.theme["border"])
        for status, item in self._marks.items():
            item.setPen(pg.mkPen(self.theme[STATE_COLOURS[status]], width=1.3))
            item.setBrush(None)
            item.setSize(_MARK_PIXELS)

    def add(self, item: Any, depth: int = 0) -> Any:
        item.setZValue(depth)
        self.box.addItem(item, ignoreBounds=True)
        return item

    def set_ticks(self, axis: Ruler, ticks: Ticks) -> None:
        axis.show_ticks(thinned(ticks, self.fontMetrics().ascent()) if axis is self.left else ticks)

    def line(self, curve: Curve, scale: Scale, style: SeriesStyle) -> Line:
        pen = Qt.PenStyle.DashLine if style.dashed else Qt.PenStyle.SolidLine
        return curve.x, scale.heights(curve.y), self.theme[style.colour], pen

    def tag(self, curve: Curve, scale: Scale, style: SeriesStyle) -> Tag:
        return Tag(scale.height(last_known(curve.y)), style.label, self.theme[style.colour])

    def set_lines(self, lines: list[Line]) -> None:
        self._lines.show_lines(lines, self.box.viewRect())

    def set_points(self, lines: list[Line]) -> None:
        """Mark where these lines were measured, unless that would crowd them."""
        spots = [
            (x, height, colour)
            for xs, heights, colour, _ in lines
            if len(xs) <= MOST_POINTS_TO_MARK
            for x, height in zip(xs.tolist(), heights.tolist(), strict=True)
            if math.isfinite(height)
        ]
        self.points.setVisible(bool(spots))
        if spots:
            xs, ys, colours = map(list, zip(*spots, strict=True))
            brushes = {colour.rgba(): pg.mkBrush(colour) for _, _, colour, _ in lines}
            self.points.setData(x=xs, y=ys, brush=[brushes[colour.rgba()] for colour in colours])

    def set_marks(self, marks: Marks, scale: Scale) -> None:
        first, last = self.box.viewRange()[0]
        cell = (last - first) / self.pixels[0] * (_MARK_PIXELS + 2)
        for status, item in self._marks.items():
            x = marks.get(status, np.empty(0))
            item.setVisible(bool(len(x)))  # An empty item costs a frame as much as a curve.
            if len(x) or len(item.data):
                # One to a cell, so that each is legible.
                x = x[np.unique(np.floor(x / cell + 0.5), return_index=True)[1]]
                item.setData(x=x, y=np.full(len(x), scale.lanes.get(status, 0.0)))

    def marked(self, status: Status) -> Array:
        positions: Array = self._marks[status].getData()[0]
        return positions

    def point_at(self, point: QPointF | None) -> None:
        self.pointer = point
        self.readout.setText((point is not None and self.describe(point)) or self.summary)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Leave:
            self.point_at(None)
        elif isinstance(event, QMouseEvent):
            place = self.canvas.mapToScene(event.position().toPoint())
            point = self.box.mapSceneToView(place) if self.box.sceneBoundingRect().contains(place) else None
            if kind == QEvent.Type.MouseButtonPress:
                self._pressed_at = place
            elif kind == QEvent.Type.MouseMove:
                self.point_at(point)
            elif point is not None and event.button() == Qt.MouseButton.LeftButton:
                pressed_at, self._pressed_at = self._pressed_at, None
                double = kind == QEvent.Type.MouseButtonDblClick
                if double or (pressed_at is not None and (place - pressed_at).manhattanLength() < 5):
                    self.clicked(point, double)
        return False

    def why_no_steps(self) -> str | None:
        recording = self.workspace.recording
        if recording and recording.steps:
            return None
        if self.runner.busy:
            return "Waiting for the first step…"
        return "No step was recorded." if recording else "Start a run (F5) to see this."

    def note_cancelled(self, rows: Array) -> str:
        """For the end of the summary. The read-out's tooltip gets the reasons."""
        reasons = [self.workspace.why_cancelled[row] for row in rows[self.workspace.cancels[rows]].tolist()]
        told = " ".join(dict.fromkeys(reasons))
        self.readout.setToolTip(tooltip(told and f"{told} What is left of the gradient is rounding noise."))
        if len(reasons) == len(rows) > 0:
            return f"  ·  only rounding noise. {told}"
        return f"  ·  {len(reasons):,} set apart as cancelled by design" if reasons else ""
