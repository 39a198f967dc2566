"""The panels, arranged."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QSplitter, QStackedWidget, QWidget

from gradviz.ui.commands import Commands, add_action
from gradviz.ui.panel import Context
from gradviz.ui.panels.findings import FindingsPanel
from gradviz.ui.panels.graph.panel import GraphPanel
from gradviz.ui.panels.output import OutputPanel
from gradviz.ui.panels.plots.panel import PlotsPanel
from gradviz.ui.panels.run_bar import RunBar, StatusLine
from gradviz.ui.panels.source import SourcePanel
from gradviz.ui.panels.training.panel import TrainingPanel
from gradviz.ui.panels.variables.panel import VariablesPanel
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import column, label, tab_strip

_LAYOUT_VERSION = 1
_Area = Qt.DockWidgetArea
Feature = Callable[["Workbench", Context, Commands], None]  # Adds its panels and actions.


class Workbench(QMainWindow):
    def __init__(self, context: Context, commands: Commands, features: Sequence[Feature]) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setContentsMargins(5, 0, 5, 0)
        self._context = context
        self._arranged = False
        self.variables, self.graph = VariablesPanel(context), GraphPanel(context)
        self.source, self.output = SourcePanel(context), OutputPanel(context)
        self.plots, self.findings = PlotsPanel(context), FindingsPanel(context)
        self.training, self.status = TrainingPanel(context), StatusLine(context)
        self.run_bar = RunBar(context, commands)
        self.addToolBar(self.run_bar)
        self.statusBar().addWidget(self.status, 1)
        self.statusBar().setSizeGripEnabled(False)

        self._views: dict[str, QWidget] = {"Graph": self.graph, "Source": self.source, "Output": self.output}
        strip, self.tabs = tab_strip("Graph, source or output", [*self._views], None, self.graph.tools)
        self._stack = QStackedWidget()
        for view in self._views.values():
            self._stack.addWidget(view)
        self.tabs.currentChanged.connect(self._show_view)
        upper = QWidget()
        upper.setLayout(column(strip, self._stack))
        self._splitter = QSplitter(Qt.Orientation.Vertical)
        self._splitter.addWidget(upper)
        self._splitter.addWidget(self.plots)
        self.setCentralWidget(self._splitter)
        self._docks = [
            (self._dock("Variables", self.variables), _Area.LeftDockWidgetArea),
            (self._dock("Findings", self.findings), _Area.RightDockWidgetArea),
            (self._dock("Training", self.training), _Area.RightDockWidgetArea),
        ]
        self._behind_training: list[QDockWidget] = []
        for attach in features:
            attach(self, context, commands)
        self._place_docks()
        self._extend_menu(commands)
        context.workspace.changed.connect(self._follow_finding)
        context.runner.script_failed.connect(self._show_traceback)
        context.runner.model_saved.connect(self.status.announce)
        context.runner.opened.connect(lambda _: self.show_view(self.graph))

    def add_view(self, title: str, view: QWidget) -> None:
        """Add a tab beside Graph, Source and Output."""
        self._stack.addWidget(view)
        self.tabs.addTab(title)

    def add_side_panel(self, title: str, panel: QWidget) -> QDockWidget:
        """Add a panel that shares its place with Training."""
        dock = self._dock(title, panel)
        self._behind_training.append(dock)
        self._docks.append((dock, _Area.RightDockWidgetArea))
        return dock

    def show_view(self, view: QWidget) -> None:
        self.tabs.setCurrentIndex(self._stack.indexOf(view))

    def save_layout(self) -> None:
        if self._arranged:
            settings = self._context.settings
            settings.set("layout/docks", self.saveState(_LAYOUT_VERSION))
            settings.set("layout/splitter", self._splitter.saveState())
            settings.set("layout/plot", self.plots.tabs.tabText(self.plots.tabs.currentIndex()))

    def reset_layout(self) -> None:
        self._place_docks()
        variables, findings, training, *_ = (dock for dock, _ in self._docks)
        width, height = self.window().width(), self.window().height()
        sides = [min(round(width * 0.265), 500), min(round(width * 0.22), 440)]
        self.resizeDocks([variables, findings], sides, Qt.Orientation.Horizontal)
        form = min(round(height * 0.42), 620)
        self.resizeDocks([findings, training], [height - 100 - form, form], Qt.Orientation.Vertical)
        self._splitter.setSizes([round(height * 0.32), round(height * 0.68)])
        self.plots.show_plot("All" if width >= 2000 and height >= 1100 else "Norms")

    def showEvent(self, event: QShowEvent) -> None:
        if not self._arranged:
            self._arranged = True
            settings = self._context.settings
            self.reset_layout()
            self.restoreState(settings.layout("docks"), _LAYOUT_VERSION)
            self._splitter.restoreState(settings.layout("splitter"))
            self.plots.show_plot(settings.text("layout/plot"))

    def _dock(self, title: str, panel: QWidget) -> QDockWidget:
        dock = QDockWidget(title, self)
        dock.setObjectName(title.lower())
        dock.setTitleBarWidget(label(title, "dock"))
        dock.setWidget(panel)
        return dock

    def _place_docks(self) -> None:
        for dock, area in self._docks:
            dock.setFloating(False)
            self.addDockWidget(area, dock)
            dock.show()
        training = self._docks[2][0]
        for dock in self._behind_training:
            self.tabifyDockWidget(training, dock)
        training.raise_()

    def _extend_menu(self, commands: Commands) -> None:
        menu = commands.view_menu
        menu.addSeparator()
        add_action(menu, "Filter &Variables", self._focus_filter, "Ctrl+F")
        add_action(menu, "Find in the &Graph", self._focus_search, "Ctrl+G")
        add_action(menu, "Next Fin&ding", self.findings.choose_next, "F8")
        for bar, modifier in ((self.tabs, "Ctrl"), (self.plots.tabs, "Alt")):
            for index in range(bar.count()):
                action = add_action(menu, bar.tabText(index), bar.setFocus, f"{modifier}+{index + 1}")
                action.triggered.connect(lambda _, tabs=bar, tab=index: tabs.setCurrentIndex(tab))
        menu.addSeparator()
        menu.addActions([dock.toggleViewAction() for dock, _ in self._docks])
        add_action(menu, "&Reset Layout", self.reset_layout)

    def _focus_filter(self) -> None:
        self._docks[0][0].show()
        self.variables.pattern.setFocus()
        self.variables.pattern.selectAll()

    def _focus_search(self) -> None:
        self.show_view(self.graph)
        self.graph.search.edit.setFocus()
        self.graph.search.edit.selectAll()

    def _show_view(self, index: int) -> None:
        self._stack.setCurrentIndex(index)
        self.graph.tools.setVisible(self._stack.currentWidget() is self.graph)

    def _show_traceback(self, status: int) -> None:
        self.show_view(self.output)

    def _follow_finding(self, change: Change) -> None:
        finding = self._context.workspace.finding
        if change == Change.CHOSEN_FINDING and finding:
            self.show_view(self.source if finding.source else self.graph)
