"""The panels, and which of them fit what is open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QStackedWidget, QTabBar, QWidget

from gradviz.presentation.examined import TIME_CAUSE
from gradviz.ui.arrangement import PanelArrangement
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
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import column, show_tab, tab_strip

_Area = Qt.DockWidgetArea
_MOST_FINDINGS_SHARE = 0.58  # Of the window's height.
Feature = Callable[["Workbench", Context, Commands], None]  # Adds its panels and actions.
Condition = Callable[[], object]  # Whether a panel can work on what is open.


class Workbench(QMainWindow):
    def __init__(self, context: Context, commands: Commands, features: Sequence[Feature]) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setContentsMargins(5, 0, 5, 0)
        self._context = context
        self._arranged = False
        self.comparison_wanted: Signal[Path] = Signal()  # With the open run.
        self.window_wanted: Signal[Path] = Signal()  # For a captured step in a folder of its own.
        self.finding_views: dict[str | None, QWidget] = {}  # By cause, where one says more than Source.
        self._conditions: dict[QWidget, Condition] = {}
        self._wanting_room: set[QWidget] = set()
        self._tab_actions: list[tuple[QTabBar, int, QAction]] = []
        workspace, runner = context.workspace, context.runner
        self.arrangement = arrangement = PanelArrangement(self, context)
        self.variables, self.graph = VariablesPanel(context), GraphPanel(context)
        self.source, self.output = SourcePanel(context), OutputPanel(context)
        self.plots = PlotsPanel(context, arrangement.maximise_button("the plots"))
        self.findings = FindingsPanel(context)
        self.training, self.status = TrainingPanel(context), StatusLine(context)
        self.run_bar = RunBar(context, commands)
        self.addToolBar(self.run_bar)
        self.statusBar().addWidget(self.status, 1)
        self.statusBar().setSizeGripEnabled(False)

        corner = self.graph.tools, arrangement.maximise_button("the view")
        strip, self.tabs = tab_strip("Graph, source or output", [], None, *corner)
        self._stack, upper = QStackedWidget(), QWidget()
        upper.setLayout(column(strip, self._stack))
        arrangement.splitter.addWidget(upper)
        arrangement.splitter.addWidget(self.plots)
        self.add_view("Graph", self.graph, lambda: True)
        self.add_view(
            "Source",
            self.source,
            lambda: any(finding.file or finding.source for finding in workspace.findings),
        )
        self.add_view("Output", self.output, lambda: runner.options)
        self.tabs.currentChanged.connect(self._show_view)
        self._variables_dock = arrangement.add_dock("Variables", self.variables, _Area.LeftDockWidgetArea)
        self._findings_dock = arrangement.add_dock("Findings", self.findings, _Area.RightDockWidgetArea)
        self._training_dock = arrangement.add_dock("Training", self.training, _Area.RightDockWidgetArea)
        for attach in features:
            attach(self, context, commands)
        arrangement.reset()
        self._extend_menu(commands.view_menu)
        workspace.changed.connect(self._follow_workspace)
        self.findings.resized_content.connect(lambda _: self._fit_findings())
        runner.script_failed.connect(lambda _: self.show_view(self.output))
        runner.model_saved.connect(self.status.announce)
        runner.opened.connect(lambda _: self._start_over())
        self._offer_what_fits()

    def add_view(self, title: str, view: QWidget, condition: Condition, takes_room: bool = False) -> None:
        """Add a tab beside Graph, Source and Output. One that `takes_room` also gets that of the plots."""
        if takes_room:
            self._stack.currentChanged.connect(
                lambda _: self.give_room(view, self._stack.currentWidget() is view)
            )
        self._conditions[view] = condition
        self._stack.addWidget(view)
        self.tabs.addTab(title)

    def add_side_panel(self, title: str, panel: QWidget, condition: Condition) -> QDockWidget:
        """Add a panel that shares its place with Training."""
        dock = self.arrangement.add_dock(title, panel, _Area.RightDockWidgetArea)
        self._conditions[dock] = condition
        return dock

    def show_view(self, view: QWidget) -> None:
        self._offer_what_fits()
        if self._conditions[view]():
            self.arrangement.reveal(view)
            self.tabs.setCurrentIndex(self._stack.indexOf(view))

    def give_room(self, view: QWidget, is_wanted: bool) -> None:
        """A view with plots of its own takes the room of the run's."""
        (self._wanting_room.add if is_wanted else self._wanting_room.discard)(view)
        self._place_plots()

    def save_layout(self) -> None:
        if self._arranged:
            self.arrangement.save()
            self._context.settings.set("layout/plot", self.plots.tabs.tabText(self.plots.tabs.currentIndex()))

    def reset_layout(self) -> None:
        self.arrangement.reset()
        self._fit_findings()
        self.plots.show_plot("Norms")

    def showEvent(self, event: QShowEvent) -> None:
        if not self._arranged:
            self._arranged = True
            self.arrangement.load()
            self.plots.show_plot(self._context.settings.text("layout/plot"))
            QTimer.singleShot(0, self, self._fit_findings)

    def _start_over(self) -> None:
        self.arrangement.restore()
        self.show_view(self.graph)
        self._training_dock.raise_()

    def _fit_findings(self) -> None:
        """They get the height that their text needs, and Training gets the rest."""
        if self.arrangement.maximised is None:
            bar = self._findings_dock.titleBarWidget().sizeHint().height()
            wanted = min(bar + self.findings.content_height, round(self.height() * _MOST_FINDINGS_SHARE))
            rest = self.height() - self.run_bar.height() - self.statusBar().height() - wanted
            self.resizeDocks(
                [self._findings_dock, self._training_dock], [wanted, rest], Qt.Orientation.Vertical
            )

    def _place_plots(self) -> None:
        """Before a model's first run there is nothing to plot, and its graph is all there is to see."""
        workspace = self._context.workspace
        is_untrained = workspace.recording is None and not self._context.runner.busy
        self.arrangement.set_wanted(self.plots, not (self._wanting_room or is_untrained))

    def _offer_what_fits(self) -> None:
        for widget, condition in self._conditions.items():
            fits, index = bool(condition()), self._stack.indexOf(widget)
            if index < 0:
                self.arrangement.set_wanted(widget, fits)
            else:
                show_tab(self.tabs, index, fits)
        self._place_plots()

    def _extend_menu(self, menu: QMenu) -> None:
        menu.addSeparator()
        add_action(menu, "Filter &Variables", self._focus_filter, "Ctrl+F")
        add_action(menu, "Find in the &Graph", self._focus_search, "Ctrl+G")
        add_action(menu, "Next Fin&ding", self.findings.choose_next, "F8")
        add_action(menu, "Open the Finding in the &Editor", self.source.open_in_editor, "F4")
        for bar, modifier in ((self.tabs, "Ctrl"), (self.plots.tabs, "Alt")):
            for index in range(bar.count()):
                chosen = partial(self._choose_tab, bar, index)
                action = add_action(menu, bar.tabText(index), chosen, f"{modifier}+{index + 1}")
                self._tab_actions.append((bar, index, action))
        menu.addSeparator()
        menu.addActions([dock.toggleViewAction() for dock in self.arrangement.docks])
        add_action(menu, "&Maximise or Restore the Panel", self.arrangement.toggle, "Ctrl+M")
        add_action(menu, "&Reset Layout", self.reset_layout)
        menu.aboutToShow.connect(partial(self._grey_out_hidden_tabs, True))
        menu.aboutToHide.connect(partial(self._grey_out_hidden_tabs, False))

    def _grey_out_hidden_tabs(self, is_menu_open: bool) -> None:
        for bar, index, action in self._tab_actions:
            action.setEnabled(bar.isTabVisible(index) or not is_menu_open)

    def _choose_tab(self, bar: QTabBar, index: int) -> None:
        if bar.isTabVisible(index):
            self.arrangement.reveal(bar)
            bar.setCurrentIndex(index)
            bar.setFocus()

    def _focus_filter(self) -> None:
        self.arrangement.reveal(self.variables)
        self._variables_dock.show()
        self.variables.pattern.setFocus()
        self.variables.pattern.selectAll()

    def _focus_search(self) -> None:
        self.show_view(self.graph)
        self.graph.search.edit.setFocus()
        self.graph.search.edit.selectAll()

    def _show_view(self, index: int) -> None:
        self._stack.setCurrentIndex(index)
        self.graph.tools.setVisible(self._stack.currentWidget() is self.graph)

    def _follow_workspace(self, change: Change) -> None:
        if change & (Change.RUN | Change.FINDINGS | Change.INSIDES):
            self._offer_what_fits()
        finding = self._context.workspace.finding
        if (
            change == Change.CHOSEN_FINDING
            and finding
            and self.arrangement.maximised is not self._findings_dock
        ):
            self.show_view(
                self.finding_views.get(finding.cause, self.source if finding.source else self.graph)
            )
            if finding.cause == TIME_CAUSE:
                self.plots.show_plot("Flow")
