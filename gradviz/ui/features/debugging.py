"""Breakpoints, looking inside, live changes and rewinding."""

from __future__ import annotations

from functools import partial

from gradviz.core.tuning import Pause
from gradviz.ui.commands import Commands, add_action
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.debug.panel import DebugPanel
from gradviz.ui.panels.inspect.panel import InspectPanel
from gradviz.ui.state.workspace import Change
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    workspace, debugger = context.workspace, context.runner.debugger
    inspect, debug = InspectPanel(context), DebugPanel(context)
    trial = debugger.trial
    workbench.add_view("Inspect", inspect, lambda: context.runner.options)
    dock = workbench.add_side_panel("Debug", debug, lambda: context.runner.options)

    def show_page(page: Panel) -> None:
        if context.runner.options is None:
            return
        workbench.arrangement.reveal(dock)
        dock.show()
        dock.raise_()
        debug.show_page(page)

    def look_inside() -> None:
        workbench.show_view(inspect)
        inspect.catch_up()
        inspect.setFocus()

    def show_break(pause: Pause) -> None:
        workspace.set_follow(True)
        stream = next((stream for stream in workspace.streams if stream.name == pause.stream), None)
        if stream is not None:
            workspace.set_stream(stream.id)
        if pause.steps_later and pause.hit_step is not None:
            workspace.go_to(pause.hit_step)
        if pause.variables:
            workspace.select(workspace.keys_of(pause.variables))
        inspect.prefer(next(iter(pause.variables), None))
        workbench.show_view(inspect)
        dock.raise_()

    def copy_code() -> None:
        debug.changes.copy_code()
        workbench.status.announce("Copied the variables, the rate and the clipping as code")

    def follow(change: Change) -> None:
        nonlocal trial
        if Change.DEBUG in change:
            copy.setEnabled(context.runner.can_copy_code)
            if debugger.trial and not trial:  # So that Apply is at hand.
                dock.raise_()
                debug.tabs.setCurrentIndex(debug.pages.index(debug.changes))
            trial = debugger.trial

    menu = commands.debug_menu
    add_action(menu, "&Breakpoints", partial(show_page, debug.breakpoints), "F9")
    add_action(menu, "Look &Inside", look_inside, "Ctrl+I")
    add_action(menu, "&Change the Run", partial(show_page, debug.changes), "Ctrl+T")
    add_action(menu, "&Rewind", partial(show_page, debug.rewind), "Ctrl+R")
    copy = add_action(menu, "C&opy as Code", copy_code, "Ctrl+Shift+C")
    copy.setEnabled(False)
    menu.menuAction().setVisible(True)
    debugger.broke.connect(show_break)
    workspace.changed.connect(follow)
