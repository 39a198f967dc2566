"""All of a plot's lines as one item. An item for each would spend half of a frame on working out bounds."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsRectItem, QStyleOptionGraphicsItem, QWidget

from gradviz.core.statistics import Array

Line = tuple[Array, Array, QColor, Qt.PenStyle]  # Positions, and heights in pixels.
_MOST_ANTIALIASED_POINTS = 6000


class Lines(QGraphicsRectItem):
    def __init__(self) -> None:
        super().__init__()
        self._strokes: list[tuple[QPolygonF | QPainterPath, QPen, bool]] = []
        self.setPen(Qt.PenStyle.NoPen)

    def show_lines(self, lines: list[Line], view: QRectF) -> None:
        longest = _MOST_ANTIALIASED_POINTS / max(1, len(lines))
        self._strokes = [
            (_shape(x, heights), _pen(colour.rgba(), style), len(x) <= longest)
            for x, heights, colour, style in lines
        ]
        self.setRect(view)
        self.update()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for shape, pen, antialiased in self._strokes:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, antialiased)
            painter.setPen(pen)
            if isinstance(shape, QPolygonF):
                painter.drawPolyline(shape)
            else:
                painter.drawPath(shape)


@lru_cache(256)
def _pen(rgba: int, style: Qt.PenStyle) -> QPen:
    pen = QPen(QColor.fromRgba(rgba), 1, style)  # A wider one costs 25 times more.
    pen.setCosmetic(True)
    return pen


def _shape(x: Array, heights: Array) -> QPolygonF | QPainterPath:
    if len(x) > 1 and np.isfinite(heights).all():
        line: QPolygonF = pg.functions.create_qpolygonf(len(x))
        points = pg.functions.ndarray_from_qpolygonf(line)
        points[:, 0], points[:, 1] = x, heights
        return line
    broken: QPainterPath = pg.arrayToQPath(*_with_lone_points(x, heights), connect="finite")
    return broken


def _with_lone_points(x: Array, heights: Array) -> tuple[Array, Array]:
    """A value between two gaps joins no line. Give it a short stroke, so that it shows."""
    known = np.concatenate([[False], np.isfinite(heights), [False]])
    lone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:])
    if not len(lone):
        return x, heights
    lifted = heights.copy()
    lifted[lone] += 3
    return np.insert(x, lone, x[lone]), np.insert(lifted, lone, heights[lone] - 3)
