"""The input's gradient, and choosing tensors in the graph."""

from __future__ import annotations

from PySide6.QtCore import QTimer

from gradviz.core.examples import ascends
from gradviz.core.options import TrainOptions
from gradviz.ui.commands import Commands
from gradviz.ui.panel import Context
from gradviz.ui.panels.graph.picking import Use
from gradviz.ui.panels.input_gradient.panel import InputGradientPanel
from gradviz.ui.state.workspace import Change
from gradviz.ui.workbench import Workbench


def attach(workbench: Workbench, context: Context, commands: Commands) -> None:
    graph, form = workbench.graph, workbench.training.model
    panel = InputGradientPanel(context, workbench.training.model_options)
    workbench.add_view("Input gradient", panel, lambda: context.runner.has_model_file)
    tab = workbench.tabs.count() - 1

    def pick(use: Use, name: str) -> None:
        if use == "saliency":
            panel.objective.show(name)
            panel.look()
            workbench.show_view(panel)
        elif use == "objective":
            form.objective.show(None if form.objective.names == [name] else name)
        else:
            names = form.wrt.names
            form.wrt.show([other for other in names if other != name] if name in names else [*names, name])

    def mark_choices() -> None:
        graph.picker.objective, graph.picker.sources = next(iter(form.objective.names), None), form.wrt.names
        graph.invalidate(Change.STEP)

    def ascend_example(subject: object) -> None:
        if isinstance(subject, TrainOptions) and ascends(subject.example):
            panel.objective.show(subject.objective or ascends(subject.example))
            panel.ascend()
            QTimer.singleShot(
                0, panel, lambda: workbench.show_view(panel)
            )  # After the workbench's own choice.

    def leave_for_plots() -> None:
        if workbench.tabs.currentIndex() == tab:
            workbench.show_view(graph)

    graph.picker.picked.connect(lambda picked: pick(*picked))
    form.objective.edit.textChanged.connect(mark_choices)
    form.wrt.edit.textChanged.connect(mark_choices)
    panel.saved.connect(lambda path: workbench.status.announce(f"Saved {path}"))
    context.runner.opened.connect(ascend_example)
    # The pictures need the plots' room, and have nothing to do with the run's steps.
    workbench.tabs.currentChanged.connect(lambda index: workbench.give_room(panel, index == tab))
    workbench.plots.tabs.currentChanged.connect(leave_for_plots)
    commands.start.triggered.connect(leave_for_plots)
