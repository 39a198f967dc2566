"""Shares the window among the panels: room goes to what has content, or all to a maximised one."""

from __future__ import annotations

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtWidgets import QApplication, QDockWidget, QFrame, QMainWindow, QSplitter, QToolButton, QWidget

from gradviz.ui.panel import Context
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import label, row, tool_button

_LAYOUT_VERSION = 1
_Area = Qt.DockWidgetArea
_UPPER_SHARE = 0.44


class PanelArrangement:
    def __init__(self, window: QMainWindow, context: Context) -> None:
        self.splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.docks: dict[QDockWidget, _Area] = {}
        self.maximised: QWidget | None = None
        self.buttons: dict[str, QToolButton] = {}  # By their panels' titles.
        self._window, self._context = window, context
        self._unwanted: set[QWidget] = set()  # Hidden for having nothing to show, and not by the user.
        self._before = QByteArray()
        window.setCentralWidget(self.splitter)
        context.workspace.changed.connect(self._restyle)

    def maximise_button(self, title: str) -> QToolButton:
        """For the corner of a dock, or of one of the splitter's two parts."""
        made = tool_button(f"Maximise or restore {title} (Ctrl+M)", lambda: self.toggle(made))
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The keyboard has Ctrl+M.
        self.buttons[title] = made
        self._restyle(Change.THEME)
        return made

    def add_dock(self, title: str, panel: QWidget, area: _Area) -> QDockWidget:
        dock, bar = QDockWidget(title, self._window), QFrame()
        dock.setObjectName(title.lower())
        bar.setProperty("role", "strip")
        bar.setLayout(row(label(title, "strong"), None, self.maximise_button(title), margins=(8, 3, 4, 2)))
        dock.setTitleBarWidget(bar)
        dock.setWidget(panel)
        self.docks[dock] = area
        return dock

    def set_wanted(self, part: QWidget, is_wanted: bool) -> None:
        """Hide a dock or a part of the splitter while it has nothing to show."""
        if is_wanted == (part not in self._unwanted):
            return
        if part is self.maximised or isinstance(part, QDockWidget):
            self.restore()
        self._unwanted ^= {part}
        if isinstance(part, QDockWidget):
            part.toggleViewAction().setEnabled(is_wanted)
        if self.maximised is None:
            part.setVisible(is_wanted)

    def toggle(self, inside: QWidget | None = None) -> None:
        """Maximise the panel that holds a widget, or else the focus. If one is maximised, restore all."""
        inside = inside or QApplication.focusWidget()
        if self.maximised:
            self.restore()
            return
        parts = [part for part in self._parts if part.isVisible()]
        held = (part for part in parts if inside and part.isAncestorOf(inside))
        chosen = next(held, None) or next(part for part in parts if part.underMouse() or part is parts[-1])
        if isinstance(chosen, QDockWidget) and chosen.isFloating():
            return
        self._before = self._window.saveState(_LAYOUT_VERSION)
        self.maximised = chosen
        for part in self._parts:
            part.setVisible(part is chosen)
        self.splitter.setVisible(chosen not in self.docks)
        self._restyle(Change.THEME)

    def restore(self) -> None:
        if self.maximised is None:
            return
        self.maximised = None
        self.splitter.show()
        for part in self._halves:
            part.setVisible(part not in self._unwanted)
        self._window.restoreState(self._before, _LAYOUT_VERSION)
        self._restyle(Change.THEME)

    def reveal(self, widget: QWidget) -> None:
        """Give way to a widget that the maximised panel hides."""
        if self.maximised and self.maximised is not widget and not self.maximised.isAncestorOf(widget):
            self.restore()

    def reset(self) -> None:
        """The first dock stands left. On the right, all after the second share one place."""
        self.restore()
        variables, findings, training, *behind = self.docks
        for dock, area in self.docks.items():
            dock.setFloating(False)
            self._window.addDockWidget(area, dock)
            dock.show()
        for dock in behind:
            self._window.tabifyDockWidget(training, dock)
        training.raise_()
        width = self._window.window().width()
        sides = [min(round(width * 0.25), 460), min(round(width * 0.215), 420)]
        self._window.resizeDocks([variables, findings], sides, Qt.Orientation.Horizontal)
        self.splitter.setSizes([round(10_000 * _UPPER_SHARE), round(10_000 * (1 - _UPPER_SHARE))])
        self._hide_unwanted()

    def load(self) -> None:
        settings = self._context.settings
        self.reset()
        self._window.restoreState(settings.layout("docks"), _LAYOUT_VERSION)
        self.splitter.restoreState(settings.layout("splitter"))
        self._hide_unwanted()

    def save(self) -> None:
        self.restore()
        settings, docks = self._context.settings, [dock for dock in self.docks if dock in self._unwanted]
        for dock in docks:  # Or the next window would take them for closed by the user.
            dock.show()
        settings.set("layout/docks", self._window.saveState(_LAYOUT_VERSION))
        self._hide_unwanted()
        if all(self.splitter.sizes()):
            settings.set("layout/splitter", self.splitter.saveState())

    @property
    def _halves(self) -> list[QWidget]:
        return [part for at in range(self.splitter.count()) if (part := self.splitter.widget(at))]

    @property
    def _parts(self) -> list[QWidget]:
        return [*self.docks, *self._halves]

    def _hide_unwanted(self) -> None:
        for part in self._unwanted:
            part.hide()

    def _restyle(self, change: Change) -> None:
        if Change.THEME in change:
            for made in self.buttons.values():
                made.setIcon(self._context.theme.icon("restore" if self.maximised else "maximise", "muted"))
