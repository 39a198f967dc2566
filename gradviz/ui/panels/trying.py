"""Trains copies with and without a change, and overlays their losses."""

from __future__ import annotations

from functools import partial

import numpy as np
from PySide6.QtGui import QResizeEvent

from gradviz.core.formatting import format_number
from gradviz.core.options import ScriptOptions
from gradviz.core.trials import TrialKind
from gradviz.presentation.charts import Chart, NamedCurve
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.plots.chart import ChartPlot
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, column, label, row, set_role

_KINDS: dict[TrialKind, tuple[str, str]] = {
    "fixes": ("Try the Fixes", "Train a copy with each finding's fix, and one without"),
    "rates": ("Try Learning Rates", "Train copies with rates up to 100 times lower and higher"),
    "clipping": ("Try Clipping", "Train copies with bounds around the gradient's usual norm"),
}


class TryView(Panel):
    watches = Change.DEBUG | Change.RUN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.buttons = {kind: button(text, partial(self._run, kind)) for kind, (text, _) in _KINDS.items()}
        for kind, (_, tip) in _KINDS.items():
            self.buttons[kind].setToolTip(tip)
        self.cancel = button("Cancel", self.runner.trying.cancel)
        self.state, self.conclusion = label(role="muted", wrap=True), label(role="strong", wrap=True)
        self.plot = ChartPlot(context, "Loss of each copy", self._chart, "No trial has run yet.")
        controls = row(*self.buttons.values(), self.cancel, None)
        layout = column(column(controls, self.state, self.conclusion, spacing=6, margins=(10, 8, 10, 0)))
        layout.addWidget(self.plot, 1)
        self.setLayout(layout)

    def redraw(self, change: Change) -> None:
        trying = self.runner.trying
        for control in self.buttons.values():
            control.setEnabled(self.runner.is_at_rest and not trying.progress)
        self.cancel.setVisible(bool(trying.progress))
        self.state.setText(trying.progress or trying.refusal or self._how())
        set_role(self.state, "error" if trying.refusal else "muted")
        self.conclusion.setText(trying.results.conclusion if trying.results else "")
        self.conclusion.setVisible(bool(self.conclusion.text()))
        self.plot.invalidate(Change.DATA)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.plot.gutter.setFixedWidth(min(360, round(self.width() * 0.4)))

    def _run(self, kind: TrialKind) -> None:
        stream = self.workspace.stream
        self.runner.trying.run(kind, stream.name if stream else None)

    def _how(self) -> str:
        runner = self.runner
        if runner.is_at_rest:
            return "Copies train from the first step, for no longer than the run has. It stays as it is."
        if not isinstance(runner.options, ScriptOptions):
            return "Pause (F6), or let the training end, to try a change on a copy."
        if runner.script_step is not None and not runner.busy:
            return "The script has ended. Debug This Step (Ctrl+D) opens the step that it left, to try more."
        return "Pause the script (F6) to try a change on a copy."

    def _chart(self) -> Chart | None:
        if (results := self.runner.trying.results) is None:
            return None
        is_of_one_term = any(trial.is_of_one_term for trial in results.trials)
        subject = "only the term that the fix should help" if is_of_one_term else f"of {results.stream}"
        curves = [
            NamedCurve(
                f"{trial.change}: {format_number(trial.score) if np.isfinite(trial.score) else 'NaN/Inf'}",
                np.arange(len(trial.losses)),
                np.array(trial.losses),
            )
            for trial in results.trials
        ]
        return Chart.of_losses("Loss of each copy", f"{subject}. Each label ends with its score", curves)
