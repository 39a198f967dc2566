"""Each variable's shown quantity on the current step, from the model's input to its output."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from gradviz.core.statistics import Array, Status
from gradviz.presentation.short_names import ShortNames
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.curves import marks_of
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.workspace import Change

_LABEL_PIXELS = 110
_STUB_PIXELS = 5


class FlowPlot(Plot):
    watches = Change.ROWS | Change.DATA | Change.STEP | Change.STREAM | Change.SELECTION | Change.RUN

    def __init__(self, context: Context) -> None:
        purpose = "Norms by depth on the current step. A slope shows gradients that shrink or grow."
        super().__init__(context, "Flow by depth", purpose)
        self._bars = [
            self.add(pg.BarGraphItem(x=[], height=[], width=1, pen=pg.mkPen(None))) for _ in range(3)
        ]
        self.rows: Array = np.empty(0, np.int64)
        self._catalog = self.workspace.catalog

    def draw(self, change: Change) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        reader, stream, self._catalog = workspace.reader, workspace.stream, workspace.catalog
        part = next(self._catalog.split(workspace.matching_rows, [stream] if stream else []), None)
        if not reader or not part:
            return "None of these variables is differentiated."
        self.rows = rows = workspace.matching_rows[part.places]
        x, norms = np.arange(len(rows), dtype=float), workspace.frame.norms[rows]
        at_first, _ = reader.at(part, 0)
        is_apart = workspace.cancels[rows] & (not workspace.cancels[rows].all())
        norms, at_first = (np.where(is_apart, np.nan, values) for values in (norms, at_first))
        states = workspace.frame.states[rows]
        marks = marks_of([(x, np.where(is_apart & (states == Status.ZERO), Status.OK, states))])
        # Room below the least, or its bar would have no height.
        both = np.concatenate([norms, at_first])
        scale = Scale(np.concatenate([both, both / 2]), sum(marks), height)
        self.box.setXRange(-0.6, len(rows) - 0.4, padding=0)
        tops, selected = scale.heights(norms), workspace.selected_rows
        chosen = np.isin(rows, selected) | (not len(selected))
        wide = width / len(rows) >= 4
        tops[is_apart] = scale.bottom + _STUB_PIXELS
        kinds = chosen & ~is_apart, ~chosen & ~is_apart, is_apart
        brushes = self.theme.faded("accent", 0.9), self.theme.faded("accent", 0.3), self.theme["cancelled"]
        for bars, wanted, brush in zip(self._bars, kinds, brushes, strict=True):
            shown = wanted & np.isfinite(tops)
            bars.setVisible(bool(shown.any()))
            if shown.any():
                size = 0.72 if wide else max(1, len(rows) / width)
                bars.setOpts(
                    x=x[shown], y0=scale.bottom, height=tops[shown] - scale.bottom, width=size, brush=brush
                )
        first_heights = scale.heights(at_first)
        dashes = (x[:, None] + (-0.42, 0.42, 0.42)).ravel(), (first_heights[:, None] + (0, 0, np.nan)).ravel()
        line_x, line_heights = dashes if wide else (x, first_heights)
        self.set_lines([(line_x, line_heights, self.theme["muted"], Qt.PenStyle.SolidLine)])
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        self.set_ticks(self.bottom, self._depth_ticks(width))
        tags = [Tag(height, f"step {workspace.step:,}", self.theme["accent"])]
        if workspace.step:
            tags.append(Tag(height - 1, "step 0", self.theme["muted"]))
        self.gutter.show_tags(tags)
        self.summary = (
            f"{workspace.quantity.title}, from the first variable to the last" + self.note_cancelled(rows)
        )
        return None

    def describe(self, point: QPointF) -> str:
        if (row := self._row_at(point)) is None:
            return ""
        reading = self.workspace.frame.reading(np.array([row]))
        return f"{reading.text or 'no value'}  ·  {self._catalog.label(row)}"

    def clicked(self, point: QPointF, double: bool) -> None:
        if (row := self._row_at(point)) is not None:
            self.workspace.select_rows([row])

    def _row_at(self, point: QPointF) -> int | None:
        place = round(point.x())
        return (
            int(self.rows[place])
            if 0 <= place < len(self.rows) and self._catalog is self.workspace.catalog
            else None
        )

    def _depth_ticks(self, width: int) -> list[tuple[float, str]]:
        stride = int(np.ceil(len(self.rows) * _LABEL_PIXELS / width))
        variables = self._catalog.variables
        names = {
            place: variable.name if stride == 1 else variable.scope or variable.name
            for place in range(stride // 2, len(self.rows) - stride // 2, stride)
            for variable in [variables[self.rows[place]]]
        }
        short = ShortNames(names.values(), self.fontMetrics().horizontalAdvance)
        room = stride * width // len(self.rows) - 8
        return [(float(place), short.shorten(name, room)) for place, name in names.items()]
