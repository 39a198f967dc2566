"""The menus, and the actions that they share with the tool bar."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from gradviz.core.examples import EXAMPLES
from gradviz.core.options import ScriptOptions
from gradviz.ui.panel import Context
from gradviz.ui.state.runner import Phase
from gradviz.ui.state.subjects import Subject, from_example
from gradviz.ui.state.workspace import Change
from gradviz.ui.theme import THEMES
from gradviz.ui.widgets import literal


class CommandHandler(Protocol):
    """What the menus ask of the window."""

    def open(self, subject: Subject, start: bool = False) -> None: ...
    def open_path(self, path: Path) -> None: ...
    def choose_file(self) -> None: ...
    def choose_folder(self) -> None: ...
    def save_model(self) -> None: ...
    def export(self) -> None: ...
    def close_file(self) -> None: ...
    def close(self) -> bool: ...
    def start_or_resume(self) -> None: ...
    def step(self) -> None: ...
    def stop(self) -> None: ...
    def choose_interpreter(self) -> None: ...
    def choose_editor(self) -> None: ...
    def set_theme(self, name: str) -> None: ...
    def show_help(self) -> None: ...
    def show_about(self) -> None: ...


def add_action(
    menu: QMenu, text: str, chosen: Callable[[], object], keys: str = "", tip: str = ""
) -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(keys))
    shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    action.setToolTip(f"{tip} ({shortcut})" if tip and keys else tip)
    action.triggered.connect(lambda: chosen())
    return action


class Commands:
    def __init__(self, bar: QMenuBar, context: Context, window: CommandHandler) -> None:
        self._context, self._window = context, window
        self._add_file_menu(bar.addMenu("&File"))
        self._add_run_menu(bar.addMenu("&Run"))
        self.debug_menu = bar.addMenu("&Debug")
        self.debug_menu.menuAction().setVisible(False)  # Until the workbench has filled it.
        self.view_menu = bar.addMenu("&View")
        self._add_view_menu(self.view_menu)
        help_menu = bar.addMenu("&Help")
        add_action(help_menu, "&Marks and Keys", window.show_help, "F1")
        add_action(help_menu, "&About gradviz", window.show_about)
        context.workspace.changed.connect(self._update)
        self._update(Change.RUN)

    def _add_file_menu(self, menu: QMenu) -> None:
        window = self._window
        self.open = add_action(
            menu, "&Open…", window.choose_file, "Ctrl+O", "Open a model, script or recording"
        )
        add_action(menu, "Open &Folder…", window.choose_folder, "Ctrl+Shift+O")
        self.recent = menu.addMenu("Open &Recent")
        self.recent.aboutToShow.connect(self._list_recent)
        examples = menu.addMenu("Open E&xample")
        for example in EXAMPLES:
            add_action(examples, literal(example.title), partial(window.open, from_example(example), True))
        menu.addSeparator()
        self.save = add_action(menu, "&Save Model…", window.save_model, "Ctrl+S", "Save the trained weights")
        self.export = add_action(menu, "&Export…", window.export, "Ctrl+E", "Export a report or the numbers")
        add_action(menu, "E&ditor Command…", window.choose_editor)
        menu.addSeparator()
        self.close = add_action(menu, "&Close", window.close_file, "Ctrl+W")
        add_action(menu, "&Quit", window.close, "Ctrl+Q")

    def _add_run_menu(self, menu: QMenu) -> None:
        window, runner = self._window, self._context.runner
        self.start = add_action(menu, "&Start", window.start_or_resume, "F5", "Start, or go on after a pause")
        self.pause = add_action(menu, "&Pause", runner.pause, "F6", "Pause before the next step")
        self.step = add_action(menu, "S&tep", window.step, "F10", "Run one step, then pause")
        self.stop = add_action(menu, "St&op", window.stop, "Shift+F5", "End the run and keep its recording")
        menu.addSeparator()
        add_action(menu, "Python &Interpreter…", window.choose_interpreter)

    def _add_view_menu(self, menu: QMenu) -> None:
        window, workspace = self._window, self._context.workspace
        self._need_steps = [
            add_action(menu, "&Previous Step", lambda: workspace.go_to(workspace.step - 1), "Ctrl+,"),
            add_action(menu, "&Next Step", lambda: workspace.go_to(workspace.step + 1), "Ctrl+."),
            add_action(menu, "&Follow the Newest Step", lambda: workspace.set_follow(True), "Ctrl+L"),
            add_action(menu, "Show &All Steps", lambda: workspace.set_zoom(None), "Ctrl+0"),
        ]
        menu.addSeparator()
        add_action(menu, "&Clear Selection", lambda: workspace.select(()), "Esc")
        frozen = menu.addAction("Show Non-&trainable Variables")
        frozen.setCheckable(True)
        frozen.toggled.connect(workspace.set_show_frozen)
        themes = menu.addMenu("T&heme")
        group = QActionGroup(themes)
        for name in THEMES:
            action = group.addAction(add_action(themes, f"&{name.title()}", partial(window.set_theme, name)))
            action.setCheckable(True)
            action.setChecked(name == self._context.settings.text("theme", "system"))

    def _list_recent(self) -> None:
        self.recent.clear()
        for path in self._context.settings.recent_files:
            add_action(self.recent, literal(str(path)), partial(self._window.open_path, path))
        if self.recent.isEmpty():
            self.recent.addAction("Nothing yet").setEnabled(False)

    def _update(self, change: Change) -> None:
        self.save.setEnabled(self._context.runner.can_save)
        if not change & (Change.RUN | Change.THEME | Change.ROWS):
            return
        runner, theme = self._context.runner, self._context.theme
        phase, recorded = runner.phase, runner.workspace.recording is not None
        ready = phase is Phase.IDLE and runner.options is not None
        again = ready and bool(runner.outcome)
        verb = "Run" if isinstance(runner.options, ScriptOptions) else "Train"
        self.start.setText("Resume" if phase is Phase.PAUSED else f"{verb} Again" if again else verb)
        self.start.setEnabled(ready or phase is Phase.PAUSED)
        self.pause.setEnabled(phase in (Phase.STARTING, Phase.RUNNING))
        self.step.setEnabled(ready or phase in (Phase.PAUSED, Phase.RUNNING))
        self.stop.setText("Force Stop" if phase is Phase.STOPPING else "Stop")
        self.stop.setEnabled(runner.busy)
        self.close.setEnabled(phase is not Phase.EMPTY)
        for action in (self.export, *self._need_steps):
            action.setEnabled(recorded)
        self.start.setIcon(theme.icon("again" if again else "start", "on_accent"))
        self.start.setIconVisibleInMenu(False)
        for name in ("pause", "step", "stop", "open", "export"):
            action = getattr(self, name)
            action.setIcon(theme.icon(name))
            action.setIconVisibleInMenu(False)
