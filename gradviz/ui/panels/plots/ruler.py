"""An axis that paints the labels it is given. pyqtgraph's own spends a sixth of a frame laying them out."""

from __future__ import annotations

from functools import lru_cache

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QStaticText
from PySide6.QtWidgets import QStyleOptionGraphicsItem, QWidget

Ticks = list[tuple[float, str]]
_GAP = 4


class Ruler(pg.AxisItem):  # type: ignore[misc]
    def __init__(self, side: str) -> None:
        super().__init__(side)
        self.ticks: Ticks = []
        self.title = ""
        self._text_colour = self._line_colour = QColor()
        self.enableAutoSIPrefix(False)
        self.setStyle(tickLength=0, hideOverlappingLabels=False)

    def set_colours(self, text: QColor, line: QColor) -> None:
        self._text_colour, self._line_colour = text, line
        self.update()

    def set_title(self, title: str) -> None:
        if title != self.title:
            self.title = title
            self.update()

    def show_ticks(self, ticks: Ticks) -> None:
        if ticks != self.ticks:
            self.ticks = ticks
            self.update()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        (low, high), size = self.range, self.size()
        shown = [((at - low) / (high - low), text) for at, text in self.ticks if low <= at <= high > low]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setPen(self._line_colour)
        if self.orientation == "left":
            edge = size.width() - 1
            places = [(round(size.height() * (1 - share)), laid_out(text)) for share, text in shown]
            if self.grid:
                end = edge + self.linkedView().width()
                painter.drawLines([QLineF(edge, y, end, y) for y, _ in places])
            corners = [
                (QPointF(edge - _GAP - text.size().width(), y - text.size().height() / 2), text)
                for y, text in places
            ]
        else:
            painter.drawLine(QLineF(0, 0, size.width(), 0))
            places = [(round(size.width() * share), laid_out(text)) for share, text in shown]
            corners = [(QPointF(x - text.size().width() / 2, _GAP), text) for x, text in places]
        painter.setPen(self._text_colour)
        room = self.boundingRect()
        for corner, text in corners:
            if room.left() <= corner.x() <= room.right() - text.size().width():
                painter.drawStaticText(corner, text)
        if self.title and self.orientation == "left":
            painter.rotate(-90)
            painter.drawStaticText(
                QPointF(-(size.height() + laid_out(self.title).size().width()) / 2, 3), laid_out(self.title)
            )


@lru_cache(512)
def laid_out(text: str) -> QStaticText:
    static = QStaticText(text)
    static.setTextFormat(Qt.TextFormat.PlainText)  # A variable's name may look like markup.
    return static
