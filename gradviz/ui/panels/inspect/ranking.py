"""A tensor's largest elements as bars, such as the examples with the worst loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.formatting import format_number
from gradviz.core.inspection import Answer, Plane, Query
from gradviz.ui.theme import Theme

_MOST_BARS = 256
_COLUMN_PIXELS, _GAP = 300, 10
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class TensorRanking(QWidget):
    def __init__(self, theme: Theme, chosen: Callable[[tuple[int, ...]], None]) -> None:
        super().__init__()
        self._theme, self._chosen = theme, chosen
        self.bars: list[tuple[tuple[int, ...], float]] = []  # Each element's index and value.
        self.setAccessibleName("The tensor's elements, largest first")

    def narrow(self, query: Query) -> Query:
        return replace(query, most=(_MOST_BARS, 1))

    def show_answer(self, answer: Answer, plane: Plane) -> None:
        places, values = answer.cells.tolist()
        self.bars = [
            (plane.index(*divmod(int(place), plane.size[1])), value)
            for place, value in zip(places, values, strict=True)
        ]
        self.update()

    def areas(self) -> list[QRectF]:
        """Of the bars that fit, in columns."""
        pitch, columns = self.fontMetrics().height() + 3, max(1, self.width() // _COLUMN_PIXELS)
        rows = max(1, min((self.height() - 4) // pitch, -(-len(self.bars) // columns)))
        width = self.width() / columns
        return [
            QRectF(at // rows * width + _GAP, 4 + at % rows * pitch, width - 2 * _GAP, pitch - 3)
            for at in range(min(len(self.bars), rows * columns))
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        sizes = np.abs([value for _, value in self.bars])
        longest, advance = (
            sizes[np.isfinite(sizes)].max(initial=0) or 1.0,
            self.fontMetrics().horizontalAdvance,
        )
        label_room = max((advance(str(list(index))) for index, _ in self.bars), default=0)
        left = label_room + advance("-0.000000") + 2 * _GAP
        with QPainter(self) as painter:
            for (index, value), area in zip(self.bars, self.areas(), strict=False):
                painter.setPen(self._theme["muted"])
                painter.drawText(
                    QRectF(area.x(), area.y(), label_room, area.height()), _RIGHT, str(list(index))
                )
                painter.setPen(self._theme["text"])
                painter.drawText(
                    QRectF(area.x(), area.y(), left - _GAP, area.height()), _RIGHT, format_number(value)
                )
                share, colour = (abs(value) / longest, "accent") if np.isfinite(value) else (1, "error")
                bar = QRectF(area.x() + left, area.y() + 2, share * (area.width() - left), area.height() - 4)
                painter.fillRect(bar, self._theme[colour])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for (index, _), area in zip(self.bars, self.areas(), strict=False):
            if area.contains(event.position()):
                self._chosen(index)
