"""Comparing the open run with another."""

from __future__ import annotations

from pathlib import Path

from gradviz.ui.commands import Commands, add_action
from gradviz.ui.panel import Context
from gradviz.ui.panels.comparing.view import CompareView
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    def export() -> None:
        from gradviz.ui.exporting import ExportDialog

        ExportDialog(workbench.window(), context, workbench, view.comparing).open()

    def choose() -> None:
        workbench.show_view(view)
        view.choose_file()

    def compare_with(path: Path) -> None:
        view.comparing.choose(path)
        workbench.show_view(view)

    view = CompareView(context, export)
    # It has plots of its own, and needs their room.
    view.wants_room.connect(lambda is_wanted: workbench.give_room(view, is_wanted))
    workbench.add_view("Compare", view, lambda: context.workspace.recording)
    workbench.comparison_wanted.connect(compare_with)
    add_action(commands.view_menu, "Compare &With…", choose, "Ctrl+K")
