"""Paints one input and the gradient by it: two pictures, or a bar for each element."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from gradviz.core.formatting import format_number
from gradviz.core.input_gradient import InputFrame
from gradviz.core.statistics import Array, Status
from gradviz.ui.marks import paint_mark
from gradviz.ui.theme import Theme

_MARGIN = 12
_KEY_PIXELS = 90
_SMOOTH_FROM = 64  # A smaller picture shows its pixels.
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def largest_size(gradient: Array) -> float:
    return float(np.abs(gradient[np.isfinite(gradient)]).max(initial=0))


def saliency_pixels(frame: InputFrame, ramp: Array, broken: QColor) -> Array:
    """The input in grey, under a colour that gets brighter and more opaque with the gradient's size."""
    grey = np.repeat(frame.values.mean(axis=-1, keepdims=True) * 0.6, 3, axis=-1)
    if frame.gradient is None:
        return np.asarray(grey, np.uint8)
    is_finite = np.isfinite(frame.gradient)
    level = np.where(is_finite, frame.gradient, 0) / (largest_size(frame.gradient) or 1)
    opacity = np.sqrt(level)[..., np.newaxis]
    mixed = (1 - opacity) * grey + opacity * ramp[np.round(level * (len(ramp) - 1)).astype(int)]
    mixed[~is_finite] = broken.red(), broken.green(), broken.blue()
    return np.asarray(np.round(mixed), np.uint8)


class Canvas(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.frame: InputFrame | None = None
        self.setAccessibleName("The input and its gradient")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_frame(self, frame: InputFrame | None) -> None:
        self.frame = frame
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self._theme["panel"])
            if self.frame:
                area = self.rect().adjusted(_MARGIN, 0, -_MARGIN, -4)
                paint = self._paint_pictures if self.frame.kind == "image" else self._paint_bars
                paint(painter, self.frame, area)

    def _paint_pictures(self, painter: QPainter, frame: InputFrame, area: QRect) -> None:
        theme, line = self._theme, self.fontMetrics().height() + 8
        height, width = frame.values.shape[:2]
        room = QSize((area.width() - _MARGIN) // 2, area.height() - 2 * line)
        size = QSize(width, height).scaled(room, Qt.AspectRatioMode.KeepAspectRatio)
        left, top = area.center().x() - size.width() - _MARGIN // 2, area.center().y() - size.height() // 2
        pictures = {
            "Input": np.broadcast_to(frame.values, (height, width, 3)),
            "Saliency": saliency_pixels(frame, theme.palette.ramp(256), theme["error"]),
        }
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, max(height, width) >= _SMOOTH_FROM)
        for place, (title, pixels) in enumerate(pictures.items()):
            target = QRect(left + place * (size.width() + _MARGIN), top, size.width(), size.height())
            data = np.ascontiguousarray(pixels).tobytes()
            painter.drawImage(target, QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888))
            painter.setPen(theme["text"])
            painter.drawText(QRect(target.left(), top - line, room.width(), line), _LEFT, title)
        self._paint_key(painter, frame, QRect(target.left(), target.bottom() + 1, room.width(), line))

    def _paint_key(self, painter: QPainter, frame: InputFrame, area: QRect) -> None:
        theme, gradient = self._theme, frame.gradient
        painter.setPen(theme["muted"])
        if gradient is None:
            status, text = Status.NONE, "None"
        elif broken := int((~np.isfinite(gradient)).sum()):
            status, text = Status.NON_FINITE, f"NaN or Inf at {broken:,} pixels, in red"
        elif not gradient.any():
            status, text = Status.ZERO, "exactly zero everywhere"
        else:
            painter.drawText(area, _LEFT, "0")
            left = area.left() + self.fontMetrics().horizontalAdvance("0") + 5
            for offset, colour in enumerate(theme.palette.ramp(_KEY_PIXELS).tolist()):
                painter.fillRect(left + offset, area.center().y() - 3, 1, 8, QColor(*colour))
            area.setLeft(left + _KEY_PIXELS + 5)
            painter.drawText(area, _LEFT, f"{format_number(largest_size(gradient))}   |gradient|")
            return
        paint_mark(painter, theme, status, QPointF(area.left() + 6, area.center().y() + 1))
        painter.drawText(area.adjusted(17, 0, 0, 0), _LEFT, text)

    def _paint_bars(self, painter: QPainter, frame: InputFrame, area: QRect) -> None:
        """If not all fit, those with the largest gradient are drawn, in their order."""
        theme, metrics, count = self._theme, self.fontMetrics(), len(frame.labels)
        line = metrics.height() + 6
        slopes = np.zeros(count) if frame.gradient is None else frame.gradient
        most = max(1, area.height() // line - 1)
        kept = np.sort(np.argsort(-np.nan_to_num(np.abs(slopes), nan=np.inf), kind="stable")[:most]).tolist()
        names = min(max(metrics.horizontalAdvance(frame.labels[at]) for at in kept) + 40, area.width() // 3)
        number, largest = metrics.horizontalAdvance("-8.88e-88") + 10, largest_size(slopes) or 1
        start = area.left() + names + 2 * number + _MARGIN
        half = (area.right() - start) / 2

        def write(top: int, name: str, value: str, slope: str, colour: str) -> None:
            painter.setPen(theme[colour])
            name = metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, names)
            painter.drawText(QRect(area.left(), top, names, line), _LEFT, name)
            painter.drawText(QRect(area.left() + names, top, number, line), _RIGHT, value)
            painter.drawText(QRect(area.left() + names + number, top, number, line), _RIGHT, slope)

        write(area.top(), "Name", "Value", "Gradient", "muted")
        if len(kept) < count:
            painter.drawText(
                QRect(area.left(), area.top(), area.width(), line), _RIGHT, f"the {most} largest"
            )
        for place, at in enumerate(kept, 1):
            top, slope = area.top() + place * line, float(slopes[at])
            text = "None" if frame.gradient is None else format_number(slope)
            write(top, frame.labels[at], format_number(frame.values[at]), text, "text")
            if frame.gradient is None or not np.isfinite(slope) or not slope:
                status = (
                    Status.NONE if frame.gradient is None else Status.NON_FINITE if slope else Status.ZERO
                )
                paint_mark(painter, theme, status, QPointF(start + half, top + line / 2))
            else:
                bar = QRectF(start + half, top + 4, half * slope / largest, line - 8).normalized()
                painter.fillRect(bar, theme.curves(2)[slope < 0])
                painter.fillRect(QRectF(start + half - 0.5, top, 1, line), theme["disabled"])
