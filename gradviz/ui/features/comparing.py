"""Comparing the open run with another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradviz.ui.commands import Commands
from gradviz.ui.panel import Context

if TYPE_CHECKING:
    from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    pass
