"""Pans and zooms the graph's scene, and reports what is clicked."""

from __future__ import annotations

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QMouseEvent,
    QPainter,
    QPalette,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QGraphicsScene, QGraphicsView, QToolTip

from gradviz.ui.legend import ColourKey
from gradviz.ui.panels.graph.items import BoxItem
from gradviz.ui.panels.graph.minimap import Minimap
from gradviz.ui.state.signal import Signal
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import tooltip

_READABLE_ZOOM = 0.62
_LEAST_FIT = 0.3  # Boxes still show their names.
_LARGEST_FIT = 1.25
_ZOOM_LIMITS = (0.005, 4.0)
_MARGIN = 14


class GraphView(QGraphicsView):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.clicked: Signal[tuple[BoxItem | None, bool]] = Signal()  # And whether it adds to the selection.
        self.double_clicked: Signal[BoxItem] = Signal()
        self.menu_asked: Signal[tuple[BoxItem | None, QPoint]] = Signal()  # Without a box: by the keyboard.
        self.key = ColourKey(theme)
        self.key.setParent(self)
        self.key.setAutoFillBackground(True)
        self.key.setBackgroundRole(QPalette.ColorRole.Base)
        self.key.setFixedHeight(self.fontMetrics().height() + 4)
        self.bounds = QRectF()
        self.start = QPointF()  # Where the data enters.
        self.moved_by_user = False
        self._pressed_at = QPoint()
        self.minimap = Minimap(self, theme)
        self.setScene(QGraphicsScene(self))
        self.setAccessibleName("Graph")
        self.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setResizeAnchor(QGraphicsView.ViewportAnchor.AnchorViewCenter)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    @property
    def zoom(self) -> float:
        return self.transform().m11()

    @property
    def in_sight(self) -> QRectF:
        return self.mapToScene(self.viewport().rect()).boundingRect()

    def set_bounds(self, width: float, height: float) -> None:
        self.bounds = QRectF(0, 0, width, height)
        room = max(width, height, 3000)  # To pan beyond the picture's edges.
        self.setSceneRect(self.bounds.adjusted(-room, -room, room, room))

    def fit(self) -> None:
        self.moved_by_user = True
        self._set_zoom(self._fitting_zoom())
        self.centerOn(self._middle())

    def show_start(self) -> None:
        """Fit the graph; if it could not be read so, show where it starts instead."""
        self.moved_by_user = False
        fitting = self._fitting_zoom()
        self._set_zoom(fitting if fitting >= _LEAST_FIT else _READABLE_ZOOM)
        first = self.bounds.center() if fitting >= _LEAST_FIT else self.start
        half_width, half_height = self.in_sight.width() / 2, self.in_sight.height() / 2
        middle = self._middle()
        self.centerOn(
            min(middle.x(), max(first.x(), half_width)),
            middle.y() if half_height >= self.bounds.center().y() else max(first.y(), half_height),
        )

    def zoom_by(self, factor: float, anchor: QPoint | None = None) -> None:
        self.moved_by_user = True
        anchor = self.viewport().rect().center() if anchor is None else anchor
        held = self.mapToScene(anchor)
        self._set_zoom(self.zoom * factor)
        drift = self.mapFromScene(held) - anchor
        for bar, distance in ((self.horizontalScrollBar(), drift.x()), (self.verticalScrollBar(), drift.y())):
            bar.setValue(bar.value() + distance)

    def bring_into_view(self, item: BoxItem) -> None:
        if not self.viewport().rect().contains(self.mapFromScene(item.area).boundingRect()):
            self.moved_by_user = True
            self.centerOn(item.area.center())

    def show_closely(self, item: BoxItem) -> None:
        self.moved_by_user = True
        self._set_zoom(max(self.zoom, _READABLE_ZOOM))
        self.centerOn(item.area.center())

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ToolTip or not isinstance(event, QHelpEvent):
            return super().viewportEvent(event)
        item = self._box_at(event.pos())
        QToolTip.showText(event.globalPos(), tooltip(item.describe()) if item else "", self)
        return True

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.0015 ** event.angleDelta().y(), event.position().toPoint())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.key.move(0, self.height() - self.key.height() - 2)
        if not self.moved_by_user:
            self.show_start()
        self.minimap.follow_view()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        super().scrollContentsBy(dx, dy)
        self.minimap.follow_view()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        if (point - self._pressed_at).manhattanLength() >= 5:
            self.moved_by_user = True
        elif event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(
                (self._box_at(point), bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier))
            )

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() != QContextMenuEvent.Reason.Mouse:
            self.menu_asked.emit((None, event.globalPos()))
        elif item := self._box_at(event.pos()):
            self.menu_asked.emit((item, event.globalPos()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if item := self._box_at(event.position().toPoint()):
            self.double_clicked.emit(item)

    def _box_at(self, point: QPoint) -> BoxItem | None:
        boxes, place = (
            [item for item in self.items(point) if isinstance(item, BoxItem)],
            self.mapToScene(point),
        )
        # An item reaches beyond its box, to hold a badge.
        return next((item for item in boxes if item.area.adjusted(-5, -9, 9, 5).contains(place)), None)

    def _fitting_zoom(self) -> float:
        room = self.viewport().size()
        across = (room.width() - 2 * _MARGIN) / max(1.0, self.bounds.width())
        down = (room.height() - self.key.height() - 2) / max(1.0, self.bounds.height())
        return min(across, down, _LARGEST_FIT)

    def _middle(self) -> QPointF:
        """Where to look so that the colour key is below the graph."""
        return self.bounds.center() + QPointF(0, self.key.height() / 2 / self.zoom)

    def _set_zoom(self, zoom: float) -> None:
        zoom = min(max(zoom, _ZOOM_LIMITS[0]), _ZOOM_LIMITS[1])
        self.setTransform(QTransform.fromScale(zoom, zoom))
        self.minimap.follow_view()
