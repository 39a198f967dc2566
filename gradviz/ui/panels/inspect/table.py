"""A tensor's values. Only those in view, and a margin around them, are fetched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from gradviz.core.inspection import CLIPPED, NON_FINITE, Answer, Plane, Query
from gradviz.ui.panels.inspect.words import describe_element, element_text, row_label
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import tooltip

MOST_ACROSS = 1_000_000  # Qt keeps a record for each row and column. A slice reaches the rest.
_MARGIN = 8
_Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole


class TensorTable(QTableView):
    def __init__(self, theme: Theme, moved: Callable[[], None]) -> None:
        super().__init__()
        self._values, self._moved = _Values(theme), moved
        self.setModel(self._values)
        self.setAccessibleName("Values of the tensor")
        self.setTabKeyNavigation(False)
        self.setFrameShape(QTableView.Shape.NoFrame)
        metrics = self.fontMetrics()
        sizes = metrics.height() + 6, metrics.horizontalAdvance("✕ -8.888888e-88") + 12
        for header, size in zip((self.verticalHeader(), self.horizontalHeader()), sizes, strict=True):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setDefaultSectionSize(size)
        for bar in (self.verticalScrollBar(), self.horizontalScrollBar()):
            bar.valueChanged.connect(self._scrolled)

    def forget(self) -> None:
        self._values.show(None)

    def narrow(self, query: Query) -> Query:
        spans = []
        for bar, room, header in (
            (self.verticalScrollBar(), self.height(), self.verticalHeader()),
            (self.horizontalScrollBar(), self.width(), self.horizontalHeader()),
        ):
            first = bar.value() if self._values.shown else 0
            spans.append((max(0, first - _MARGIN), first + room // header.defaultSectionSize() + _MARGIN))
        rows, columns = spans
        return replace(query, rows=rows, columns=columns, most=(rows[1] - rows[0], columns[1] - columns[0]))

    def show_answer(self, answer: Answer, plane: Plane) -> None:
        is_new = self._values.shown is None
        self._values.show((answer, plane))
        if is_new:  # It may have had another size while it was hidden.
            self._moved()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._scrolled()

    def _scrolled(self) -> None:
        if self._values.shown:
            self._moved()


class _Values(QAbstractTableModel):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.shown: tuple[Answer, Plane] | None = None

    def show(self, shown: tuple[Answer, Plane] | None) -> None:
        if shown and self.shown and shown[1] == self.shown[1]:
            self.shown = shown
            self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))
        else:
            self.beginResetModel()
            self.shown = shown
            self.endResetModel()

    def rowCount(self, parent: _Index | None = None) -> int:
        return min(self.shown[1].size[0], MOST_ACROSS) if self.shown else 0

    def columnCount(self, parent: _Index | None = None) -> int:
        return min(self.shown[1].size[1], MOST_ACROSS) if self.shown else 0

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if self.shown is None or role != _Role.DisplayRole:
            return None
        plane = self.shown[1]
        if section == MOST_ACROSS - 1:
            return "Slice for more"
        if orientation == Qt.Orientation.Vertical:
            return row_label(plane, section)
        return "" if plane.across is None else str(plane.ranges[plane.across][section])

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        if self.shown is None:
            return None
        answer, plane = self.shown
        if index.row() not in range(*answer.rows) or index.column() not in range(*answer.columns):
            return None
        row, column = index.row() - answer.rows[0], index.column() - answer.columns[0]
        if answer.texts is not None:
            return answer.texts[row][column] if role == _Role.DisplayRole else None
        value, marks = float(answer.cells[row, column]), int(answer.marks[row, column])
        match role:
            case _Role.DisplayRole:
                return ("✕ " if marks & NON_FINITE else "• " if marks & CLIPPED else "") + element_text(value)
            case _Role.TextAlignmentRole:
                return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            case _Role.ForegroundRole if marks:
                return self._theme["error" if marks & NON_FINITE else "warning"]
            case _Role.BackgroundRole if marks & CLIPPED:
                return self._theme["warning_fill"]
            case _Role.ToolTipRole | _Role.AccessibleTextRole:
                text = describe_element(plane.index(index.row(), index.column()), value, marks)
                return tooltip(text) if role == _Role.ToolTipRole else text
        return None
