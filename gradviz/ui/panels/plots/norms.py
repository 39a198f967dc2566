"""The gradient norms of the selection, on a log scale."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox

from gradviz.core.formatting import format_count
from gradviz.core.statistics import Status
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Curve, last_known, norm_curves, smoothed
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change

_MOST_RAW_CURVES = 3
_LEAST_SMOOTHED_POINTS = 80
_PALENESS = 0.22


class NormsPlot(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "Each gradient's L2 norm before clipping. Shows when one vanishes, explodes or stops."
        super().__init__(context, "Gradient norm", purpose, crosshair)
        self.curves: list[Curve] = []
        self._scale = Scale(np.empty(0), 0, 1)
        self._catalog = self.workspace.catalog
        self.highlighted: int | None = None
        self._highlight = self.add(pg.PlotCurveItem(), 3)
        self.smooth = QCheckBox("Smooth")
        self.smooth.setToolTip("Where curves crowd, draw each one's trend over its pale raw values")
        self.smooth.setChecked(context.settings.text("smooth") != "off")
        self.smooth.toggled.connect(self._set_smooth)
        self.heading.addWidget(self.smooth)
        self.smooth.hide()
        self.gutter.hovered.connect(self._show_highlight)

    def draw_steps(self) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        self._catalog = workspace.catalog
        self.curves, marks = norm_curves(workspace, width)
        if not self.curves:
            return (
                "None of these variables is differentiated."
                if len(workspace.plotted_rows)
                else "No variable matches."
            )
        self._scale = scale = Scale(np.concatenate([one.y for one in self.curves]), sum(marks), height)
        rows = [one.row for one in self.curves if one.row is not None]
        colours = dict(zip(rows, self.theme.curves(len(rows)), strict=True))
        crowded = len(rows) > _MOST_RAW_CURVES
        self.smooth.setVisible(crowded)
        behind, ahead = [], []
        for curve in self.curves:
            colour = self.theme["muted"] if curve.row is None else colours[curve.row]
            if (
                crowded
                and self.smooth.isChecked()
                and curve.row is not None
                and len(curve.y) >= _LEAST_SMOOTHED_POINTS
            ):
                behind.append((curve, self.theme.pale(colour, _PALENESS)))
                ahead.append((smoothed(curve, len(curve.y) // 40 * 2 + 1), colour))
            else:
                ahead.append((curve, colour))
        self.set_lines(
            [(one.x, scale.heights(one.y), colour, Qt.PenStyle.SolidLine) for one, colour in behind + ahead]
        )
        self._show_highlight(self.highlighted)
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        tags = []
        for curve, _ in ahead:
            if curve.row is not None:
                state = (
                    Status.OK
                    if np.isfinite(curve.y[-1])
                    else Status.worst(int(workspace.frame.states[curve.row]))
                )
                at = scale.height(last_known(curve.y), state)
                tags.append(Tag(at, workspace.catalog.label(curve.row), colours[curve.row], curve.row))
        self.gutter.show_tags(tags)
        total = len(workspace.plotted_rows)
        self.summary = format_count(
            len(rows), "selected variable" if len(workspace.selected_rows) else "variable"
        )
        if len(rows) < len(self.curves):
            self.summary = f"{len(rows)} of {total:,} variables; grey lines bound them all"
        if behind:
            self.summary += "  ·  smoothed, raw in pale"
        return None

    def describe(self, point: QPointF) -> str:
        if self._catalog is not self.workspace.catalog:
            return ""
        candidates = []
        for row in (one.row for one in self.curves if one.row is not None):
            if found := self.workspace.reading_at(row, point.x()):
                distance = abs(self._scale.height(found[2].norm, found[2].worst) - point.y())
                candidates.append((np.nan_to_num(distance, nan=np.inf), row, found))
        if not candidates:
            return ""
        _, row, found = min(candidates, key=lambda one: one[0])
        self._show_highlight(row)
        return self.name_reading(row, *found)

    def point_at(self, point: QPointF | None) -> None:
        if point is None and self.pointer is not None:
            self._show_highlight(None)
        super().point_at(point)

    def _show_highlight(self, row: int | None) -> None:
        """Draw the raw values of the curve under the pointer on top of the others."""
        curve = next((one for one in self.curves if row is not None and one.row == row), None)
        self.highlighted = row if curve else None
        self._highlight.setVisible(curve is not None and len(self.curves) > 1)
        if curve:
            pen = pg.mkPen(self.theme["text"])
            self._highlight.setData(curve.x, self._scale.heights(curve.y), pen=pen, connect="finite")

    def _set_smooth(self, smooth: bool) -> None:
        self.context.settings.set("smooth", "on" if smooth else "off")
        self.invalidate(Change.DATA)
