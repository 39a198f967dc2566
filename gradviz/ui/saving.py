"""Saves the trained model, and asks before training is dropped."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from gradviz.core.errors import InputError
from gradviz.ui.state.runner import Runner
from gradviz.ui.state.subjects import path_of
from gradviz.ui.state.wording import in_window_words
from gradviz.ui.widgets import show_message


def save_model(parent: QWidget, runner: Runner, then: Callable[[], object] = lambda: None) -> None:
    """Ask for a name. `then` is called once the model is safely there."""

    def save(name: str) -> None:
        try:
            runner.save_model(Path(name), then)
        except InputError as error:
            show_message(parent, in_window_words(str(error)))

    suffix, opened = runner.debugger.model_suffix, runner.options and path_of(runner.options)
    title = "Save Model" if suffix else "Save Model as a New Folder"
    chooser = QFileDialog(parent, title, str(opened.parent if opened else Path.cwd()))
    chooser.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    if suffix:
        chooser.setNameFilter("Keras model (*.keras *.h5 *.hdf5)")
        chooser.setDefaultSuffix(suffix)
    chooser.selectFile(f"{Path(runner.title).stem}-trained{suffix}")
    chooser.fileSelected.connect(save)
    chooser.finished.connect(chooser.deleteLater)
    chooser.open()


def unless_unsaved(parent: QWidget, runner: Runner, verb: str, work: Callable[[], object]) -> None:
    """Do work that drops the weights: at once if no training is lost by that, else once the user agrees."""
    if not runner.is_unsaved:
        work()
        return
    question = (
        f"The trained weights of {runner.title} are not saved. Save them first?\n\nThe recording is kept."
    )
    choices = {"Save Model…": lambda: save_model(parent, runner, work), f"Discard and {verb}": work}
    show_message(parent, question, choices, "Unsaved Training")
