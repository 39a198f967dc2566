"""A tensor's elements by value. Counts are on a log scale, so that a single outlier shows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QBrush, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.formatting import format_count, format_number
from gradviz.core.inspection import Answer, Plane, Query
from gradviz.ui.theme import Theme

_LEFT, _RIGHT, _BOTTOM = 66, 104, 18
_Align = Qt.AlignmentFlag


class TensorHistogram(QWidget):
    def __init__(self, theme: Theme, read_out: Callable[[str], None]) -> None:
        super().__init__()
        self._theme, self._read_out = theme, read_out
        self._answer: Answer | None = None
        self.setAccessibleName("Histogram of the tensor")
        self.setMouseTracking(True)

    @property
    def area(self) -> QRectF:
        return QRectF(_LEFT, 10, max(1, self.width() - _LEFT - _RIGHT), max(1, self.height() - _BOTTOM - 10))

    def narrow(self, query: Query) -> Query:
        return query

    def show_answer(self, answer: Answer, plane: Plane) -> None:
        self._answer = answer
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._answer is None:
            return
        theme, area, totals, (_, counts, clipped) = (
            self._theme,
            self.area,
            self._answer.totals,
            self._answer.cells,
        )
        most = math.log(2 * max(counts.max(initial=1), totals["non_finite"]))
        line = self.fontMetrics().height()

        def top(count: float) -> float:
            return area.bottom() - (area.height() * math.log(2 * count) / most if count else 0)

        def bar(left: float, width: float, count: float, colour: str, pattern: Qt.BrushStyle | None) -> None:
            box = QRectF(left, top(count), width, area.bottom() - top(count))
            painter.fillRect(box, theme[colour])
            if pattern is not None:
                painter.fillRect(box, QBrush(theme["panel"], pattern))

        with QPainter(self) as painter:
            for count in (10**power for power in range(int(math.log10(math.exp(most) / 2) + 1e-9) + 1)):
                painter.fillRect(QRectF(area.left(), top(count), area.width(), 1), theme["grid"])
                painter.setPen(theme["muted"])
                painter.drawText(
                    QRectF(0, top(count) - line / 2, _LEFT - 6, line), _Align.AlignRight, f"{count:,}"
                )
            width = area.width() / max(1, len(counts))
            for place, (count, beyond) in enumerate(zip(counts, clipped, strict=True)):
                bar(area.left() + place * width, max(1, width - 1), count, "accent", None)
                bar(
                    area.left() + place * width,
                    max(1, width - 1),
                    beyond,
                    "warning",
                    Qt.BrushStyle.Dense6Pattern,
                )
            below = QRectF(area.left(), area.bottom() + 2, area.width(), _BOTTOM)
            if len(counts):
                low, high = totals["low"], totals["high"]
                painter.drawText(below, _Align.AlignLeft, format_number(low))
                painter.drawText(below, _Align.AlignRight, format_number(high))
                share = -low / 2 / (high / 2 - low / 2) if low < 0 < high else 0
                value, share = (0, share) if 0.12 < share < 0.88 else (low / 2 + high / 2, 0.5)
                painter.drawText(
                    below.translated((share - 0.5) * area.width(), 0),
                    _Align.AlignHCenter,
                    format_number(value),
                )
            beside = QRectF(area.right() + 8, area.bottom() + 2, _RIGHT - 16, _BOTTOM)
            if totals["non_finite"]:
                bar(
                    beside.center().x() - 8, 16, totals["non_finite"], "error", Qt.BrushStyle.DiagCrossPattern
                )
                painter.drawText(beside, _Align.AlignHCenter, "NaN/Inf")
            if clipped.any():
                swatch = QRectF(beside.left(), 2, 12, 12)
                painter.fillRect(swatch, theme["warning"])
                painter.fillRect(swatch, QBrush(theme["panel"], Qt.BrushStyle.Dense6Pattern))
                painter.drawText(QRectF(swatch.right() + 6, 0, 80, line), _Align.AlignLeft, "clipped")

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        share = (event.position().x() - self.area.left()) / self.area.width()
        text = ""
        if self._answer is not None and self._answer.cells.size and 0 <= share < 1:
            middle, count, clipped = np.asarray(
                self._answer.cells[:, int(share * self._answer.cells.shape[1])]
            )
            text = f"{format_count(int(count), 'element')} near {format_number(middle)}"
            text += f", {int(clipped):,} clipped" * bool(clipped)
        self._read_out(text)

    def leaveEvent(self, event: QEvent) -> None:
        self._read_out("")
