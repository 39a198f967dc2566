"""Trying fixes, learning rates and clipping on a copy."""

from __future__ import annotations

from gradviz.ui.commands import Commands, add_action
from gradviz.ui.panel import Context
from gradviz.ui.panels.trying import TryView
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    view = TryView(context)
    workbench.add_view("Try", view, lambda: context.runner.options, takes_room=True)
    commands.debug_menu.addSeparator()
    add_action(commands.debug_menu, "&Try on a Copy", lambda: workbench.show_view(view), "Ctrl+Y")
