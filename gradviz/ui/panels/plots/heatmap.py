"""Every variable by step."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF

from gradviz.core.formatting import format_count
from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.legend import ColourKey
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.heat import CANCELLED, FIRST_LEVEL, LAST_LEVEL, STATE_CODES, heat
from gradviz.ui.state.signal import Signal

_KEY_PIXELS = 480  # A narrower plot has room only for the colours.


class Heatmap(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "Every variable on every step. Shows where trouble starts, and how it spreads."
        super().__init__(context, "All variables", purpose, crosshair)
        self.image = self.add(pg.ImageItem(axisOrder="row-major"))
        self.key = ColourKey(self.theme)
        self.heading.addWidget(self.key)
        self.left.setGrid(False)

    def restyle(self) -> None:
        super().restyle()
        colours = np.tile(np.array(self.theme["panel"].getRgb(), np.uint8)[:3], (256, 1))
        colours[FIRST_LEVEL : LAST_LEVEL + 1] = self.theme.palette.ramp(LAST_LEVEL + 1 - FIRST_LEVEL)
        colours[CANCELLED] = np.array(self.theme["cancelled"].getRgb())[:3]
        for status, code in STATE_CODES.items():
            colours[code] = np.array(self.theme[STATE_COLOURS[status]].getRgb())[:3]
        self.image.setLookupTable(colours)

    def draw_steps(self) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        rows = workspace.plottable_rows
        if not len(rows):
            return "No variable matches."
        picture = heat(workspace, width - 12, height)
        first, last = workspace.span
        self.image.setImage(picture.codes, autoLevels=False)
        self.image.setRect(QRectF(first, height, last - first, -height))
        is_roomy = self.width() > _KEY_PIXELS
        self.key.show_scale(picture.scale, picture.states * is_roomy, picture.has_cancelled and is_roomy)
        pitch, line = height / len(rows), self.fontMetrics().height()
        chosen = np.flatnonzero(np.isin(rows, workspace.selected_rows))
        # The selection's labels first; then others, wherever one fits beside its own row.
        places: list[int] = []
        for place in (
            *chosen[:: 1 + len(chosen) // 200],
            *range(0, len(rows), max(1, int(line / pitch / 4))),
        ):
            inside = (
                pitch >= line or line / 2 <= (place + 0.5) * pitch <= height - line / 2 or place in chosen
            )
            if inside and all(abs(place - other) * pitch >= line for other in places):
                places.append(int(place))
        self.gutter.show_tags(
            [
                Tag(
                    height - (at + 0.5) * pitch,
                    workspace.catalog.label(rows[at]),
                    self.theme["accent"] if at in chosen else None,
                    int(rows[at]),
                )
                for at in places
            ]
        )
        self.set_ticks(self.left, [(height - line / 2, "first"), (line / 2, "last")] if len(rows) > 1 else [])
        self.summary = format_count(len(rows), "variable") + self.note_cancelled(rows)
        self.title.setText(workspace.quantity.title)
        if not workspace.quantity.is_on_every_step:
            self.summary += "  ·  each sample holds until the next"
        return None

    def describe(self, point: QPointF) -> str:
        row = self._row_at(point)
        if row is None or not (found := self.workspace.reading_at(row, point.x())):
            return ""
        return self.name_reading(row, *found)

    def clicked(self, point: QPointF, double: bool) -> None:
        if not double and (row := self._row_at(point)) is not None:
            self.workspace.select_rows([row])
        super().clicked(point, double)

    def _row_at(self, point: QPointF) -> int | None:
        rows = self.workspace.plottable_rows
        place = int((1 - point.y() / self.pixels[1]) * len(rows))
        return int(rows[place]) if 0 <= place < len(rows) else None
