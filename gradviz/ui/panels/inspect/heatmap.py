"""A tensor as a picture. Zooming in asks the engine for finer cells, down to single elements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, Qt
from PySide6.QtGui import QImage, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from gradviz.core.formatting import format_number
from gradviz.core.inspection import CLIPPED, NON_FINITE, Answer, Plane, Query
from gradviz.core.statistics import Array
from gradviz.ui.panels.inspect.words import describe_element, row_label
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import add_keys

_CELL_PIXELS = 3  # The least that still shows a mark's pattern.
_LEFT, _RIGHT, _BOTTOM = 66, 104, 18
_Align = Qt.AlignmentFlag


class TensorHeatmap(QWidget):
    def __init__(self, theme: Theme, moved: Callable[[], None], read_out: Callable[[str], None]) -> None:
        super().__init__()
        self._theme, self._moved, self._read_out = theme, moved, read_out
        self._shown: tuple[Answer, Plane] | None = None
        self._start, self._extent = np.zeros(2), np.ones(2)  # The view, in rows and columns.
        self._dragged_from: QPointF | None = None
        self.setAccessibleName("Heatmap of the tensor")
        self.setAccessibleDescription("Drag or use the arrows to pan; the wheel, + and − zoom; Home fits.")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        middle = np.full(2, 0.5)
        keys: dict[str, Callable[[], object]] = {
            "+": lambda: self._zoom(0.5, middle),
            "=": lambda: self._zoom(0.5, middle),
            "-": lambda: self._zoom(2, middle),
            "Home": lambda: self._zoom(np.inf, middle),
            "Up": lambda: self._pan(-0.25, 0),
            "Down": lambda: self._pan(0.25, 0),
            "Left": lambda: self._pan(0, -0.25),
            "Right": lambda: self._pan(0, 0.25),
        }
        add_keys(self, keys)

    @property
    def area(self) -> QRect:
        return QRect(_LEFT, 4, max(1, self.width() - _LEFT - _RIGHT), max(1, self.height() - _BOTTOM - 4))

    def forget(self) -> None:
        self._shown = None

    def narrow(self, query: Query) -> Query:
        query = replace(query, most=(self.area.height() // _CELL_PIXELS, self.area.width() // _CELL_PIXELS))
        if self._shown is None:
            return query
        (top, left), (bottom, right) = (edges.tolist() for edges in self._span())
        return replace(query, rows=(top, bottom), columns=(left, right))

    def show_answer(self, answer: Answer, plane: Plane) -> None:
        if self._shown is None or self._shown[1] != plane:
            self._start, self._extent = np.zeros(2), np.array(plane.size, float)
        self._shown = answer, plane
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._shown is None:
            return
        (answer, plane), area, (start, stop) = self._shown, self.area, self._span()
        rows, columns = self._cells(0, np.arange(area.height())), self._cells(1, np.arange(area.width()))
        values = np.where(np.isfinite(answer.cells), answer.cells, 0).astype(float)
        limit = float(np.abs(values).max()) or 1.0
        pixels = self._colours(values / limit)[rows][:, columns]
        self._mark(pixels, answer.marks[rows][:, columns])
        pixels[rows < 0] = pixels[:, columns < 0] = self._rgb("raised")  # Still on their way.
        with QPainter(self) as painter:
            _draw(painter, area.left(), area.top(), pixels)
            painter.setPen(self._theme["accent" if self.hasFocus() else "border"])
            painter.drawRect(area.adjusted(-1, -1, 0, 0))
            painter.setPen(self._theme["muted"])
            beside = QRect(0, area.top(), _LEFT - 6, area.height())
            below = QRect(area.left(), area.bottom() + 3, area.width(), _BOTTOM)
            painter.drawText(beside, _Align.AlignRight | _Align.AlignTop, row_label(plane, int(start[0])))
            if stop[0] - start[0] > 1:
                painter.drawText(
                    beside, _Align.AlignRight | _Align.AlignBottom, row_label(plane, int(stop[0]) - 1)
                )
            if (axis := plane.across) is not None:
                painter.drawText(below, _Align.AlignLeft, str(plane.ranges[axis][start[1]]))
                painter.drawText(below, _Align.AlignHCenter, f"axis {axis}")
                painter.drawText(below, _Align.AlignRight, str(plane.ranges[axis][stop[1] - 1]))
            self._draw_key(painter, limit, answer)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._shown:
            self._moved()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom(0.7 ** (event.angleDelta().y() / 120), np.clip(self._shares(event.position()), 0, 1))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._dragged_from = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._dragged_from = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._zoom(np.inf, np.zeros(2))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dragged_from is not None:
            self._pan(*(self._shares(self._dragged_from) - self._shares(event.position())))
            self._dragged_from = event.position()
        else:
            self._read_out(self._describe(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self._read_out("")

    def _span(self) -> tuple[Array, Array]:
        start = np.round(self._start).astype(np.int64)
        return start, start + np.round(self._extent).astype(np.int64)

    def _shares(self, point: QPointF) -> Array:
        area = self.area
        return np.array([(point.y() - area.top()) / area.height(), (point.x() - area.left()) / area.width()])

    def _elements(self, axis: int, pixels: Array) -> Array:
        start, stop = self._span()
        length = (self.area.height(), self.area.width())[axis]
        elements: Array = start[axis] + (2 * pixels + 1) * (stop[axis] - start[axis]) // (2 * length)
        return elements

    def _cells(self, axis: int, pixels: Array) -> Array:
        """The answer's cell under each pixel, or -1 where it does not reach."""
        assert self._shown is not None
        answer, elements = self._shown[0], self._elements(axis, pixels)
        (first, end), count = (answer.rows, answer.columns)[axis], answer.cells.shape[axis]
        starts = first + np.arange(count) * (end - first) // count
        return np.where(elements < end, np.searchsorted(starts, elements, "right") - 1, -1)

    def _describe(self, point: QPointF) -> str:
        if self._shown is None or not self.area.contains(point.toPoint()):
            return ""
        (answer, plane), offset = self._shown, point.toPoint() - self.area.topLeft()
        pixels = np.array([offset.y()]), np.array([offset.x()])
        cell = tuple(int(self._cells(axis, pixels[axis])[0]) for axis in (0, 1))
        if min(cell) < 0:
            return ""
        index = plane.index(*(int(self._elements(axis, pixels[axis])[0]) for axis in (0, 1)))
        is_shared = answer.cells.shape != (
            answer.rows[1] - answer.rows[0],
            answer.columns[1] - answer.columns[0],
        )
        text = describe_element(index, float(answer.cells[cell]), int(answer.marks[cell]))
        return f"The largest near {text}. Zoom in for single elements." if is_shared else text

    def _pan(self, down: float, right: float) -> None:
        self._place(self._start + self._extent * (down, right), self._extent)

    def _zoom(self, factor: float, fixed: Array) -> None:
        if self._shown:
            size = np.array(self._shown[1].size)
            moves = (self._extent > self._extent.max() / 8) | (
                factor > 1
            )  # A long thin tensor keeps its width.
            extent = np.clip(self._extent * np.where(moves, factor, 1), np.minimum(size, 2), size)
            self._place(self._start + fixed * (self._extent - extent), extent)

    def _place(self, start: Array, extent: Array) -> None:
        if self._shown:
            self._start, self._extent = np.clip(start, 0, self._shown[1].size - np.round(extent)), extent
            self.update()
            self._moved()

    def _rgb(self, name: str) -> Array:
        return np.array(self._theme[name].getRgb())[:3]

    def _colours(self, shares: Array) -> Array:
        """From -1 to 1: blue, the background at zero, and amber."""
        low, high = (np.array(curve.getRgb())[:3] for curve in self._theme.curves(2))
        strength = np.abs(shares)[..., None]
        mixed = strength * np.where(shares[..., None] < 0, low, high) + (1 - strength) * self._rgb("panel")
        return np.asarray(mixed.round(), np.uint8)

    def _mark(self, pixels: Array, marks: Array) -> None:
        y, x = np.ogrid[: marks.shape[0], : marks.shape[1]]
        pixels[(marks & CLIPPED > 0) & (x % _CELL_PIXELS == 1) & (y % _CELL_PIXELS == 1)] = self._rgb("text")
        bad = marks & NON_FINITE > 0
        pixels[bad] = self._rgb("error")
        pixels[bad & (((x + y) % 8 == 0) | ((x - y) % 8 == 0))] = self._rgb("panel")

    def _draw_key(self, painter: QPainter, limit: float, answer: Answer) -> None:
        left, top, line = self.area.right() + 12, self.area.top(), self.fontMetrics().height()
        if np.isfinite(answer.cells).any():
            _draw(painter, left, top, self._colours(np.tile(np.linspace(1, -1, 5 * line)[:, None], 12)))
            limit *= bool(np.nan_to_num(answer.cells).any())
            for place, value in ((0, limit), (2, 0.0), (4, 0.0 - limit)):
                painter.drawText(QRect(left + 18, top + place * line, 80, line), 0, format_number(value))
            top += 5 * line + 8
        for bit, key, text in ((CLIPPED, "clipped", "clipped"), (NON_FINITE, "non_finite", "NaN/Inf")):
            if answer.totals.get(key):
                swatch = self._colours(np.full((12, 12), 0.6))
                self._mark(swatch, np.full((12, 12), bit))
                _draw(painter, left, top + 2, swatch)
                painter.drawText(QRect(left + 18, top, 80, line), 0, text)
                top += line + 4


def _draw(painter: QPainter, left: int, top: int, pixels: Array) -> None:
    height, width, _ = pixels.shape
    data = pixels.tobytes()
    painter.drawImage(left, top, QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888))
