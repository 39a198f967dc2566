"""A finished comparison: its verdict, both runs' curves, and the tables of what differs."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QSplitter, QStackedWidget, QWidget

from gradviz.comparison import words
from gradviz.comparison.comparer import StreamComparison
from gradviz.comparison.tally import Difference
from gradviz.core import statistics as series
from gradviz.diagnosis.overview import finding_title
from gradviz.presentation.charts import Chart
from gradviz.presentation.series import QUANTITY_NAMES
from gradviz.ui.panel import Context
from gradviz.ui.panels.comparing.diff import DiffView
from gradviz.ui.panels.comparing.plot import OverlayPlot, Subject
from gradviz.ui.panels.comparing.table import ComparisonTable
from gradviz.ui.panels.plots.chart import ChartPlot
from gradviz.ui.state.comparing import Comparing, Result
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, column, combo, label, row, show_tab, tab_strip

_SIGNS = {"error": "error", "warning": "warning", "clear": "good", "unclear": "info"}
_CODE_TAB, _INSIDE_TAB = 3, 4
_TOLERANCES = (1e-5, 1e-3, 1e-2, 1e-1)
_LOWER_PLOTS = (series.LOSS, series.APPLIED_NORM, series.LEARNING_RATE)


class ComparisonBody(QWidget):
    def __init__(self, context: Context, comparing: Comparing) -> None:
        super().__init__()
        self.result: Result | None = None
        self._workspace, self._theme, self._comparing = context.workspace, context.theme, comparing
        self._ranked: list[tuple[StreamComparison, Difference]] = []
        self._sign, self.headline = QLabel(), label(role="heading", wrap=True)
        self.detail, self.caveats = label(wrap=True), label(role="muted", wrap=True)
        for text in (self.headline, self.detail, self.caveats):
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        verdict = row(spacing=8, margins=(10, 8, 10, 4))
        verdict.addWidget(self._sign, 0, Qt.AlignmentFlag.AlignTop)
        verdict.addLayout(column(self.headline, self.detail, self.caveats, spacing=2), 1)

        self.above, self.below = (
            OverlayPlot(context, comparing, title, self._show_zoom) for title in ("Gradient norm", "Loss")
        )
        self.samples = ChartPlot(context, "Inside", self._chosen_chart, "It has no value on these steps.")
        self.samples.gutter.setFixedWidth(self.below.gutter.width())
        self.samples.hide()
        self._sample_title = ""
        self.quantity = combo(
            "What the lower plot shows", {plot: QUANTITY_NAMES[plot].capitalize() for plot in _LOWER_PLOTS}
        )
        self.quantity.currentIndexChanged.connect(self._show_chosen)
        self.below.title.hide()
        self.below.heading.insertWidget(0, self.quantity)
        self.whole_run = button("Show all steps", self._show_all_steps, "link")
        self.above.heading.addWidget(self.whole_run)

        splitter, plots = QSplitter(Qt.Orientation.Vertical), QWidget()
        plots.setLayout(column(self.above, self.samples, self.below))
        splitter.addWidget(plots)
        splitter.addWidget(self._make_tables())
        splitter.setSizes([1700, 1000])
        layout = column(verdict)
        layout.addWidget(splitter, 1)
        self.setLayout(layout)

    def show_result(self, result: Result | None) -> None:
        self.result, self._ranked = result, []
        if result:
            self._show_verdict(result.summary)
            self._show_tables(result)
        self._show_chosen()
        self._show_samples()
        self._show_zoom()

    def _make_tables(self) -> QWidget:
        name = "Variables, largest difference first"
        self.variables = ComparisonTable(name, words.TABLE_HEADINGS, 1, [0], self._choose_variable)
        self.variables.setTextElideMode(Qt.TextElideMode.ElideLeft)
        headings = "Change", "Finding", "When", "What happened"
        self.findings = ComparisonTable(
            "Findings that are new or fixed", headings, 4, [3], self._choose_finding
        )
        self.settings = ComparisonTable(
            "Settings that differ", ("Setting", "A", "B"), 3, [1, 2], lambda _: None
        )
        self.examined = ComparisonTable(
            words.EXAMINED_TITLE, ("What", "A", "B"), 3, [0], self._choose_samples
        )
        self.tolerance = combo(
            "The relative difference at which the runs count as parted",
            {tolerance: f"Tolerance {100 * tolerance:g}%" for tolerance in _TOLERANCES},
        )
        self.tolerance.activated.connect(lambda: self._comparing.set_tolerance(self.tolerance.currentData()))
        strip, self.tabs = tab_strip(
            "What differs", ["Variables", "Findings", "Settings", "Code", "Inside"], None, self.tolerance
        )
        stack, tables = QStackedWidget(), QWidget()
        self.code = DiffView(self._theme)
        for table in (self.variables, self.findings, self.settings, self.code, self.examined):
            stack.addWidget(table)
        self.tabs.currentChanged.connect(stack.setCurrentIndex)
        self.tabs.currentChanged.connect(self._show_samples)
        show_tab(self.tabs, _CODE_TAB, False)
        tables.setLayout(column(strip, stack))
        return tables

    def _show_verdict(self, about: words.Summary) -> None:
        sign = _SIGNS[about.verdict.level]
        self._sign.setPixmap(self._theme.icon(sign, self._theme.severity(sign)).pixmap(16))
        self.headline.setText(about.verdict.headline)
        self.detail.setText(about.verdict.detail)
        self.caveats.setText(" ".join(about.caveats))
        self.caveats.setVisible(bool(about.caveats))

    def _show_tables(self, result: Result) -> None:
        comparison, spans = result.comparison, self._workspace.filter.spans
        matching = {name for found in (spans or {}).values() for name in found}
        ranked = ((stream, difference) for stream in comparison.streams for difference in stream.ranking)
        self._ranked = sorted(
            (pair for pair in ranked if spans is None or pair[1].name in matching),
            key=lambda pair: -pair[1].score,
        )
        rows = []
        for stream, difference in self._ranked:
            name, *rest = words.cells(difference)
            rows.append((f"{name} ({stream.pair.name})" if comparison.streams[1:] else name, *rest))
        self.variables.show_rows(rows, self._chosen_place() if rows else None)
        self.findings.show_rows(
            [
                (
                    words.FATE_NAMES[change.fate],
                    finding_title(change.finding),
                    words.change_detail(change, comparison),
                    change.finding.message,
                )
                for change in comparison.findings
            ]
        )
        self.settings.show_rows(result.summary.settings)
        self.examined.show_rows(result.summary.examined)
        show_tab(self.tabs, _INSIDE_TAB, bool(result.summary.examined))
        differing = sum(difference.first_step is not None for _, difference in self._ranked)
        self.tabs.setTabText(0, f"Variables ({differing:,} of {len(rows):,} differ)")
        self.tabs.setTabText(1, f"Findings ({len(comparison.findings):,})")
        self.tabs.setTabText(2, f"Settings ({len(result.summary.settings):,})")
        if result.summary.diff != self.code.diff:
            self.code.show_diff(result.summary.diff)
            show_tab(self.tabs, _CODE_TAB, bool(self.code.diff))
            self.tabs.setCurrentIndex(_CODE_TAB if self.code.diff else 0)  # The change, before its effects.

    def _key(self, place: int) -> tuple[int, str]:
        stream, difference = self._ranked[place]
        return stream.pair.sides[self._comparing.own_side].stream.id, difference.name

    def _chosen_place(self) -> int:
        """Of the window's selection, or else of all, the variable that differs most."""
        selection = self._workspace.selection
        return next(
            (at for at in range(len(self._ranked) if selection else 0) if self._key(at) in selection), 0
        )

    def _show_chosen(self) -> None:
        streams, name = self.result.comparison.streams if self.result else [], None
        stream = streams[0] if streams else None
        if self._ranked:
            stream, difference = self._ranked[self._chosen_place()]
            name = difference.name
        self.below.canvas.setAccessibleName(self.quantity.currentText())
        for plot, quantity in ((self.above, series.GRAD_NORM), (self.below, self.quantity.currentData())):
            if quantity in series.STEP_SERIES:
                plot.show_subject(Subject(stream, quantity, None) if stream else None)
            else:
                plot.show_subject(Subject(stream, quantity, name) if stream and name is not None else None)

    def _chosen_chart(self) -> Chart | None:
        """That of the chosen row of the Inside tab, or else of its first."""
        pairs = self.result.summary.samples if self.result else []
        chosen = [pair for pair in pairs if pair.title == self._sample_title] or pairs
        return chosen[0].chart if chosen else None

    def _show_samples(self) -> None:
        """Beside the Inside tab, they take the place of the variable's plot."""
        chart = self._chosen_chart() if self.tabs.currentIndex() == _INSIDE_TAB else None
        self.above.setVisible(chart is None)
        self.samples.setVisible(chart is not None)
        if chart:
            self.samples.title.setText(chart.title)
            self.samples.invalidate(Change.DATA)

    def _choose_samples(self, place: int) -> None:
        self._sample_title = self.examined.rows[place][0]
        self._show_samples()

    def _choose_variable(self, place: int) -> None:
        self._workspace.select([self._key(place)])

    def _choose_finding(self, place: int) -> None:
        if self.result:
            names = set(self.result.comparison.findings[place].finding.variables)
            self._workspace.select(key for key in self._workspace.catalog.keys if key[1] in names)

    def _show_all_steps(self) -> None:
        self._comparing.zoom = None
        self._show_zoom()

    def _show_zoom(self) -> None:
        self.whole_run.setVisible(self._comparing.zoom is not None)
        for plot in (self.above, self.below):
            plot.invalidate(Change.SPAN)
