"""Editors for how a table or an image is read. The data's preview shows them."""

from __future__ import annotations

import contextlib
from collections import Counter

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QTreeWidgetItem

from gradviz.core.errors import InputError
from gradviz.core.pixels import USUAL_RANGES, PixelRange, format_pixel_range, parse_pixel_range
from gradviz.core.table import Column, Table
from gradviz.ui.panels.training.fields import Choice, Field, Switch, Text
from gradviz.ui.state.signal import Signal
from gradviz.ui.widgets import flat_table

_LISTED_COLUMNS = 2000
_NAMES = Qt.ItemDataRole.UserRole


class PixelChoice(Choice):
    def __init__(self, default: str) -> None:
        choices = {None: default} | {text: text for text in map(format_pixel_range, USUAL_RANGES)}
        tip = "What the model expects of black and white. You can type any range."
        super().__init__("pixel_range", "Pixel values", tip, choices, open_ended=True)
        self.typed: Signal[None] = Signal()  # Qt counts only a listed range as activated.
        if edit := self.box.lineEdit():
            edit.returnPressed.connect(lambda: self.typed.emit(None))

    def show(self, value: PixelRange | None) -> None:
        super().show(value and format_pixel_range(value))

    def read(self) -> PixelRange | None:
        text = super().read()
        return parse_pixel_range(text) if text else None


class ColumnTicks(Field):
    """A table's columns, of which the unticked ones are dropped."""

    def __init__(self) -> None:
        self.tree = flat_table("Columns")
        self.tree.setHeaderLabels(["Columns to use"])
        self.tree.header().setStretchLastSection(True)
        super().__init__("drop", "Columns", "Untick a column, such as an id, to leave it out.", self.tree)
        self.changed: Signal[None] = Signal()
        self._dropped: list[str] = []
        self.tree.itemChanged.connect(self._take_tick)

    def show(self, value: list[str]) -> None:
        self._dropped = list(value)
        self.tree.clear()

    def read(self) -> list[str]:
        return list(self._dropped)

    def offer(self, table: Table) -> None:
        """A dropped name that this table lacks is listed too, so that it can be taken back."""
        found = {names: _find(table, names) for names in self._dropped}
        dropped = dict.fromkeys(column for columns in found.values() for column in columns)
        unknown = [names for names, columns in found.items() if not columns]
        listed = dict.fromkeys([*table.columns[:_LISTED_COLUMNS], *dropped])
        counts = Counter(column.name for column in table.columns)
        # A name that several columns share says too little.
        names = {
            column: column.name if column.name and counts[column.name] == 1 else str(column.number)
            for column in listed
        }
        self._dropped = [*(names[column] for column in dropped), *unknown]
        entries = [(name, name) for name in unknown] + [(column.title, names[column]) for column in listed]
        with QSignalBlocker(self.tree):
            scrolled, current = self.tree.verticalScrollBar().value(), self.tree.currentIndex().row()
            self.tree.clear()
            for title, name in entries:
                item = QTreeWidgetItem(self.tree, [title])
                item.setData(0, _NAMES, name)
                is_used = name not in self._dropped
                item.setCheckState(0, Qt.CheckState.Checked if is_used else Qt.CheckState.Unchecked)
            self.tree.setCurrentIndex(self.tree.model().index(current, 0))
            self.tree.doItemsLayout()
            self.tree.verticalScrollBar().setValue(scrolled)

    def _take_tick(self, item: QTreeWidgetItem) -> None:
        name = item.data(0, _NAMES)
        self._dropped = [other for other in self._dropped if other != name]
        if item.checkState(0) == Qt.CheckState.Unchecked:
            self._dropped.append(name)
        self.changed.emit(None)


def _find(table: Table, names: str) -> list[Column]:
    with contextlib.suppress(InputError):
        return table.find(names)
    return []


class ReadingFields:
    def __init__(self) -> None:
        self.columns = ColumnTicks()
        headers = {"auto": "find out", "yes": "yes", "no": "no"}
        self.header = Choice("header", "Header", "Whether the first row holds names.", headers)
        self.encoding = Text("encoding", "Encoding", "Such as utf-8, cp1252 or shift_jis.", "a guess")
        self.sheet = Text("sheet", "Sheet", "The name of a workbook's sheet.", "the first")
        self.skip_missing = Switch(
            "skip_missing", "Skip rows with a missing value", "A note says how many were skipped."
        )
        self.pixels = PixelChoice("0 to 255 (default)")
        fields = (self.columns, self.header, self.encoding, self.sheet, self.skip_missing, self.pixels)
        self.by_option: dict[str, Field] = {field.option: field for field in fields}
