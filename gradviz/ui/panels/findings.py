"""The findings, root cause first, and after them the engine's notes."""

from __future__ import annotations

import html
from dataclasses import dataclass
from pathlib import PureWindowsPath

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QSize, QStringListModel, Qt
from PySide6.QtGui import QFont, QGuiApplication, QPainter, QTextDocument
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names
from gradviz.diagnosis.outcome import gaps
from gradviz.diagnosis.overview import advice_and_test, finding_title
from gradviz.diagnosis.summary import checks_made, learning_lines, unexamined
from gradviz.ui.editor import open_finding
from gradviz.ui.panel import Context, Panel
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import add_keys, column, hint, label

_TEXT_LEFT, _PADDING = 32, 8
_LEAST_HEIGHT = 34
_MOST_NOTES_HEIGHT = 130  # Notes alone may be scrolled through.


@dataclass(frozen=True)
class Card:
    severity: str
    title: str
    place: str
    message: str
    fix: str
    tested: str = ""

    @classmethod
    def of(cls, finding: Finding, first_step: int) -> Card:
        """A branch's messages count steps from its `first_step`."""
        # Windows' rules split a path from any system.
        line = f"{PureWindowsPath(finding.file).name}:{finding.line}" if finding.file and finding.line else ""
        step = "" if finding.first_step is None else f"step {finding.first_step:,}"
        if finding.first_step is not None and first_step:
            step += f" (the branch's step {finding.first_step - first_step:,})"
        advice, tested = map(in_window_words, advice_and_test(finding))
        return cls(
            finding.severity,
            finding_title(finding),
            "  ·  ".join(part for part in (finding.op, line, step) if part),
            in_window_words(finding.message),
            advice and f"Fix: {advice}",
            tested and f"Tested: {tested}",
        )

    def __str__(self) -> str:
        heading = self.title and f"{self.severity}: {self.title}"
        return "\n".join(part for part in (heading, self.place, self.message, self.fix, self.tested) if part)


class FindingsPanel(Panel):
    watches = Change.FINDINGS | Change.CHOSEN_FINDING | Change.DATA | Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.cards: list[Card] = []
        self._outline: object = (0, [])
        self._findings: list[Finding] = []
        self.list, self.hint = QListView(), hint()
        self.hint.setMargin(4)
        self.learning = label(wrap=True)
        self.learning.setTextFormat(Qt.TextFormat.RichText)
        self.learning.setContentsMargins(9, 6, 8, 4)
        self.learning.hide()
        self._syncing = False
        self.content_height = _LEAST_HEIGHT
        self.resized_content: Signal[None] = Signal()
        # Not a QListWidget: clearing one crashes once Python has held its selected items.
        self._texts = QStringListModel(self)
        self.list.setModel(self._texts)
        self.list.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.list.setAccessibleName("Findings")
        self.list.setItemDelegate(_CardPainter(self))
        self.list.setResizeMode(QListView.ResizeMode.Adjust)
        self.list.setWordWrap(True)
        self.list.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.selectionModel().selectionChanged.connect(self._choose)
        self.list.clicked.connect(self._choose)
        self.list.activated.connect(self._choose)
        self.list.doubleClicked.connect(lambda: open_finding(self, self.context))
        add_keys(self.list, {"Ctrl+C": self._copy})
        self.setLayout(column(self.learning, self.list, self.hint))
        self.setMinimumSize(220, _LEAST_HEIGHT)
        self.runner.opened.connect(lambda _: self.list.scrollToTop())

    def choose_next(self) -> None:
        findings, chosen = self.workspace.findings, self.workspace.finding
        if findings:
            self.workspace.choose_finding(
                findings[(findings.index(chosen) + 1) % len(findings) if chosen else 0]
            )

    def redraw(self, change: Change) -> None:
        workspace = self.workspace
        recording, notes, self._findings = workspace.recording, workspace.notes, workspace.findings
        cards = [Card.of(finding, workspace.first_step) for finding in self._findings]
        checked = self._what_was_checked()
        if recording and not cards and (missed := gaps(recording)):
            detail = f"No problem was found, but {format_names(missed)}."
            cards.append(Card("warning", "Only part of the run was judged", "", detail, ""))
        elif (notes or checked) and not cards and recording and recording.steps:
            cards.append(Card("info" if self._is_cut_short() else "good", self._verdict(), "", "", ""))
        cards += [Card("info", "", "", in_window_words(note), "") for note in (*notes, *checked)]
        lines = learning_lines(recording) if recording else []
        self.learning.setText("<br>".join(map(_state_in_bold, lines)))
        self.learning.setVisible(bool(lines))
        self._syncing = True
        try:
            self._show_cards(cards, scroll=Change.CHOSEN_FINDING in change)
        finally:
            self._syncing = False
        self.hint.setText(self._verdict() if recording and recording.steps else "None yet: nothing has run.")
        self.list.setVisible(bool(cards))
        self.hint.setVisible(not cards)
        lead = self.learning.heightForWidth(self.width()) + _PADDING if lines else 0
        outline = lead, [(card.title, card.place, bool(card.tested)) for card in cards]
        if outline != self._outline:  # Not for new figures.
            self._outline = outline
            height = max(_LEAST_HEIGHT, sum(map(self.list.sizeHintForRow, range(len(cards)))) + 2)
            self.content_height = lead + (height if self._findings else min(height, _MOST_NOTES_HEIGHT))
            self.resized_content.emit(None)

    def _what_was_checked(self) -> list[str]:
        """Once a run has ended with nothing wrong. What was skipped is always said."""
        recording = self.workspace.recording
        if recording is None or not recording.steps:
            return []
        if (
            not recording.complete
            or gaps(recording)
            or any(finding.reaches("warning") for finding in self._findings)
        ):
            return unexamined(recording)
        return [
            f"{where}: {what}" if where == "Not examined" else f"Checked {where.lower()}: {what}."
            for where, what in checks_made(recording)
        ]

    def _show_cards(self, cards: list[Card], scroll: bool) -> None:
        if cards != self.cards:
            scrolled, self.cards = self.list.verticalScrollBar().value(), cards
            self._texts.setStringList([str(card) for card in cards])
            self.list.doItemsLayout()
            self.list.verticalScrollBar().setValue(scrolled)
        if finding := self.workspace.finding:
            index = self._texts.index(self._findings.index(finding))
            if not self.list.selectionModel().isSelected(index):
                self.list.setAutoScroll(scroll)
                self.list.setCurrentIndex(index)
                self.list.setAutoScroll(True)

    def _is_cut_short(self) -> bool:
        recording = self.workspace.recording
        is_unfinished = recording is not None and not (recording.complete or self.runner.busy)
        return is_unfinished or self.workspace.is_lost

    def _verdict(self) -> str:
        if self._is_cut_short():
            return "No problems found so far, but the recording is incomplete"
        return "No problems found so far" if self.runner.busy else "No problems found"

    def _choose(self) -> None:
        if self._syncing:
            return
        place = next((index.row() for index in self.list.selectedIndexes()), -1)
        finding = self._findings[place] if 0 <= place < len(self._findings) else None
        self.workspace.choose_finding(finding if finding in self.workspace.findings else None)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(
            "\n\n".join(index.data() for index in self.list.selectedIndexes())
        )


def _state_in_bold(line: str) -> str:
    state, stop, reason = map(html.escape, line.partition(". "))
    return f"<b>{state}{stop}</b>{reason}"


class _CardPainter(QStyledItemDelegate):
    def __init__(self, panel: FindingsPanel) -> None:
        super().__init__(panel)
        self._panel = panel

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(0, round(self._document(self._panel.cards[index.row()]).size().height()) + 2 * _PADDING)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        theme, card, area = self._panel.theme, self._panel.cards[index.row()], option.rect
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, theme["selected"])
        painter.setPen(theme["grid"])
        painter.drawLine(area.bottomLeft(), area.bottomRight())
        theme.icon(card.severity, theme.severity(card.severity)).paint(
            painter, QRect(area.left() + 9, area.top() + _PADDING, 16, 16)
        )
        painter.translate(area.left() + _TEXT_LEFT, area.top() + _PADDING)
        self._document(card).drawContents(painter)
        painter.restore()

    def _document(self, card: Card) -> QTextDocument:
        document = QTextDocument()
        document.setDefaultFont(self._panel.font())
        document.setDocumentMargin(0)
        document.setTextWidth(self._panel.width() - _TEXT_LEFT - 14)
        cursor = document.rootFrame().firstCursorPosition()
        spacing, style = cursor.blockFormat(), cursor.charFormat()
        spacing.setBottomMargin(4)
        cursor.setBlockFormat(spacing)
        parts = (
            (card.title, "text", QFont.Weight.DemiBold),
            (card.place, "muted", QFont.Weight.Normal),
            (card.message, "text" if card.title else "muted", QFont.Weight.Normal),
            (card.fix, "good", QFont.Weight.Normal),
            (card.tested, "good", QFont.Weight.DemiBold),
        )
        for text, colour, weight in parts:
            if text:
                style.setForeground(self._panel.theme[colour])
                style.setFontWeight(weight)
                cursor.insertText(text if cursor.atStart() else f"\n{text}", style)
        return document
