"""The key to the colours of the heatmap and the graph."""

from __future__ import annotations

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.statistics import Status
from gradviz.presentation.ranges import ColourScale
from gradviz.ui.marks import paint_mark
from gradviz.ui.state.frame import STATE_NAMES
from gradviz.ui.theme import Theme

_BAR_PIXELS = 64
_CANCELS = "cancels"


class ColourKey(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.setToolTip("The quantity that the tool bar names, on a log scale")
        self._shown: object = None
        self.show_scale(ColourScale())

    def show_scale(
        self, scale: ColourScale, states: tuple[Status, ...] = (), has_cancelled: bool = False
    ) -> None:
        if self._shown == (shown := (scale.ends, states, has_cancelled)):
            return
        self._shown = self._ends, self._states, self._has_cancelled = shown
        advance = self.fontMetrics().horizontalAdvance
        bar = _BAR_PIXELS + sum(map(advance, self._ends)) + 18 if self._ends else 0
        names = [*(STATE_NAMES[state] for state in states), *[_CANCELS] * has_cancelled]
        self.setFixedWidth(bar + sum(advance(name) + 24 for name in names))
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
            if self._has_cancelled:
                painter.fillRect(x + 1, height // 2 - 4, 10, 8, self._theme["cancelled"])
                painter.drawText(QRectF(x + 15, 0, 100, height), middle, _CANCELS)
                x += advance(_CANCELS) + 24
            if self._ends:
                room = advance(self._ends[0]) + 4
                painter.drawText(
                    QRectF(x, 0, room, height), middle | Qt.AlignmentFlag.AlignRight, self._ends[0]
                )
                x += room + 5
                for offset, colour in enumerate(self._theme.palette.ramp(_BAR_PIXELS).tolist()):
                    painter.fillRect(x + offset, height // 2 - 4, 1, 8, QColor(*colour))
                painter.drawText(QRectF(x + _BAR_PIXELS + 5, 0, 100, height), middle, self._ends[1])
