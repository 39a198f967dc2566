"""The loss's terms."""

from __future__ import annotations

from gradviz.ui.commands import Commands
from gradviz.ui.panel import Context
from gradviz.ui.panels.terms.view import TermsView
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    workspace = context.workspace
    workbench.add_view(
        "Terms", TermsView(context), lambda: any(one.terms for one in workspace.streams), takes_room=True
    )
