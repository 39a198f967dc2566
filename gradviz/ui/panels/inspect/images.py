"""A batch of images, each with its number."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.inspection import Answer, Plane, Query
from gradviz.ui.theme import Theme

_GAP = 6


class TensorImages(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.images: dict[int, QImage] = {}  # By their place in the batch.
        self.setAccessibleName("The tensor as images")

    def narrow(self, query: Query) -> Query:
        return query

    def show_answer(self, answer: Answer, plane: Plane) -> None:
        pixels = answer.cells.copy()
        pixels[answer.marks > 0] = np.array(self._theme["error"].getRgb())[:3]
        _, height, width, _ = pixels.shape
        self.images = {
            number: QImage(image.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()
            for number, image in zip(plane.ranges[0], pixels, strict=False)
        }
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.images:
            return
        size, line, count = (
            next(iter(self.images.values())).size(),
            self.fontMetrics().height(),
            len(self.images),
        )

        def zoom_with(columns: int) -> float:
            across = ((self.width() - _GAP) / columns - _GAP) / size.width()
            return min(across, (self.height() / -(-count // columns) - line - _GAP) / size.height())

        columns = max(range(1, count + 1), key=zoom_with)
        width, height = (max(1.0, side * zoom_with(columns)) for side in (size.width(), size.height()))
        left = (self.width() - columns * (width + _GAP) + _GAP) / 2
        with QPainter(self) as painter:
            painter.setPen(self._theme["muted"])
            for at, (number, image) in enumerate(self.images.items()):
                x, y = left + at % columns * (width + _GAP), _GAP + at // columns * (height + line + _GAP)
                painter.drawImage(QRectF(x, y, width, height), image)
                painter.drawText(
                    QRectF(x, y + height, width, line), Qt.AlignmentFlag.AlignCenter, str(number)
                )
