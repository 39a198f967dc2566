"""What the script or the engine prints."""

from __future__ import annotations

import re

from PySide6.QtGui import QTextCursor

from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import code_view, column

_MOST_LINES = 5000
_MOST_WAITING = 200_000
_LONGEST_LINE = 4000
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x08")


def as_on_a_terminal(text: str) -> str:
    """Drop colour codes, and let a carriage return replace its line, as progress bars expect."""
    lines = _TERMINAL_CODE.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2][:_LONGEST_LINE] for line in lines)


class OutputPanel(Panel):
    watches = Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.view = code_view("Output")
        self.view.setMaximumBlockCount(_MOST_LINES)
        self.view.setPlaceholderText("What the script or TensorFlow prints appears here.")
        self.setLayout(column(self.view))
        self._waiting = ""  # From the start of the view's last line, which may yet be replaced.
        self.runner.printed.connect(self._add)

    def redraw(self, change: Change) -> None:
        bar = self.view.verticalScrollBar()
        at_end = bar.value() == bar.maximum()
        cursor = QTextCursor(self.view.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(as_on_a_terminal(self._waiting))
        self._waiting = self._waiting.rpartition("\n")[2][-_LONGEST_LINE:]
        if at_end:
            bar.setValue(bar.maximum())

    def _add(self, text: str | None) -> None:
        if text is None:
            self._waiting = ""
            self.view.clear()
        else:
            self._waiting = (self._waiting + text)[-_MOST_WAITING:]
            self.invalidate(Change.RUN)
