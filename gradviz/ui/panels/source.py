"""The lines that the chosen finding points to. They come from the recording, not from the disk."""

from __future__ import annotations

from PySide6.QtGui import QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QTextEdit

from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, code_view, column, hint


class SourcePanel(Panel):
    watches = Change.CHOSEN_FINDING | Change.FINDINGS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.place, self.view, self._hint = ShortLabel(), code_view("Source"), hint()
        self.place.setContentsMargins(10, 6, 10, 0)
        self.place.setFixedHeight(self.fontMetrics().height() + 8)
        self.setLayout(column(self.place, self.view, self._hint))
        self._shown: object = None

    def redraw(self, change: Change) -> None:
        finding = self.workspace.finding
        lines = finding.source if finding else ()
        for widget in (self.place, self.view, self._hint):
            widget.setVisible(bool(lines) != (widget is self._hint))
        if finding is None:
            self._hint.setText("Choose a finding to see its line of code.")
        elif finding.file:
            self._hint.setText(f"{finding.file}, line {finding.line}. The recording does not hold its text.")
        else:
            self._hint.setText("This finding points to no line of code.")
        if (
            not finding
            or not lines
            or ((finding.file, finding.line, lines) == self._shown and change == Change.FINDINGS)
        ):
            return
        self._shown = finding.file, finding.line, lines
        self.place.setText(f"{finding.file}, line {finding.line}")
        self.view.clear()
        cursor, marked = QTextCursor(self.view.document()), []
        margin = QTextCharFormat()
        margin.setForeground(self.theme["muted"])
        for place, (number, text) in enumerate(lines):
            if place:
                cursor.insertBlock()
            cursor.insertText(f"{'›' if number == finding.line else ' '}{number:>4}  ", margin)
            cursor.insertText(text.rstrip().expandtabs(4), QTextCharFormat())
            if number == finding.line:
                marked.append(cursor.block())
        self.view.setExtraSelections([self._highlight(QTextCursor(block)) for block in marked])
        if marked:
            self.view.setTextCursor(QTextCursor(marked[0]))
            self.view.centerCursor()

    def _highlight(self, cursor: QTextCursor) -> QTextEdit.ExtraSelection:
        selection = QTextEdit.ExtraSelection()
        selection.cursor = cursor
        selection.format.setBackground(self.theme.faded("error", 0.16))
        selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return selection
