"""The lines that the chosen finding points to. They come from the recording, not from the disk."""

from __future__ import annotations

from PySide6.QtGui import QFont, QTextCharFormat, QTextCursor, QTextFormat
from PySide6.QtWidgets import QTextEdit

from gradviz.ui.editor import open_finding
from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, button, code_view, column, hint, row


class SourcePanel(Panel):
    watches = Change.CHOSEN_FINDING | Change.FINDINGS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.place, self.view, self._hint = ShortLabel(), code_view("Source"), hint()
        self.edit = button("Open in Editor", self.open_in_editor, "link")
        self.edit.setToolTip("Open this line in your editor (F4, or a double click on the finding)")
        self.setLayout(column(row(self.place, self.edit, margins=(10, 4, 8, 0)), self.view, self._hint))
        self._shown: object = None

    def open_in_editor(self) -> None:
        open_finding(self, self.context)

    def redraw(self, change: Change) -> None:
        finding = self.workspace.finding
        lines = finding.source if finding else ()
        for widget in (self.place, self.view, self._hint):
            widget.setVisible(bool(lines) != (widget is self._hint))
        self.edit.setVisible(bool(finding and finding.file))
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
        expression = QTextCharFormat()
        expression.setForeground(self.theme["error"])
        expression.setFontUnderline(True)
        expression.setFontWeight(QFont.Weight.Bold)
        margin = QTextCharFormat()
        margin.setForeground(self.theme["muted"])
        expression_end = 0
        for place, (number, text) in enumerate(lines):
            if place:
                cursor.insertBlock()
            cursor.insertText(f"{'›' if number == finding.line else ' '}{number:>4}  ", margin)
            parts = text.rstrip(), "", ""
            if number == finding.line and finding.expression:
                parts = parts[0].partition(finding.expression)
            for part, style in zip(parts, (QTextCharFormat(), expression, QTextCharFormat()), strict=True):
                cursor.insertText(part.expandtabs(4), style)
                if style is expression and part:
                    expression_end = cursor.position()
            if number == finding.line:
                marked.append(cursor.block())
        self.view.setExtraSelections([self._highlight(QTextCursor(block)) for block in marked])
        if marked:
            self.view.setTextCursor(QTextCursor(marked[0]))
            self.view.centerCursor()
        if expression_end:  # It may lie beyond the right edge.
            cursor.setPosition(expression_end)
            self.view.setTextCursor(cursor)

    def _highlight(self, cursor: QTextCursor) -> QTextEdit.ExtraSelection:
        selection = QTextEdit.ExtraSelection()
        selection.cursor = cursor
        selection.format.setBackground(self.theme.faded("error", 0.12))
        selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return selection
