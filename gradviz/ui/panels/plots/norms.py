"""The selection's gradient norms, or other shown quantity, by step."""

from __future__ import annotations

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox

from gradviz.core.formatting import format_count
from gradviz.core.statistics import Status
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.bands import Bands
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.lines import Line
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Bundle, Curve, last_known, norm_curves, smoothed
from gradviz.ui.state.quantity import GRADIENT_NORM
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change

_MOST_RAW_CURVES = 3
_LEAST_SMOOTHED_POINTS = 80
_PALENESS = 0.22


class NormsPlot(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "A curve for each variable. Shows when one vanishes, explodes or stops."
        super().__init__(context, GRADIENT_NORM.title, purpose, crosshair)
        self.curves: list[Curve] = []
        self._scale = Scale(np.empty(0), 0, 1)
        self._catalog = self.workspace.catalog
        self.highlighted: int | None = None
        self._bands = self.add(Bands())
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
        bundles, marks = norm_curves(workspace, width)
        self.curves = [curve for bundle in bundles for curve in bundle.curves]
        quantity = workspace.quantity
        self.title.setText(quantity.title)
        if not self.curves and len(workspace.plotted_rows) and not quantity.is_on_every_step:
            return f"{quantity.title} was not measured on these steps."
        if not self.curves:
            return (
                "None of these variables is differentiated."
                if len(workspace.plotted_rows)
                else "No variable matches."
            )
        values = np.concatenate([bundle.y.ravel() for bundle in bundles])
        self._scale = Scale(
            np.append(values, (0, 1)) if quantity.is_share else values,
            sum(marks),
            height,
            not quantity.is_share,
        )
        rows = [row for bundle in bundles for row in bundle.rows]
        self.smooth.setVisible(len(rows) > _MOST_RAW_CURVES and quantity.is_on_every_step)
        any_smoothed = self._draw_curves(bundles, rows)
        self._show_highlight(self.highlighted)
        self.set_marks(marks, self._scale)
        self.set_ticks(self.left, self._scale.ticks())
        self.summary = format_count(
            len(rows), "selected variable" if np.isin(rows, workspace.selected_rows).any() else "variable"
        )
        if len(rows) < len(self.curves):
            total = len(workspace.without_cancelled(workspace.plotted_rows))
            self.summary = f"{len(rows)} of {total:,} variables; grey lines bound them all"
        self.summary += self.note_cancelled(workspace.plotted_rows)
        if any_smoothed:
            self.summary += "  ·  smoothed, raw in pale"
        return None

    def _draw_curves(self, bundles: list[Bundle], rows: list[int]) -> bool:
        """Draw the lines and their tags. Return whether some are smoothed."""
        colours = dict(zip(rows, self.theme.curves(len(rows)), strict=True))
        is_sparse = not self.workspace.quantity.is_on_every_step
        smooth = len(rows) > _MOST_RAW_CURVES and self.smooth.isChecked() and not is_sparse
        raw, pale = [], []
        lines: list[Line] = []
        tags: list[Tag] = []
        for bundle in bundles:
            own = [colours[row] for row in bundle.rows] or [self.theme["muted"]] * len(bundle.y)
            if smooth and bundle.rows and len(bundle.x) >= _LEAST_SMOOTHED_POINTS:
                raw.append((bundle.x, self._scale.heights(bundle.y)))
                pale += [self.theme.pale(colour, _PALENESS) for colour in own]
                bundle = smoothed(bundle, len(bundle.x) // 40 * 2 + 1)
            pairs = zip(self._scale.heights(bundle.y), own, strict=True)
            lines += [(bundle.x, heights, colour, Qt.PenStyle.SolidLine) for heights, colour in pairs]
            tags += map(self._tag, bundle.rows, lines[-len(own) :])
        self._bands.show_bands(raw, pale, self.box.viewRect(), self.pixels)
        self.set_lines(lines)
        self.set_points(lines if is_sparse else [])
        self.gutter.show_tags(tags)
        return bool(raw)

    def _tag(self, row: int, line: Line) -> Tag:
        _, heights, colour, _ = line
        if math.isnan(height := float(heights[-1])):
            state = Status.worst(int(self.workspace.frame.states[row]))
            height = self._scale.lanes.get(state, last_known(heights))
        return Tag(height, self.workspace.catalog.label(row), colour, row)

    def describe(self, point: QPointF) -> str:
        if self._catalog is not self.workspace.catalog:
            return ""
        candidates = []
        for row in (curve.row for curve in self.curves if curve.row is not None):
            if found := self.workspace.reading_at(row, point.x()):
                distance = abs(self._scale.height(found[2].norm, found[2].worst) - point.y())
                candidates.append((np.nan_to_num(distance, nan=np.inf), row, found))
        if not candidates:
            return ""
        _, row, found = min(candidates, key=lambda candidate: candidate[0])
        self._show_highlight(row)
        return self.name_reading(row, *found)

    def point_at(self, point: QPointF | None) -> None:
        if point is None and self.pointer is not None:
            self._show_highlight(None)
        super().point_at(point)

    def _show_highlight(self, row: int | None) -> None:
        """Draw the raw values of the curve under the pointer on top of the others."""
        curve = next((curve for curve in self.curves if row is not None and curve.row == row), None)
        self.highlighted = row if curve else None
        self._highlight.setVisible(curve is not None and len(self.curves) > 1)
        if curve:
            pen = pg.mkPen(self.theme["text"])
            self._highlight.setData(curve.x, self._scale.heights(curve.y), pen=pen, connect="finite")

    def _set_smooth(self, smooth: bool) -> None:
        self.context.settings.set("smooth", "on" if smooth else "off")
        self.invalidate(Change.DATA)
