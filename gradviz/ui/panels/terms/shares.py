"""A bar for each layer, split by how much of its gradient each term gives."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent

from gradviz.presentation.examined import TermShares
from gradviz.presentation.examined_tables import format_share
from gradviz.presentation.short_names import ShortNames
from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, column, label, row

_MOST_PITCH = 26
_MARGIN = 10


class SharesPlot(Panel):
    watches = Change.DATA | Change.STEP | Change.STREAM | Change.INSIDES

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.shares: TermShares | None = None
        self.readout = ShortLabel()
        self._heading = row(
            label("Share", "strong"), self.readout, spacing=10, margins=(_MARGIN, 6, _MARGIN, 3)
        )
        self.setLayout(column(self._heading, None))
        self.setAccessibleName("Each term's share of each layer's gradient")
        self.setMouseTracking(True)
        self.setMinimumSize(160, 84)

    def redraw(self, change: Change) -> None:
        examined = self.workspace.examined
        self.shares = examined.term_shares(self.workspace.step) if examined else None
        self._read_out(None)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if (shares := self.shares) is None:
            return
        metrics, (top, pitch) = self.fontMetrics(), self._rows(shares)
        room = min(self.width() // 3, max(map(metrics.horizontalAdvance, shares.layers)))
        short, left = ShortNames(shares.layers, metrics.horizontalAdvance), 2 * _MARGIN + room
        stride, colours = int(-(-metrics.height() // pitch)), self.theme.curves(len(shares.terms))
        with QPainter(self) as painter:
            for at, (layer, parts) in enumerate(zip(shares.layers, shares.shares.tolist(), strict=True)):
                x, y = float(left), top + at * pitch
                for term, part, colour in zip(shares.terms, parts, colours, strict=True):
                    bar = QRectF(x, y, part * (self.width() - left - _MARGIN), pitch - 3 * (pitch > 8))
                    painter.fillRect(bar, colour)
                    texts = f"{term}  {format_share(part)}", format_share(part)
                    text = next(
                        (text for text in texts if metrics.horizontalAdvance(text) + 8 < bar.width()), ""
                    )
                    if stride == 1 and text:
                        painter.setPen(self.theme["panel"])
                        painter.drawText(bar, Qt.AlignmentFlag.AlignCenter, text)
                    x = bar.right()
                if at % stride == 0:
                    painter.setPen(self.theme["text"])
                    beside = QRectF(_MARGIN, y, room + 2, max(pitch - 3, metrics.height()))
                    side = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                    painter.drawText(beside, side, short.shorten(layer, room))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.shares:
            top, pitch = self._rows(self.shares)
            self._read_out(int((event.position().y() - top) // pitch))

    def leaveEvent(self, event: QEvent) -> None:
        self._read_out(None)

    def _rows(self, shares: TermShares) -> tuple[float, float]:
        """Where they begin, and their pitch."""
        top = self._heading.sizeHint().height() + 4
        return top, min(_MOST_PITCH, max(1, self.height() - top - _MARGIN) / len(shares.layers))

    def _read_out(self, place: int | None) -> None:
        if (shares := self.shares) is None:
            self.readout.setText("no gradient to share out on this step")
        elif place is None or not 0 <= place < len(shares.layers):
            self.readout.setText(f"of each layer's gradient, on step {shares.step:,}")
        else:
            parts = sorted(zip(shares.shares[place].tolist(), shares.terms, strict=True), reverse=True)
            told = (f"{term} {format_share(part)}" for part, term in parts)
            self.readout.setText("  ·  ".join([shares.layers[place], *told]))
