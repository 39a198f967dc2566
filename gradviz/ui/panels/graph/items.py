"""The graph's boxes and edges on the scene."""

from __future__ import annotations

import math
from typing import Literal

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen
from PySide6.QtWidgets import (
    QGraphicsPathItem,
    QGraphicsRectItem,
    QStyleOptionGraphicsItem,
    QWidget,
)

from gradviz.core.findings import Finding
from gradviz.core.statistics import Array, Status
from gradviz.diagnosis.overview import finding_title
from gradviz.graph.layering import LAYER_GAP
from gradviz.graph.layout import HEADER, Box, Route
from gradviz.presentation.cancelled import CANCELS
from gradviz.presentation.short_names import ShortNames
from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.marks import paint_mark
from gradviz.ui.state.edge_shapes import SHAPE_PIXELS, room_for
from gradviz.ui.state.frame import GroupReading
from gradviz.ui.theme import Theme

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_FULL_TEXT_ZOOM = 0.6
_NAME_ONLY_ZOOM = 0.25
_NAME_PIXELS = 9.5
_CORNER = 9.0
_BADGE_PIXELS, _LARGEST_BADGE = 18.0, 56.0
EdgeState = Literal["plain", "open", "cut"]
_EDGE_PENS = {
    "plain": ("disabled", 1.3, Qt.PenStyle.SolidLine),
    "open": ("accent", 2.4, Qt.PenStyle.SolidLine),
    "cut": ("none", 1.8, Qt.PenStyle.DashLine),
}


class Labels:
    """Shortens the boxes' labels so that they can still be told apart."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels
        self._by_font: dict[str, ShortNames] = {}

    def shorten(self, label: str, font: QFont, width: float) -> str:
        if (key := font.key()) not in self._by_font:
            self._by_font[key] = ShortNames(self._labels, QFontMetricsF(font).horizontalAdvance)
        return self._by_font[key].shorten(label, width)


class BoxItem(QGraphicsRectItem):
    def __init__(self, box: Box, rows: Array, theme: Theme, labels: Labels) -> None:
        super().__init__(
            QRectF(box.x, box.y, box.width, box.height).adjusted(
                -5, -_LARGEST_BADGE / 2, _LARGEST_BADGE / 2, 5
            )
        )
        self.box, self.rows, self._theme = box, rows, theme
        self.area = QRectF(box.x, box.y, box.width, box.height)
        self.reading = GroupReading(0, Status.ABSENT)
        self.fill: QColor | None = None
        self.quantity = ""  # What `reading` is of.
        self.chosen = self.marked = self.focused = self.cancels = False
        self.findings: list[Finding] = []  # The worst first.
        self._labels = labels
        self.tag = ""
        self.setZValue(box.depth - 1000 if box.is_open else 1)

    def describe(self) -> str:
        box, node = self.box, self.box.node
        lines = [
            node.label,
            node.kind,
            f"Output {node.shape}" if node.shape else "",
            f"{self.quantity}: {self.reading.text}" if self.reading.text else "",
            f"It {CANCELS}" if self.cancels else "",
            *(f"{finding_title(finding)}: {finding.message}" for finding in self.findings[:2]),
            f"Double-click to {'close' if box.is_open else 'open'}" if box.is_scope else "",
        ]
        return "\n".join(line for line in lines if line)

    def look(self, zoom: float) -> object:
        """What of its reading shows at this zoom."""
        return self.fill, self.reading.worst, self.cancels, zoom >= _FULL_TEXT_ZOOM and self.reading.text

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        theme, box, area, worst = self._theme, self.box, self.area, self.reading.worst
        troubled = worst in STATE_COLOURS and not box.is_open
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self.marked or self.chosen or self.focused:
            colour = theme["error" if self.marked else "accent"]
            painter.setPen(
                QPen(
                    colour, 2.5, Qt.PenStyle.SolidLine if self.marked or self.chosen else Qt.PenStyle.DotLine
                )
            )
            painter.drawRoundedRect(area.adjusted(-3, -3, 3, 3), 9, 9)
        border = theme[STATE_COLOURS[worst] if troubled else "border" if box.is_open else "disabled"]
        dashed = troubled and worst is Status.NONE
        painter.setPen(
            QPen(border, 1.6 if troubled else 1, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        )
        painter.setBrush(theme.faded("muted", 0.06) if box.is_open else self.fill or theme["raised"])
        if self.fill and not troubled:
            painter.setPen(Qt.PenStyle.NoPen)
        painter.drawRoundedRect(area, 6, 6)
        zoom = option.levelOfDetailFromTransform(painter.worldTransform())
        if zoom >= _FULL_TEXT_ZOOM:
            self._paint_text(painter)
        elif zoom >= _NAME_ONLY_ZOOM:
            self._paint_name(painter, round(_NAME_PIXELS / zoom), troubled)
        elif troubled:
            paint_mark(painter, theme, worst, area.center(), 30)
        if self.findings:
            self._paint_badge(painter, zoom)
        if self.tag:
            pill = QRectF(
                area.left() + 8, area.top() - 9, min(5.6 * len(self.tag) + 14, area.width() - 16), 14
            )
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme["accent"])
            painter.drawRoundedRect(pill, 7, 7)
            _write(painter, pill, self.tag, theme["on_accent"], 10, Qt.AlignmentFlag.AlignCenter)

    def _paint_badge(self, painter: QPainter, zoom: float) -> None:
        """It keeps its size on the screen, so that it shows from afar."""
        theme, severity = self._theme, self.findings[0].severity
        size = min(_LARGEST_BADGE, _BADGE_PIXELS / min(zoom, 1))
        area = QRectF(0, 0, size, size)
        area.moveCenter(self.area.topRight())
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme["panel"])
        painter.drawEllipse(area)
        picture = theme.icon(severity, theme.severity(severity)).pixmap(64)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(area, picture, QRectF(picture.rect()))

    def _inks(self) -> tuple[QColor, QColor]:
        """The colours of strong and of soft text."""
        if not self.fill:
            return self._theme["text"], self._theme["muted"]
        light = 0.299 * self.fill.redF() + 0.587 * self.fill.greenF() + 0.114 * self.fill.blueF() > 0.52
        ink = QColor("#10151c" if light else "#ffffff")
        return ink, ink

    def _paint_name(self, painter: QPainter, size: int, troubled: bool) -> None:
        """From afar, one line of large text can be read where two small ones cannot."""
        ink, soft = self._inks()
        inner = self.area.adjusted(3, 0, -3, 0)
        if self.box.is_open:
            inner.setHeight(HEADER)
            _write(painter, inner, self.box.node.label, soft, min(size, int(HEADER) - 3), labels=self._labels)
            return
        if troubled:
            centre = QPointF(inner.right() - size / 2, inner.center().y())
            paint_mark(painter, self._theme, self.reading.worst, centre, size * 0.9)
            inner.setRight(inner.right() - size)
        font = painter.font()
        font.setPixelSize(size)
        room = inner.width() / max(1.0, QFontMetricsF(font).horizontalAdvance(self.box.node.label) + 2)
        size = math.floor(size * min(1, max(room, 0.85)))  # A little smaller rather than shortened.
        _write(
            painter, inner, self.box.node.label, ink, size, Qt.AlignmentFlag.AlignCenter, labels=self._labels
        )

    def _paint_text(self, painter: QPainter) -> None:
        theme, box, worst = self._theme, self.box, self.reading.worst
        inner = self.area.adjusted(9, 4, -9, -4)
        ink, soft = self._inks()
        first = QRectF(
            inner.left(), inner.top(), inner.width(), HEADER - 8 if box.is_open else inner.height() / 2
        )
        if box.is_scope:
            _write(painter, first, "−" if box.is_open else "+", soft, 14, _RIGHT)
        _write(
            painter,
            first.adjusted(0, 0, -12 * box.is_scope, 0),
            box.node.label,
            soft if box.is_open else ink,
            13,
            bold=True,
            labels=self._labels,
        )
        if box.is_open:
            return
        second = first.translated(0, first.height())
        colour = ink if self.fill else theme[STATE_COLOURS.get(worst, "text")]
        taken = _write(painter, second, "≈ 0" if self.cancels else self.reading.text, colour, 12, _RIGHT) + 4
        if worst in STATE_COLOURS:
            centre = QPointF(second.right() - taken - 6, second.center().y())
            if self.fill:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme["panel"])
                painter.drawEllipse(centre, 7.5, 7.5)
            paint_mark(painter, theme, worst, centre)
            taken += 16
        _write(painter, second.adjusted(0, 0, -taken, 0), box.node.kind, soft, 11)


def _write(
    painter: QPainter,
    area: QRectF,
    text: str,
    colour: QColor,
    size: int,
    align: Qt.AlignmentFlag = _LEFT,
    bold: bool = False,
    labels: Labels | None = None,
) -> float:
    """Draw a text, shortened to fit, and return its width."""
    font = painter.font()
    font.setPixelSize(size)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    metrics = QFontMetricsF(font)
    if labels:
        text = labels.shorten(text, font, area.width())
    else:
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width())
    painter.setFont(font)
    painter.setPen(colour)
    painter.drawText(area, align, text)
    return metrics.horizontalAdvance(text)


class ShapeItem(QGraphicsRectItem):
    """The shape of what leaves a box, above the start of its edges."""

    def __init__(self, box: Box, text: str, theme: Theme) -> None:
        width = room_for(text) + LAYER_GAP - 5
        super().__init__(box.x + box.width + 4, box.y + box.height / 2 - 18, width, 14)
        self.text, self._theme = text, theme

    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        if option.levelOfDetailFromTransform(painter.worldTransform()) >= _FULL_TEXT_ZOOM:
            font = painter.font()
            font.setPixelSize(SHAPE_PIXELS)
            room = self.rect().width() / (QFontMetricsF(font).horizontalAdvance(self.text) + 2)
            size = math.floor(SHAPE_PIXELS * min(1, room))  # A shortened shape would read as another one.
            _write(painter, self.rect(), self.text, self._theme["muted"], size)


class EdgeItem(QGraphicsPathItem):
    def __init__(self, route: Route, theme: Theme) -> None:
        super().__init__(_edge_path(route))
        self.route, self._theme = route, theme
        self.state: EdgeState | None = None

    def show_state(self, state: EdgeState) -> None:
        if state != self.state:
            self.state = state
            self.setPen(QPen(self._theme[_EDGE_PENS[state][0]], *_EDGE_PENS[state][1:]))
            self.setZValue(0 if state == "plain" else 0.5)


def _edge_path(route: Route) -> QPainterPath:
    points = [QPointF(*point) for point in route.points]
    path = QPainterPath(points[0])
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        path.lineTo(_towards(corner, before))
        path.quadTo(corner, _towards(corner, after))
    path.lineTo(points[-1])
    for turn in (-28, 28):
        barb = QLineF(points[-1], points[-2] if len(points) > 1 else points[-1])
        barb.setLength(7)
        barb.setAngle(barb.angle() + turn)
        path.moveTo(barb.p1())
        path.lineTo(barb.p2())
    return path


def _towards(corner: QPointF, other: QPointF) -> QPointF:
    leg = QLineF(corner, other)
    return leg.pointAt(min(0.5, _CORNER / leg.length())) if leg.length() else corner
