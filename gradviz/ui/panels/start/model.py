"""The runs as a Qt model. It searches and sorts itself, and words only the rows in view."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, Qt

from gradviz.core.formatting import format_size
from gradviz.history.listing import ListedRun
from gradviz.ui.state.signal import Signal
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import tooltip

Index = QModelIndex | QPersistentModelIndex
NAME, SOURCE, WHEN, CHANGE, STEPS, LOSS, VERDICT, SIZE = range(8)
_HEADINGS = ("Name", "Script or model", "When", "Changed", "Steps", "Last loss", "Verdict", "Size")
_NUMBERS = (STEPS, LOSS, SIZE)
_SIGNS = {"error": "error", "warning": "warning", "unclear": "info", "clear": "good"}
_Role = Qt.ItemDataRole
_TOP = QModelIndex()
_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemNeverHasChildren
_NAME_FLAGS = _FLAGS | Qt.ItemFlag.ItemIsUserCheckable | Qt.ItemFlag.ItemIsEditable
_SORT_KEYS: dict[int, Callable[[ListedRun], str | float]] = {
    NAME: lambda run: run.name.casefold(),
    SOURCE: lambda run: run.digest.title.casefold(),
    WHEN: lambda run: run.when,
    CHANGE: lambda run: run.change,
    STEPS: lambda run: run.digest.steps,
    LOSS: lambda run: math.inf if run.digest.loss in ("", "NaN") else float(run.digest.loss),
    VERDICT: lambda run: list(_SIGNS).index(run.digest.level),
    SIZE: lambda run: run.size,
}


class RunsModel(QAbstractTableModel):
    def __init__(self, parent: QObject, theme: Theme) -> None:
        super().__init__(parent)
        self.renamed: Signal[tuple[ListedRun, str]] = Signal()
        self.ticks_changed: Signal[None] = Signal()
        self.all_runs: list[ListedRun] = []
        self.runs: list[ListedRun] = []  # Those that the search finds, in order.
        self._ticked: set[Path] = set()
        self._theme = theme
        self._words: list[str] = []
        self._order = WHEN, True

    @property
    def ticked(self) -> list[ListedRun]:
        """The oldest first."""
        return sorted((run for run in self.all_runs if run.path in self._ticked), key=lambda run: run.when)

    def show_runs(self, runs: list[ListedRun]) -> None:
        self.all_runs = runs
        self._arrange()

    def search(self, text: str) -> None:
        self._words = text.casefold().split()
        self._arrange()

    def untick_all(self) -> None:
        self._ticked.clear()
        self._arrange()
        self.ticks_changed.emit(None)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = column, order == Qt.SortOrder.DescendingOrder
        self._arrange()

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.runs)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(_HEADINGS)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return _NAME_FLAGS if index.column() == NAME else _FLAGS

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> object:
        if role == _Role.TextAlignmentRole:
            return _alignment(section)
        return _HEADINGS[section] if role == _Role.DisplayRole else None

    def data(self, index: Index, role: int = _Role.DisplayRole) -> object:
        run, column = self.runs[index.row()], index.column()
        if role in (_Role.DisplayRole, _Role.EditRole):
            return " ".join(_text(run, column).splitlines())
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        if role == _Role.CheckStateRole and column == NAME:
            return Qt.CheckState.Checked if run.path in self._ticked else Qt.CheckState.Unchecked
        if role == _Role.DecorationRole and column == VERDICT:
            sign = _SIGNS[run.digest.level]
            return self._theme.icon(sign, self._theme.severity(sign))
        if role == _Role.ToolTipRole:
            longer = {NAME: str(run.path), SOURCE: run.digest.source, VERDICT: run.digest.detail}
            return tooltip(longer.get(column) or _text(run, column))
        return None

    def setData(self, index: Index, value: object, role: int = _Role.EditRole) -> bool:
        run = self.runs[index.row()]
        if role == _Role.CheckStateRole:
            self._ticked ^= {run.path}
            self.dataChanged.emit(index, index)
            self.ticks_changed.emit(None)
        elif str(value).strip() != run.name:
            self.renamed.emit((run, str(value).strip()))
        return True

    def _arrange(self) -> None:
        self.beginResetModel()
        column, descending = self._order
        found = filter(self._is_found, self.all_runs) if self._words else self.all_runs
        self.runs = sorted(found, key=_SORT_KEYS[column], reverse=descending)
        self.endResetModel()

    def _is_found(self, run: ListedRun) -> bool:
        digest = run.digest
        text = " ".join([run.name, digest.source, digest.title, run.change, digest.verdict]).casefold()
        return all(word in text for word in self._words)


def _alignment(column: int) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column in _NUMBERS else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


def _text(run: ListedRun, column: int) -> str:
    if column == WHEN:
        moment = datetime.fromtimestamp(run.when)
        day = {0: "Today", 1: "Yesterday"}.get((date.today() - moment.date()).days, f"{moment:%Y-%m-%d}")
        return f"{day} {moment:%H:%M}"
    if column == SIZE:
        return format_size(run.size)
    digest = run.digest
    texts = {
        NAME: run.name,
        SOURCE: digest.title,
        CHANGE: run.change,
        LOSS: "  ·  ".join(filter(None, [digest.loss, digest.metric])),
        VERDICT: digest.verdict,
    }
    return texts.get(column, f"{digest.steps:,}")
