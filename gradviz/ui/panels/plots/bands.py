"""The pale raw values behind smoothed curves."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtWidgets import QGraphicsRectItem, QStyleOptionGraphicsItem, QWidget

from gradviz.core.statistics import Array
from gradviz.ui.state.bands import column_ranges, topmost


class Bands(QGraphicsRectItem):
    def __init__(self) -> None:
        super().__init__()
        self._image = QImage()
        self.setPen(Qt.PenStyle.NoPen)

    def show_bands(
        self, groups: list[tuple[Array, Array]], colours: list[QColor], view: QRectF, pixels: tuple[int, int]
    ) -> None:
        """Each group is positions, and heights in pixels as (curves, points). Each curve has a colour."""
        self.setVisible(bool(groups))
        if not groups:
            return
        width, height = pixels
        ranges = [column_ranges((x - view.left()) * (width / view.width()), y, width) for x, y in groups]
        low, high = np.concatenate(ranges, axis=1)
        picture = topmost(low, high, height)
        image = QImage(picture.data, width, height, width, QImage.Format.Format_Indexed8)
        image.setColorTable([0, *(colour.rgb() for colour in colours)])
        self._image = image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
        self.setRect(view)
        self.update()

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        painter.drawImage(self.rect(), self._image)
