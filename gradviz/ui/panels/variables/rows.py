"""Paints the tree's cells: the name with its match and badge, the sparkline, the norm with its mark."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRect, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTreeView

from gradviz.core.statistics import Status
from gradviz.presentation.short_names import ShortNames
from gradviz.presentation.states import STATE_COLOURS
from gradviz.ui.marks import paint_mark
from gradviz.ui.panels.variables.model import NAME, NORM, SHAPE, Index, VariableModel
from gradviz.ui.state.quantity import GRADIENT_NORM
from gradviz.ui.state.tree import Branch
from gradviz.ui.theme import Theme

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
# A sparkline spans at least this many decades, so that mere noise looks flat.
_LEAST_DECADES = 0.5


class RowPainter(QStyledItemDelegate):
    def __init__(self, view: QTreeView, model: VariableModel, theme: Theme) -> None:
        super().__init__(view)
        self._view, self._model, self._theme = view, model, theme
        self._short_names: dict[Branch, ShortNames] = {}  # Of each scope's children.
        model.modelReset.connect(self._short_names.clear)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(40, option.fontMetrics.height() + 8)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        # Each role that Qt's own painting asks the model for is a call into Python, so none of it is used.
        branch, column, area = self._model.branch(index), index.column(), option.rect
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, self._theme["selected"])
        if column == NAME:
            self._paint_name(painter, option, branch)
        elif not self._model.is_current:
            return
        elif column == SHAPE:
            area = area.adjusted(5, 0, 0, 0)
            text = self._model.text(branch, SHAPE)
            painter.setPen(self._theme["muted"])
            painter.drawText(
                area, _LEFT, option.fontMetrics.elidedText(text, Qt.TextElideMode.ElideRight, area.width())
            )
        elif self._model.cancels(branch):
            if column == NORM:
                painter.setPen(self._theme["muted"])
                painter.drawText(area.adjusted(0, 0, -6, 0), _RIGHT, self._model.text(branch, NORM))
        elif column == NORM:
            self._paint_norm(painter, area, branch)
        else:
            self._paint_trend(painter, area.adjusted(5, 5, -2, -5), branch)

    def shown_label(self, branch: Branch, width: int) -> str:
        parent = branch.parent or branch
        if parent not in self._short_names:
            labels = [child.label for child in parent.children]
            self._short_names[parent] = ShortNames(labels, self._view.fontMetrics().horizontalAdvance)
        return self._short_names[parent].shorten(branch.label, width)

    def _paint_name(self, painter: QPainter, option: QStyleOptionViewItem, branch: Branch) -> None:
        area, metrics = option.rect.adjusted(3, 0, -2, 0), option.fontMetrics
        if (state := self._model.check_state(branch)) is not None:
            box = QStyleOptionViewItem(option)
            box.features |= QStyleOptionViewItem.ViewItemFeature.HasCheckIndicator
            box.checkState = state
            style = self._view.style()
            style.drawControl(QStyle.ControlElement.CE_ItemViewItem, box, painter, self._view)
            area.setLeft(
                style.subElementRect(QStyle.SubElement.SE_ItemViewItemCheckIndicator, box, self._view).right()
                + 7
            )
        if badge := self._model.badge(branch):
            icon = self._theme.icon(badge, self._theme.severity(badge))
            icon.paint(painter, QRect(area.right() - 14, area.center().y() - 6, 14, 14))
            area.setRight(area.right() - 17)
        text = self.shown_label(branch, area.width())
        spans, first = self._model.workspace.filter.spans or {}, branch.members[0]
        span = spans.get(branch.catalog.model(first), {}).get(branch.catalog.names[first])
        if span and branch.label_offset is not None:
            start, stop = (min(max(end - branch.label_offset, 0), len(branch.label)) for end in span)
            if start < stop:
                ends = (start, stop) if text == branch.label else (0, len(text))
                left, right = (area.left() + metrics.horizontalAdvance(text[:end]) for end in ends)
                painter.fillRect(
                    QRect(left, area.top() + 3, right - left, area.height() - 6), self._theme["match"]
                )
        painter.setPen(self._theme["text"])
        painter.drawText(area, _LEFT, text)
        if option.state & QStyle.StateFlag.State_HasFocus:
            painter.fillRect(QRect(0, area.top(), 2, area.height()), self._theme["accent"])

    def _paint_norm(self, painter: QPainter, area: QRect, branch: Branch) -> None:
        reading = self._model.workspace.frame.reading(branch.rows)
        worst, text = reading.worst, self._model.text(branch, NORM)
        if worst in STATE_COLOURS:
            paint_mark(painter, self._theme, worst, QPointF(area.left() + 8, area.center().y() + 1))
        is_number = reading.bits & Status.OK and worst is not Status.NON_FINITE
        workspace = self._model.workspace
        if worst is Status.OK and workspace.quantity is not GRADIENT_NORM:
            share = workspace.colour_scale(workspace.matching_rows).share(reading.norm)
            painter.fillRect(
                area.left(), area.top() + 4, 5, area.height() - 8, QColor(self._theme.palette.shade(share))
            )
        painter.setPen(self._theme["text" if is_number else STATE_COLOURS.get(worst, "muted")])
        painter.drawText(area.adjusted(0, 0, -6, 0), _RIGHT, text)

    def _paint_trend(self, painter: QPainter, area: QRect, branch: Branch) -> None:
        heights = np.log10(self._model.workspace.frame.history(branch.rows))
        low, high = np.fmin.reduce(heights), np.fmax.reduce(heights)
        if np.isnan(low):
            return
        x = area.left() + np.arange(len(heights)) * ((area.width() - 1) / max(1, len(heights) - 1))
        y = (
            area.center().y()
            + 1
            - (heights - (low + high) / 2) * (area.height() / max(high - low, _LEAST_DECADES))
        )
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(self._theme["accent"])
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPath(pg.arrayToQPath(x, y, connect="finite"))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
