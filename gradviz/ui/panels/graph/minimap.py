"""The whole graph in small, with a frame round the part in view. A click or a drag moves the view."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform
from PySide6.QtWidgets import QWidget

from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.panels.graph.items import BoxItem
from gradviz.ui.theme import Theme

if TYPE_CHECKING:
    from gradviz.ui.panels.graph.view import GraphView

_PADDING = 5
_LEAST_SIDE = 14
_LEAST_BOX_PIXELS = 2


class Minimap(QWidget):
    def __init__(self, view: GraphView, theme: Theme) -> None:
        super().__init__(view)
        self._view, self._theme = view, theme
        self._items: list[BoxItem] = []
        self._drawing: QPixmap | None = None  # Kept, because panning only moves the frame.
        self.setAccessibleName("Minimap")
        self.setToolTip("The whole graph. Click or drag to move the view.")
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.hide()

    def show_boxes(self, items: list[BoxItem]) -> None:
        self._items, self._drawing = items, None
        self.follow_view()

    def follow_view(self) -> None:
        """Show in the view's corner, but only while part of the graph is out of sight."""
        view = self._view
        self.setVisible(not view.bounds.isEmpty() and not view.in_sight.contains(view.bounds))
        room = QSizeF(min(260, view.width() / 4), min(140, view.height() / 4))
        size = view.bounds.size().scaled(room, Qt.AspectRatioMode.KeepAspectRatio)
        width, height = (
            round(max(side, _LEAST_SIDE)) + 2 * _PADDING for side in (size.width(), size.height())
        )
        if (width, height) != (self.width(), self.height()):
            self._drawing = None
        self.setGeometry(view.width() - width - 6, view.height() - height - 6, width, height)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._drawing is None:
            self._drawing = self._draw_boxes()
        frame = self._from_scene().mapRect(self._view.in_sight) & QRectF(self.rect().adjusted(1, 1, -2, -2))
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._drawing)
            painter.setPen(self._theme["border"])
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.setPen(self._theme["accent"])
            painter.setBrush(self._theme.faded("accent", 0.1))
            painter.drawRect(frame)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._view.moved_by_user = True
        self._view.centerOn(self._from_scene().inverted()[0].map(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()  # Or the view would take it for a click on what lies behind.

    def _from_scene(self) -> QTransform:
        bounds, inside = self._view.bounds, self.size() - QSizeF(2 * _PADDING, 2 * _PADDING).toSize()
        across, down = inside.width() / max(1.0, bounds.width()), inside.height() / max(1.0, bounds.height())
        return QTransform(across, 0, 0, down, _PADDING, _PADDING)

    def _draw_boxes(self) -> QPixmap:
        theme, transform, ratio = self._theme, self._from_scene(), self.devicePixelRatioF()
        drawing = QPixmap(self.size() * ratio)
        drawing.setDevicePixelRatio(ratio)
        drawing.fill(theme["panel"])
        closed = [item for item in self._items if not item.box.is_open]
        with QPainter(drawing) as painter:
            # Trouble is painted last, so that no neighbour covers it.
            for item in sorted(
                closed, key=lambda item: (item.marked, bool(item.findings), item.reading.worst)
            ):
                area = transform.mapRect(item.area)
                area.setSize(area.size().expandedTo(QSizeF(_LEAST_BOX_PIXELS, _LEAST_BOX_PIXELS)))
                trouble = "error" if item.marked else STATE_COLOURS.get(item.reading.worst)
                if item.findings and item.findings[0].reaches("warning"):
                    trouble = item.findings[0].severity
                painter.fillRect(area, theme[trouble] if trouble else item.fill or theme["border"])
        return drawing
