"""The loss's terms."""

from __future__ import annotations

from gradviz.presentation.examined import TERM_CAUSES
from gradviz.ui.commands import Commands
from gradviz.ui.panel import Context
from gradviz.ui.panels.terms.view import TermsView
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    view, workspace = TermsView(context), context.workspace
    workbench.add_view(
        "Terms", view, lambda: any(stream.terms for stream in workspace.streams), takes_room=True
    )
    workbench.finding_views |= dict.fromkeys(TERM_CAUSES, view)
