"""A table of plain texts that keeps its place when its rows change."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QHeaderView, QTreeView

from gradviz.ui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_TOP = QModelIndex()


class _Texts(QAbstractTableModel):
    def __init__(self, parent: QTreeView, headings: Sequence[str], words: int) -> None:
        super().__init__(parent)
        self.rows: Sequence[Sequence[str]] = []
        self._headings, self._words = headings, words

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(self._headings)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> object:
        if role in (_Role.DisplayRole, _Role.ToolTipRole):
            text = self.rows[index.row()][index.column()]
            return tooltip(text) if role == _Role.ToolTipRole else " ".join(text.splitlines())
        return self._alignment(index.column()) if role == _Role.TextAlignmentRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> object:
        if role == _Role.TextAlignmentRole:
            return self._alignment(section)
        return self._headings[section] if role == _Role.DisplayRole else None

    def _alignment(self, column: int) -> Qt.AlignmentFlag:
        side = Qt.AlignmentFlag.AlignLeft if column < self._words else Qt.AlignmentFlag.AlignRight
        return side | Qt.AlignmentFlag.AlignVCenter


class ComparisonTable(QTreeView):
    """The first `words` columns are not numbers. The columns in `wide` share the room that is left."""

    def __init__(
        self,
        name: str,
        headings: Sequence[str],
        words: int,
        wide: Sequence[int],
        chosen: Callable[[int], None],
    ) -> None:
        super().__init__()
        self._texts = _Texts(self, headings, words)
        self._chosen = chosen
        self._is_updating = False
        self.setModel(self._texts)
        self.setAccessibleName(name)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        header, mode = self.header(), QHeaderView.ResizeMode
        header.setStretchLastSection(False)
        header.setResizeContentsPrecision(0)  # Only the rows in view.
        for column in range(len(headings)):
            header.setSectionResizeMode(column, mode.Stretch if column in wide else mode.ResizeToContents)
        self.selectionModel().selectionChanged.connect(self._choose)

    @property
    def rows(self) -> Sequence[Sequence[str]]:
        return self._texts.rows

    def show_rows(self, rows: Sequence[Sequence[str]], current: int | None = None) -> None:
        texts, self._is_updating = self._texts, True
        if len(rows) != len(texts.rows):
            texts.beginResetModel()
            texts.rows = rows
            texts.endResetModel()
        elif rows != texts.rows:
            texts.rows = rows
            texts.dataChanged.emit(texts.index(0, 0), texts.index(len(rows) - 1, texts.columnCount() - 1))
        if current is not None:
            self.setAutoScroll(False)
            self.setCurrentIndex(texts.index(current, 0))
            self.setAutoScroll(True)
        self._is_updating = False

    def _choose(self) -> None:
        if not self._is_updating and (selected := self.selectedIndexes()):
            self._chosen(selected[0].row())
