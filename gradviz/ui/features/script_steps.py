"""Debug This Step and Save Step: a script's step goes to the trainer, or to a file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from gradviz.core.errors import InputError
from gradviz.ui.commands import Commands, add_action
from gradviz.ui.panel import Context
from gradviz.ui.state.subjects import path_of
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import show_message
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    runner = context.runner

    def complain(message: str) -> None:
        show_message(workbench.window(), in_window_words(message))

    def file_name() -> str:
        return f"{Path(runner.title).stem}-step-{runner.script_step}.gradstep"

    def save(path: Callable[[], Path], then: Callable[[Path], object]) -> None:
        try:
            runner.save_step(path(), then)
        except InputError as error:
            complain(str(error))

    def debug() -> None:
        save(lambda: runner.step_files.new_folder() / file_name(), workbench.window_wanted.emit)

    def choose_name() -> None:
        script = runner.options and path_of(runner.options)
        chooser = QFileDialog(workbench.window(), "Save Step", str(script.parent if script else Path.cwd()))
        chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        chooser.setNameFilter("Captured step (*.gradstep)")
        chooser.setDefaultSuffix("gradstep")
        chooser.selectFile(file_name())
        chooser.fileSelected.connect(
            lambda name: save(lambda: Path(name), lambda path: workbench.status.announce(f"Saved {path}"))
        )
        chooser.finished.connect(chooser.deleteLater)
        chooser.open()

    def follow(change: Change) -> None:
        if change & (Change.RUN | Change.DEBUG):
            has_step = runner.script_step is not None
            for action in (debugging, saving):
                action.setEnabled(has_step)
            (workbench.run_bar.show_action if has_step else workbench.run_bar.removeAction)(debugging)

    menu = commands.debug_menu
    menu.addSeparator()
    tip = "Open the script's step in the trainer, in a second window: look inside, change, rewind and try"
    debugging = add_action(menu, "&Debug This Step", debug, "Ctrl+D", tip)
    saving = add_action(menu, "&Save Step…", choose_name, "Ctrl+Shift+S", "Write it as a .gradstep file")
    runner.step_files.refused.connect(complain)
    context.workspace.changed.connect(follow)
    follow(Change.RUN)
