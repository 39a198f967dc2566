"""How the code of two runs differs."""

from __future__ import annotations

from PySide6.QtGui import QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QWidget

from gradviz.history.code import diff_kinds
from gradviz.ui.theme import Theme
from gradviz.ui.widgets import code_view, column

_COLOURS = {"added": "good", "removed": "error", "place": "muted", "same": "text"}


class DiffView(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.diff: list[str] = []
        self.view, self._theme = code_view("What changed in the code"), theme
        self.setLayout(column(self.view))

    def show_diff(self, diff: list[str]) -> None:
        self.diff = diff
        self.view.clear()
        cursor, kinds = QTextCursor(self.view.document()), diff_kinds(diff)
        for line, kind in zip(diff, kinds, strict=True):
            style = QTextCharFormat()
            style.setForeground(self._theme[_COLOURS[kind]])
            cursor.insertText(("" if cursor.atStart() else "\n") + line.expandtabs(4), style)
        self.view.moveCursor(QTextCursor.MoveOperation.Start)
        if "added" in kinds or "removed" in kinds:  # The panel is low: begin just above the first change.
            first = next(at for at, kind in enumerate(kinds) if kind in ("added", "removed"))
            self.view.verticalScrollBar().setValue(max(0, first - 1))
