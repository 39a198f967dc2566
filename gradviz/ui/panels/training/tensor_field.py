"""A field for the names of tensors, and the searchable list that fills it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QHeaderView,
    QLineEdit,
    QSpinBox,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from gradviz.core.formatting import format_shape
from gradviz.core.model import ModelSummary
from gradviz.ui.panels.training.fields import Text
from gradviz.ui.state.signal import Signal
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import add_keys, button, column, flat_table, label, row

_ROLES = ("loss", "output", "input", "layer", "activation")
_MOST_ROWS = 400  # Of each group. The search finds the others.
_COMMA = re.compile(r",(?![^\[]*\])")  # Not the one in `name[..., 3]`.
_CHANNELS = Qt.ItemDataRole.UserRole
Entry = tuple[str, str, Sequence[int | None] | None]  # A name, its role and its shape.


class TensorField(Text):
    """`for_sources` is what to differentiate by: several names, and variables too."""

    def __init__(self, option: str, title: str, tip: str, for_sources: bool = False) -> None:
        super().__init__(option, title, f"{tip} Alt+Down lists the choices.")
        self.picked: Signal[None] = Signal()
        self.summary: ModelSummary | None = None
        self._for_sources = for_sources
        self._browse = self.edit.addAction(self.edit.windowIcon(), QLineEdit.ActionPosition.TrailingPosition)
        self._browse.setText("Choose from a list…")
        self._browse.triggered.connect(self.choose)
        add_keys(self.edit, {"Alt+Down": self.choose})

    @property
    def names(self) -> list[str]:
        parts = _COMMA.split(self.edit.text()) if self._for_sources else [self.edit.text()]
        return [name for part in parts if (name := part.strip())]

    def show(self, value: str | list[str] | None) -> None:
        self.edit.setText(", ".join(value) if isinstance(value, list) else value or "")
        self.edit.setCursorPosition(0)

    def read(self) -> str | list[str] | None:
        return self.names if self._for_sources else next(iter(self.names), None)

    def restyle(self, theme: Theme) -> None:
        self._browse.setIcon(theme.icon("search", "muted"))

    def choose(self) -> None:
        if self.summary:
            picker = TensorPicker(self.edit, self.title, self.summary, self._for_sources)
            picker.accepted.connect(lambda: self._take(picker.names))
            picker.open()

    def _take(self, names: list[str]) -> None:
        self.show(names)
        self.picked.emit(None)


class TensorPicker(QDialog):
    def __init__(self, parent: QWidget, title: str, summary: ModelSummary, for_sources: bool) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._groups = dict(_groups(summary, for_sources))
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the names")
        self.list = flat_table(title)
        self.list.setIndentation(12)
        self.list.setHeaderLabels(["Name", "Kind", "Shape"])
        self.list.setItemsExpandable(False)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.list.setColumnWidth(2, self.fontMetrics().horizontalAdvance("0") * 19)
        if for_sources:
            self.list.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.channel = QSpinBox(minimum=-1, value=-1)
        self.channel.setSpecialValueText("all")
        self.channel.setAccessibleName("Channel")
        self.channel.setToolTip("One channel of the last axis, counted from 0")
        self.channel.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 10)
        self.count, self.choose = label(role="muted"), button("Choose", self.accept, "primary")
        self.choose.setDefault(True)
        below = label("Channel", "muted"), self.channel, self.count, None, button("Cancel", self.reject)
        parts = self.search, self.list, row(*below, self.choose, spacing=8)
        self.setLayout(column(*parts, spacing=8, margins=(12, 12, 12, 12)))
        self.resize(620, 480)
        self.search.textChanged.connect(self._fill)
        self.list.itemSelectionChanged.connect(self._follow_selection)
        self.list.itemDoubleClicked.connect(lambda: self.choose.click())
        self._fill()

    @property
    def names(self) -> list[str]:
        one_channel = self.channel.isEnabled() and self.channel.value() >= 0
        ending = f"[{self.channel.value()}]" if one_channel else ""
        return [item.text(0) + ending for item in self.list.selectedItems()]

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down) and self.search.hasFocus():
            self.list.setFocus()
            QApplication.sendEvent(self.list, event)
        else:
            super().keyPressEvent(event)

    def _fill(self) -> None:
        words, total, shown = self.search.text().casefold().split(), 0, 0
        self.list.clearSelection()
        self.list.clear()
        for heading, entries in self._groups.items():
            found = [
                entry
                for entry in entries
                if all(word in f"{entry[0]} {entry[1]}".casefold() for word in words)
            ]
            found.sort(key=lambda entry: [entry[0].casefold()] != words)  # The very name comes first.
            total, shown = total + len(found), shown + min(len(found), _MOST_ROWS)
            if found:
                self._add_group(heading, found[:_MOST_ROWS])
        self.count.setText(
            f"{shown:,} of {total:,}: search for the rest" if shown < total else f"{total:,} found"
        )
        if (group := self.list.topLevelItem(0)) and (first := group.child(0)):
            self.list.setCurrentItem(first)
        self._follow_selection()

    def _add_group(self, heading: str, entries: list[Entry]) -> None:
        group = QTreeWidgetItem(self.list, [heading])
        group.setFlags(Qt.ItemFlag.ItemIsEnabled)
        group.setFirstColumnSpanned(True)
        font = self.font()
        font.setBold(True)
        group.setFont(0, font)
        for name, role, shape in entries:
            item = QTreeWidgetItem(group, [name, role, format_shape(shape)])
            item.setData(0, _CHANNELS, (shape[-1] or 0) if shape and role != "variable" else 0)
        group.setExpanded(True)

    def _follow_selection(self) -> None:
        chosen = self.list.selectedItems()
        channels = chosen[0].data(0, _CHANNELS) if len(chosen) == 1 else 0
        self.channel.setEnabled(channels > 1)
        self.channel.setMaximum(min(channels, 2**31) - 1)
        self.choose.setEnabled(bool(chosen))


def _groups(summary: ModelSummary, for_sources: bool) -> Iterator[tuple[str, list[Entry]]]:
    tensors = sorted(summary.tensors, key=lambda tensor: _ROLES.index(tensor.role))
    entries: list[Entry] = [(tensor.name, tensor.role, tensor.shape) for tensor in tensors]
    if not for_sources:
        yield "Losses and outputs", [entry for entry in entries if entry[1] in _ROLES[:2]]
        yield "Inside the model", [entry for entry in entries if entry[1] in _ROLES[3:]]
        return
    entries.sort(key=lambda entry: {"input": 0, "output": 2}.get(entry[1], 1))
    yield "Tensors: can only be differentiated", [entry for entry in entries if entry[1] != "loss"]
    trainable = (variable for variable in summary.variables if variable.trainable)
    yield (
        "Variables: can be optimized",
        [(variable.name, "variable", variable.shape) for variable in trainable],
    )
