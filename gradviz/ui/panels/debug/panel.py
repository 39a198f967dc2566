"""The pages for breakpoints, changes and rewinding."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QStackedWidget

from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.debug.breakpoints import BreakpointsPage
from gradviz.ui.panels.debug.changes import ChangesPage
from gradviz.ui.panels.debug.rewind import RewindPage
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import column, label, tab_strip


class DebugPanel(Panel):
    watches = Change.DEBUG

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.breakpoints, self.changes = BreakpointsPage(context), ChangesPage(context)
        self.rewind = RewindPage(context, self.changes.has_unapplied)
        self.pages = self.breakpoints, self.changes, self.rewind
        self.refusal = label(role="error", wrap=True)
        self.refusal.setMargin(6)
        strip, self.tabs = tab_strip("Debugging", ["Breakpoints", "Change", "Rewind"], None)
        stack = QStackedWidget()
        for page in self.pages:
            scroller = QScrollArea(widgetResizable=True)
            scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            scroller.setWidget(page)
            stack.addWidget(scroller)
        self.tabs.currentChanged.connect(stack.setCurrentIndex)
        self.setLayout(column(strip, self.refusal, stack))
        self.setMinimumWidth(260)

    def show_page(self, page: Panel) -> None:
        self.tabs.setCurrentIndex(self.pages.index(page))
        page.catch_up()
        page.setFocus()

    def redraw(self, change: Change) -> None:
        self.refusal.setText(self.runner.debugger.refusal)
        self.refusal.setVisible(bool(self.runner.debugger.refusal))
