"""Draws a `Chart`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QPointF, Qt

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Status, status_of
from gradviz.presentation.charts import Chart
from gradviz.presentation.short_names import ShortNames
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.lines import Line
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.curves import last_known, marks_of
from gradviz.ui.state.scale import Scale, round_numbers
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change

_TICK_PIXELS = 70
_END_PIXELS = 16  # A label nearer to the end would be cut off.


class ChartPlot(Plot):
    watches = Change.DATA | Change.STEP | Change.STREAM | Change.RUN | Change.INSIDES

    def __init__(
        self, context: Context, title: str, read: Callable[[], Chart | None], why_empty: str
    ) -> None:
        super().__init__(context, title, title)
        self.chart: Chart | None = None
        self.has_tags = True  # False where something else names the colours.
        self.chosen: Signal[int] = Signal()  # The place on the horizontal axis that was clicked.
        self._read, self._why_empty = read, why_empty

    def draw(self, change: Change) -> str | None:
        chart = self.chart = self._read()
        if chart is None or not chart.has_values:
            return self._why_empty
        width, height = self.pixels
        x = np.concatenate([curve.x for curve in chart.curves])
        first, last = (0, len(chart.places) - 1) if chart.places else (float(x.min()), float(x.max()))
        margin = 0.5 if chart.places or first == last else (last - first) * 8 / width
        self.box.setXRange(first - margin, last + margin, padding=0)
        unplaced = Status.NON_FINITE | (Status.ZERO if chart.log else 0)
        marks = marks_of((curve.x, status_of(curve.y) & unplaced) for curve in chart.curves)
        values = np.concatenate([chart.includes, *(curve.y for curve in chart.curves)])
        scale = Scale(values, sum(marks), height, chart.log)
        lines: list[Line] = []
        tags = []
        for curve, colour in zip(chart.curves, self.theme.curves(len(chart.curves)), strict=True):
            if len(curve.x):
                heights = scale.heights(curve.y)
                lines.append(
                    (
                        curve.x,
                        heights,
                        colour,
                        Qt.PenStyle.DashLine if curve.dashed else Qt.PenStyle.SolidLine,
                    )
                )
                lane = scale.lanes.get(Status(int(status_of(curve.y[-1]))))
                tags.append(Tag(lane or last_known(heights), curve.label, colour))
        self.set_lines(lines)
        self.set_points(lines)
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        self.set_ticks(self.bottom, self._ticks(chart, first, last))
        self.gutter.set_axis_name(chart.axis)
        self.gutter.show_tags(tags if self.has_tags else [])
        self.summary = chart.note
        return None

    def describe(self, point: QPointF) -> str:
        if self.chart is None or (place := self._nearest(point)) is None:
            return ""
        chart = self.chart
        values = (
            f"{curve.label} {format_number(y)}" for curve in chart.curves for y in curve.y[curve.x == place]
        )
        return "  ·  ".join([chart.places[place] if chart.places else f"{chart.axis} {place:,}", *values])

    def clicked(self, point: QPointF, double: bool) -> None:
        if (place := self._nearest(point)) is not None:
            self.chosen.emit(place)

    def _nearest(self, point: QPointF) -> int | None:
        x = np.concatenate([np.empty(0), *(curve.x for curve in (self.chart.curves if self.chart else ()))])
        return int(x[np.abs(x - point.x()).argmin()]) if len(x) else None

    def _ticks(self, chart: Chart, first: float, last: float) -> list[tuple[float, str]]:
        width = self.pixels[0]
        if not chart.places:
            numbers = round_numbers(first, last, max(2, width // _TICK_PIXELS), 1)
            end = self.box.viewRange()[0][1] - (last - first) * _END_PIXELS / width
            return [(tick, f"{tick:,.0f}") for tick in numbers[numbers <= end].tolist()]
        count = len(chart.places)
        stride = -(-count * _TICK_PIXELS // width)
        short = ShortNames(chart.places, self.fontMetrics().horizontalAdvance)
        room = stride * width // count - 8
        return [(at, short.shorten(chart.places[at], room)) for at in range(stride // 2, count, stride)]
