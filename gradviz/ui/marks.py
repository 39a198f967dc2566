"""None, exact zero and NaN/Inf: each has a shape of its own, the same in every panel."""

from __future__ import annotations

from functools import cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPen

from gradviz.core.statistics import Status
from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.theme import Theme

STATE_WORDS = {Status.NONE: "None", Status.ZERO: "exactly zero", Status.NON_FINITE: "NaN or Inf"}


@cache
def mark_path(status: Status) -> QPainterPath:
    """An outline within a unit square about the origin: a struck ring, a flat box or a cross."""
    path = QPainterPath()
    if status is Status.ZERO:
        path.addRect(QRectF(-0.45, -0.2, 0.9, 0.4))
        return path
    path.moveTo(-0.45, 0.45)
    path.lineTo(0.45, -0.45)
    if status is Status.NONE:
        path.addEllipse(QPointF(), 0.42, 0.42)
    else:
        path.moveTo(-0.45, -0.45)
        path.lineTo(0.45, 0.45)
    return path


def paint_mark(painter: QPainter, theme: Theme, status: Status, centre: QPointF, size: float = 10) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(centre)
    painter.scale(size, size)
    painter.setPen(QPen(theme[STATE_COLOURS[status]], 0.15))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawPath(mark_path(status))
    painter.restore()
