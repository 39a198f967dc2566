"""Small widgets that panels share. Text in them is always plain: a name is never markup."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFontDatabase, QKeySequence, QPainter, QPaintEvent, QShortcut
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMessageBox,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QTabBar,
    QToolButton,
    QTreeWidget,
    QVBoxLayout,
    QWidget,
)

Item = QWidget | QLayout | None  # None is stretch.


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setWordWrap(wrap)
    made.setProperty("role", role)
    return made


class ShortLabel(QLabel):
    """Takes the room that is left, and shortens its text to fit. A new text moves nothing else."""

    def __init__(self, role: str = "muted", align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setAlignment(align | Qt.AlignmentFlag.AlignVCenter)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def sizeHint(self) -> QSize:
        return QSize(20, self.fontMetrics().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so make it markup that shows exactly this text."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def literal(text: str) -> str:
    """In a button or menu, a lone ampersand would mark a shortcut."""
    return text.replace("&", "&&")


def button(text: str, pressed: Callable[[], object], role: str = "") -> QPushButton:
    made = QPushButton(literal(text))
    made.setProperty("role", role)
    made.setAccessibleName(text)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: pressed())
    return made


def tool_button(name: str, pressed: Callable[[], object]) -> QToolButton:
    """A button for an icon."""
    made = QToolButton()
    made.setAccessibleName(name)
    made.setToolTip(name)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: pressed())
    return made


def combo(name: str, choices: Mapping[object, str] | None = None) -> QComboBox:
    made = QComboBox()
    made.setAccessibleName(name)
    made.setToolTip(name)
    for value, text in (choices or {}).items():
        made.addItem(text, value)
    return made


def tab_strip(name: str, titles: list[str], *beside: Item) -> tuple[QFrame, QTabBar]:
    tabs = QTabBar()
    tabs.setAccessibleName(name)
    tabs.setExpanding(False)
    tabs.setUsesScrollButtons(False)
    for title in titles:
        tabs.addTab(title)
    strip = QFrame()
    strip.setProperty("role", "strip")
    strip.setLayout(row(tabs, *beside, margins=(2, 0, 8, 0)))
    return strip, tabs


def show_tab(tabs: QTabBar, index: int, is_shown: bool) -> None:
    """Qt's own call leaves the bar as wide as it was."""
    if tabs.isTabVisible(index) != is_shown:
        if index == tabs.currentIndex():
            tabs.setCurrentIndex(0)
        tabs.setTabVisible(index, is_shown)
        tabs.setTabText(index, tabs.tabText(index))  # This lays it out anew.


def code_view(name: str) -> QPlainTextEdit:
    view = QPlainTextEdit()
    view.setAccessibleName(name)
    view.setReadOnly(True)
    view.setTextInteractionFlags(
        view.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard
    )
    view.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
    view.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    view.document().setDocumentMargin(8)
    return view


def flat_table(name: str) -> QTreeWidget:
    table = QTreeWidget()
    table.setAccessibleName(name)
    table.setRootIsDecorated(False)
    table.setUniformRowHeights(True)
    table.header().setStretchLastSection(False)
    return table


def hint(text: str = "") -> QLabel:
    """What an empty panel says."""
    made = label(text, "muted", wrap=True)
    made.setAlignment(Qt.AlignmentFlag.AlignCenter)
    made.setMargin(14)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    return made


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def add_keys(widget: QWidget, keys: Mapping[str, Callable[[], object]]) -> None:
    """Add shortcuts that work while the widget has the focus."""
    for key, pressed in keys.items():
        shortcut = QShortcut(QKeySequence(key), widget)
        shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        shortcut.activated.connect(pressed)


def row(*items: Item, spacing: int = 6, margins: tuple[int, int, int, int] = (0, 0, 0, 0)) -> QBoxLayout:
    return _filled(QHBoxLayout(), items, spacing, margins)


def column(*items: Item, spacing: int = 0, margins: tuple[int, int, int, int] = (0, 0, 0, 0)) -> QBoxLayout:
    return _filled(QVBoxLayout(), items, spacing, margins)


def _filled(
    layout: QBoxLayout, items: tuple[Item, ...], spacing: int, margins: tuple[int, int, int, int]
) -> QBoxLayout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*margins)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def clear(layout: QLayout) -> None:
    while layout.count() and (item := layout.takeAt(0)):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


def show_message(
    parent: QWidget,
    text: str,
    choices: Mapping[str, Callable[[], object]] | None = None,
    title: str = "gradviz",
) -> QMessageBox:
    """Open a dialog without waiting for it: the run and its plots go on behind."""
    box = QMessageBox(QMessageBox.Icon.Warning, title, text, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    for name, chosen in (choices or {}).items():
        box.addButton(literal(name), QMessageBox.ButtonRole.ActionRole).clicked.connect(
            lambda _, act=chosen: act()
        )
    box.setDefaultButton(
        box.addButton(QMessageBox.StandardButton.Cancel if choices else QMessageBox.StandardButton.Ok)
    )
    box.open()
    return box
