"""Opens a finding's or a term's line in the user's editor."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QProcess, Qt
from PySide6.QtWidgets import QInputDialog, QWidget

from gradviz.core.errors import InputError
from gradviz.core.masking.mask import Mask
from gradviz.ui.panel import Context
from gradviz.ui.settings import Settings
from gradviz.ui.state.editor_command import editor_arguments, usual_command
from gradviz.ui.widgets import show_message


def choose_editor(parent: QWidget, settings: Settings, then: Callable[[], object] = lambda: None) -> None:
    def take(command: str) -> None:
        settings.set("editor", Mask().text(command.strip()))
        if command.strip():
            then()

    dialog = QInputDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle("Editor Command")
    dialog.setLabelText(
        "The command that opens your editor. {file}, {line} and {column} are filled in.\n"
        "For example: code --goto {file}:{line}  or  xterm -e vim +{line} {file}"
    )
    dialog.setTextValue(settings.text("editor") or usual_command())
    dialog.textValueSelected.connect(take)
    dialog.open()


def open_finding(parent: QWidget, context: Context) -> None:
    if (finding := context.workspace.finding) and finding.file:
        text = dict(finding.source).get(finding.line or 0, "")
        open_line(
            parent, context, finding.file, finding.line, max(0, text.find(finding.expression or "")) + 1
        )


def open_line(parent: QWidget, context: Context, name: str, line: int | None, column: int = 1) -> None:
    if (recording := context.workspace.recording) is None:
        return
    file = Path(str(recording.meta.get("working_folder") or ""), name)
    command = context.settings.text("editor") or usual_command()
    try:
        if not os.path.isfile(file):  # noqa: PTH113 - Path raises on a name that is too long
            raise InputError(f"{name} is not on this machine, so it cannot be opened in an editor.")
        if not command:
            choose_editor(parent, context.settings, lambda: open_line(parent, context, name, line, column))
            return
        program, *arguments = editor_arguments(command, file, line or 1, column)
        if not QProcess.startDetached(program, arguments)[0]:
            raise InputError(f"{program} did not start. Choose another under File › Editor Command.")
    except InputError as error:
        show_message(parent.window(), str(error))
