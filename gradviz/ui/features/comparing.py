"""Comparing the open run with another."""

from __future__ import annotations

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

    view = CompareView(context, export)
    # It has plots of its own, and needs their room.
    view.wants_room.connect(workbench.plots.setHidden)
    workbench.add_view("Compare", view)
    add_action(commands.view_menu, "Compare &With…", choose, "Ctrl+K")
