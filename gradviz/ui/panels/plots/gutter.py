"""The labels beside a plot, each at the height of what it names."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QPointF, QRectF
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.presentation.short_names import ShortNames
from gradviz.ui.panels.plots.ruler import laid_out
from gradviz.ui.state.scale import spread
from gradviz.ui.state.signal import Signal
from gradviz.ui.widgets import tooltip

if TYPE_CHECKING:
    from gradviz.ui.panels.plots.plot import Plot


@dataclass(frozen=True)
class Tag:
    height: float
    text: str
    colour: QColor | None = None
    row: int | None = None  # The variable that a click on it selects.


class Gutter(QWidget):
    def __init__(self, plot: Plot) -> None:
        super().__init__()
        self._plot = plot
        self.tags: list[Tag] = []
        self._looks: list[tuple[str, QColor | None, int]] = []
        self._names = ShortNames(())
        self._axis_name = ""
        self._named: frozenset[str] = frozenset()
        self.hovered: Signal[int | None] = Signal()
        self.setMouseTracking(True)

    def show_tags(self, tags: list[Tag]) -> None:
        """Of more than fit, show an even sample."""
        tags = sorted((tag for tag in tags if math.isfinite(tag.height)), key=lambda tag: -tag.height)
        room = max(1, int(self._plot.pixels[1] / self.fontMetrics().height()))
        if (named := frozenset(tag.text for tag in tags)) != self._named:
            self._named, self._names = named, ShortNames(named, self.fontMetrics().horizontalAdvance)
        if len(tags) > room:
            tags = [tags[round(at * (len(tags) - 1) / max(1, room - 1))] for at in range(room)]
        self.tags = tags
        looks = [(tag.text, tag.colour, round(y)) for tag, y in self.placed()]
        if looks != self._looks:
            self._looks = looks
            self.update()

    def set_axis_name(self, name: str) -> None:
        """What the horizontal axis counts. It stands at that axis's end."""
        if name != self._axis_name:
            self._axis_name = name
            self.update()

    def placed(self) -> list[tuple[Tag, float]]:
        room, line = self._plot.pixels[1], self.fontMetrics().height()
        return list(zip(self.tags, spread([room - tag.height for tag in self.tags], line, room), strict=True))

    def shown_text(self, tag: Tag) -> str:
        return self._names.shorten(tag.text, self.width() - (21 if tag.colour else 8))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        row = self._row_at(event)
        self.setToolTip("" if row is None else tooltip(self._plot.workspace.catalog.label(row)))
        self.hovered.emit(row)

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (row := self._row_at(event)) is not None:
            self._plot.workspace.select_rows([row])

    def _row_at(self, event: QMouseEvent) -> int | None:
        reach = self.fontMetrics().height() / 2
        row = next((tag.row for tag, y in self.placed() if abs(y - event.position().y()) <= reach), None)
        return row if row is not None and row < len(self._plot.workspace.catalog) else None

    def paintEvent(self, event: QPaintEvent) -> None:
        line = self.fontMetrics().height()
        with QPainter(self) as painter:
            painter.setPen(self._plot.theme["muted"])
            painter.drawStaticText(QPointF(4, self._plot.pixels[1] + 4), laid_out(self._axis_name))
            for tag, y in self.placed():
                left = 17 if tag.colour else 4
                if tag.colour:
                    painter.fillRect(QRectF(3, round(y) - 1, 10, 3), tag.colour)
                painter.drawStaticText(QPointF(left, round(y) - line / 2), laid_out(self.shown_text(tag)))
