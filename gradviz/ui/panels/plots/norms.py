"""The gradient norms of the selection, on a log scale."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPointF, Qt

from gradviz.core.formatting import format_count
from gradviz.core.statistics import Status
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.plot import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Curve, last_known, norm_curves
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal


class NormsPlot(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "Each gradient's L2 norm before clipping. Shows when one vanishes, explodes or stops."
        super().__init__(context, "Gradient norm", purpose, crosshair)
        self.curves: list[Curve] = []
        self._scale = Scale(np.empty(0), 0, 1)
        self._catalog = self.workspace.catalog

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
        self.set_lines(
            [
                (
                    one.x,
                    scale.heights(one.y),
                    self.theme["muted"] if one.row is None else colours[one.row],
                    Qt.PenStyle.SolidLine,
                )
                for one in self.curves
            ]
        )
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        tags = []
        for curve in self.curves:
            if curve.row is not None:
                state = (
                    Status.OK
                    if np.isfinite(curve.y[-1])
                    else Status.worst(int(workspace.frame.states[curve.row]))
                )
                at = scale.height(last_known(curve.y), state)
                tags.append(Tag(at, workspace.catalog.label(curve.row), colours[curve.row]))
        self.gutter.show_tags(tags)
        total = len(workspace.plotted_rows)
        self.summary = format_count(
            len(rows), "selected variable" if len(workspace.selected_rows) else "variable"
        )
        if len(rows) < len(self.curves):
            self.summary = f"{len(rows)} of {total:,} variables; grey lines bound them all"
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
        return self.name_reading(row, *found)
