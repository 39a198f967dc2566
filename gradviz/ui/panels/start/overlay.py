"""The ticked runs on one step axis."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QResizeEvent

from gradviz.core import statistics as series
from gradviz.core.formatting import format_number
from gradviz.history.listing import ListedRun
from gradviz.presentation.ranges import needs_log_axis
from gradviz.presentation.series import QUANTITY_NAMES
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.state.curves import last_known
from gradviz.ui.state.run_curves import RunCurve, run_curve
from gradviz.ui.state.scale import Scale, round_numbers
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, combo

_QUANTITIES = (series.LOSS, series.GRAD_NORM, series.LEARNING_RATE)
_TICK_PIXELS = 80


class RunsOverlay(Plot):
    watches = Change.DATA

    def __init__(self, context: Context, untick_all: Callable[[], object]) -> None:
        super().__init__(
            context, "Ticked runs", "Each run's stream that trains. A branch has its parent's past."
        )
        self.runs: list[ListedRun] = []
        self.curves: list[RunCurve] = []
        self._read: dict[tuple[Path, float, str], RunCurve] = {}
        self.quantity = combo(
            "What is overlaid", {quantity: QUANTITY_NAMES[quantity].capitalize() for quantity in _QUANTITIES}
        )
        self.quantity.currentIndexChanged.connect(lambda: self.invalidate(Change.DATA))
        self.heading.addWidget(button("Untick all", untick_all, "link"))
        self.heading.addWidget(self.quantity)
        self.gutter.set_axis_name("step")

    def show_runs(self, runs: list[ListedRun]) -> None:
        self.runs = runs
        self.invalidate(Change.DATA)

    def why_no_steps(self) -> str | None:
        return None if any(run.digest.steps for run in self.runs) else "These runs have no step."

    def draw(self, change: Change) -> str | None:
        quantity, (width, height) = self.quantity.currentData(), self.pixels
        keys = [(run.path, run.modified, quantity) for run in self.runs]
        self._read = {key: self._read.get(key) or run_curve(key[0], quantity) for key in keys}
        self.curves = [self._read[key] for key in keys]
        values = np.concatenate([plotted.curve.y for plotted in self.curves])
        broken = np.concatenate([plotted.non_finite for plotted in self.curves])
        if not np.isfinite(values).any() and not len(broken):
            return f"No {QUANTITY_NAMES[quantity]} was recorded."
        marks = {series.Status.NON_FINITE: broken} if len(broken) else {}
        log = quantity == series.GRAD_NORM or needs_log_axis(np.fmin.reduce(values), np.fmax.reduce(values))
        scale = Scale(values, sum(marks), height, log)
        last = max(1.0, *(plotted.curve.x.max(initial=0) for plotted in self.curves))
        self.box.setXRange(-last * 6 / width, last * (1 + 6 / width), padding=0)
        ticks = round_numbers(0, last * (1 - 12 / width), max(2, width // _TICK_PIXELS), 1)
        self.set_ticks(self.bottom, [(tick, f"{tick:,.9g}") for tick in ticks.tolist()])
        self.set_ticks(self.left, scale.ticks())
        drawn = list(zip(self.runs, self.curves, self.theme.curves(len(self.runs)), strict=True))
        self.set_lines(
            [
                (plotted.curve.x, scale.heights(plotted.curve.y), colour, Qt.PenStyle.SolidLine)
                for _, plotted, colour in drawn
            ]
        )
        self.set_marks(marks, scale)
        self.gutter.show_tags(
            [
                Tag(scale.height(last_known(plotted.curve.y)), run.name, colour)
                for run, plotted, colour in drawn
            ]
        )
        self.summary = "all gradients together" if quantity == series.GRAD_NORM else ""
        if not all(plotted.is_exact for plotted in self.curves):
            self.summary += ", at most"
        return None

    def describe(self, point: QPointF) -> str:
        parts = [f"step {max(0, round(point.x())):,}"]
        for run, plotted in zip(self.runs, self.curves, strict=False):
            if len(x := plotted.curve.x) and point.x() <= x[-1] + 0.5:
                parts.append(
                    f"{run.name} {format_number(float(plotted.curve.y[np.abs(x - point.x()).argmin()]))}"
                )
        return "  ·  ".join(parts)

    def clicked(self, point: QPointF, double: bool) -> None:
        """No step is current here."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.gutter.setFixedWidth(min(280, round(self.width() * 0.22)))
