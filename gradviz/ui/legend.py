"""The key to the colours of the heatmap and the graph."""

from __future__ import annotations

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Status
from gradviz.ui.marks import paint_mark
from gradviz.ui.state.frame import STATE_NAMES
from gradviz.ui.theme import Theme

_BAR_PIXELS = 64
_WIDEST_NUMBER = "8.88e-88"


class ColourKey(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.setToolTip("The gradient's norm, on a log scale")
        self.show_range(math.nan, math.nan)

    def show_range(self, low: float, high: float, states: tuple[Status, ...] = ()) -> None:
        self._ends = None if math.isnan(low) else (format_number(low), format_number(high))
        self._states = states
        advance = self.fontMetrics().horizontalAdvance
        bar = _BAR_PIXELS + 2 * advance(_WIDEST_NUMBER) + 10 if self._ends else 0
        self.setFixedWidth(bar + sum(advance(STATE_NAMES[one]) + 24 for one in states))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        advance, height, x = self.fontMetrics().horizontalAdvance, self.height(), 0
        middle = Qt.AlignmentFlag.AlignVCenter
        with QPainter(self) as painter:
            painter.setPen(self._theme["muted"])
            for status in self._states:
                paint_mark(painter, self._theme, status, QPointF(x + 6, height / 2))
                painter.drawText(QRectF(x + 15, 0, 100, height), middle, STATE_NAMES[status])
                x += advance(STATE_NAMES[status]) + 24
            if self._ends:
                room = advance(_WIDEST_NUMBER)
                painter.drawText(
                    QRectF(x, 0, room, height), middle | Qt.AlignmentFlag.AlignRight, self._ends[0]
                )
                x += room + 5
                for offset, colour in enumerate(self._theme.ramp(_BAR_PIXELS).tolist()):
                    painter.fillRect(x + offset, height // 2 - 4, 1, 8, QColor(*colour))
                painter.drawText(QRectF(x + _BAR_PIXELS + 5, 0, room, height), middle, self._ends[1])
