"""Editors for options. Each shows one option, and reads it back or says what is wrong with it."""

from __future__ import annotations

import math
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from gradviz.core.errors import InputError
from gradviz.core.model import Placeholder
from gradviz.ui.state.command_line import split_words
from gradviz.ui.state.signal import Signal
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import add_keys, label, tooltip


class Field:
    def __init__(self, option: str, title: str, tip: str, widget: QWidget) -> None:
        self.option, self.title, self.widget = option, title, widget
        widget.setAccessibleName(title)
        widget.setToolTip(tooltip(tip))

    def show(self, value: Any) -> None:
        raise NotImplementedError

    def read(self) -> Any:
        raise NotImplementedError

    def restyle(self, theme: Theme) -> None:
        """Only a field with an icon has anything to do."""


class Text(Field):
    def __init__(
        self, option: str, title: str, tip: str, placeholder: str = "", empty: object = None
    ) -> None:
        self.edit = QLineEdit(placeholderText=placeholder)
        self._empty = empty
        super().__init__(option, title, tip, self.edit)

    def show(self, value: Any) -> None:
        self.edit.setText("" if value is None else str(value))

    def read(self) -> Any:
        return self.edit.text() or self._empty


class Number(Text):
    def __init__(
        self,
        option: str,
        title: str,
        tip: str,
        parse: Callable[[str], float] = float,
        placeholder: str | None = None,
        may_be_zero: bool = False,
    ) -> None:
        """Without a placeholder to say what empty means, a value is required."""
        super().__init__(option, title, tip, placeholder or "")
        self._parse, self._optional, self._may_be_zero = parse, placeholder is not None, may_be_zero

    def read(self) -> float | None:
        text = self.edit.text().strip()
        if not text and self._optional:
            return None
        try:
            value = self._parse(text)
        except ValueError:
            value = math.nan
        if 0 < value < math.inf or (value == 0 and self._may_be_zero):
            return value
        kind = "a whole number" if self._parse is int else "a number"
        raise InputError(
            f"{self.title} must be {kind} {'from 0 up' if self._may_be_zero else 'above 0'}, not '{text}'."
        )


class Schedule(Text):
    """A word, or a number of steps."""

    def read(self) -> str | int:
        text = self.edit.text().strip().lower() or "auto"
        if text in ("auto", "off"):
            return text
        if text.isascii() and text.isdigit() and len(text) < 16 and int(text):
            return int(text)
        raise InputError(f"{self.title} must be auto, off or a number of steps, not '{text}'.")


class File(Text):
    def __init__(
        self, option: str, title: str, tip: str, placeholder: str, pick: str = "file", empty: object = None
    ) -> None:
        super().__init__(option, title, tip, placeholder, empty)
        self.browsed: Signal[None] = Signal()
        self._pick = pick
        self._browse = self.edit.addAction(self.edit.windowIcon(), QLineEdit.ActionPosition.TrailingPosition)
        self._browse.setText("Browse…")
        self._browse.triggered.connect(lambda: self.choose())
        add_keys(self.edit, {"Alt+Down": self.choose})

    def read(self) -> Any:
        # Not through Path, which would also rewrite the rest of `FILE.py:function` or a bare command.
        return os.path.expanduser(self.edit.text().strip()) or self._empty  # noqa: PTH111

    def restyle(self, theme: Theme) -> None:
        self._browse.setIcon(theme.icon("open", "muted"))

    def choose(self, folder: bool = False) -> None:
        start = self.edit.text()
        if folder or self._pick == "folder":
            name = QFileDialog.getExistingDirectory(self.edit, self.title, start)
        elif self._pick == "new":  # Whether to replace a file is an option of its own.
            options = QFileDialog.Option.DontConfirmOverwrite
            name, _ = QFileDialog.getSaveFileName(self.edit, self.title, start, options=options)
        else:  # A virtual environment's Python is a link, and is another Python once resolved.
            options = QFileDialog.Option.DontResolveSymlinks
            name, _ = QFileDialog.getOpenFileName(self.edit, self.title, start, options=options)
        if name:
            self.edit.setText(name)
            self.edit.editingFinished.emit()
            self.browsed.emit(None)


class Feeds(Field):
    """A graph's scalar placeholders, one in each row. An empty one keeps its default."""

    def __init__(self) -> None:
        rows = QWidget()
        self._rows = QFormLayout(rows)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self._rows.setVerticalSpacing(5)
        self.edits: dict[str, QLineEdit] = {}
        self._others: dict[str, float] = {}  # Given on the command line, for placeholders with defaults.
        super().__init__("feeds", "Placeholders", "The value that is fed at every step.", rows)

    def offer(self, placeholders: Sequence[Placeholder]) -> None:
        while self._rows.rowCount():
            self._rows.removeRow(0)
        self.edits = {}
        for placeholder in placeholders:
            if placeholder.value is not None:
                default = (
                    str(bool(placeholder.value)).lower()
                    if placeholder.dtype == "bool"
                    else f"{placeholder.value:g}"
                )
                edit = self.edits[placeholder.name] = QLineEdit(placeholderText=f"{default} (default)")
                edit.setAccessibleName(placeholder.name)
                edit.setToolTip(tooltip(f"The placeholder {placeholder.name} gets this at every step."))
                name = edit.fontMetrics().elidedText(placeholder.name, Qt.TextElideMode.ElideLeft, 120)
                self._rows.addRow(label(name, "muted"), edit)

    def show(self, value: Mapping[str, float]) -> None:
        self._others = {name: given for name, given in value.items() if name not in self.edits}
        for name, edit in self.edits.items():
            edit.setText(str(value.get(name, "")))

    def read(self) -> dict[str, float]:
        values = dict(self._others)
        for name, edit in self.edits.items():
            if text := edit.text().strip().lower():
                try:
                    values[name] = float({"true": "1", "false": "0"}.get(text, text))
                except ValueError:
                    raise InputError(f"{name} must be a number, true or false, not '{text}'.") from None
        return values


class Arguments(Text):
    def show(self, value: list[str]) -> None:
        self.edit.setText(subprocess.list2cmdline(value) if os.name == "nt" else shlex.join(value))

    def read(self) -> list[str]:
        return split_words(self.edit.text(), self.title)


class Switch(Field):
    def __init__(self, option: str, title: str, tip: str) -> None:
        self.box = QCheckBox(title)
        super().__init__(option, title, tip, self.box)

    def show(self, value: bool) -> None:
        self.box.setChecked(value)

    def read(self) -> bool:
        return self.box.isChecked()


class _SteadyComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling through the form must not change it.


class Choice(Field):
    def __init__(
        self, option: str, title: str, tip: str, choices: Mapping[Any, str], open_ended: bool = False
    ) -> None:
        self.box = _SteadyComboBox(editable=open_ended)
        self.box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        if open_ended:  # Qt would complete what is typed to a longer choice, with the rest out of sight.
            self.box.setCompleter(None)  # type: ignore[arg-type]
        super().__init__(option, title, tip, self.box)
        self.box.currentIndexChanged.connect(self._fit_text)
        self.box.activated.connect(self._fit_text)
        self.offer(choices)

    def offer(self, choices: Mapping[Any, str]) -> None:
        self.box.clear()
        if edit := self.box.lineEdit():
            edit.setPlaceholderText(choices.get(None, ""))
        for value, text in choices.items():
            self.box.addItem(text, value)
        view = self.box.view()
        view.setMinimumWidth(view.sizeHintForColumn(0) + 24)

    def show(self, value: Any) -> None:
        values = [self.box.itemData(index) for index in range(self.box.count())]
        if value not in values:
            self.box.addItem(str(value), value)
        self.box.setCurrentIndex([*values, value].index(value))
        self._fit_text()

    def _fit_text(self) -> None:
        """The default shows as a placeholder, which Qt shortens to fit and typing replaces."""
        if edit := self.box.lineEdit():
            edit.setToolTip(tooltip(self.box.itemText(self.box.currentIndex())))
            if self.box.currentData() is None:
                edit.clear()
            edit.setCursorPosition(0)

    def read(self) -> Any:
        text = self.box.currentText()
        index = self.box.findText(text)
        return self.box.itemData(index) if index >= 0 else text.strip() or None
