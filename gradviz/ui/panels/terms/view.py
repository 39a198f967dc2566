"""Each term of the loss: its value and gradient over time, its share of each layer, and the cosines."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QIcon, QPixmap, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QHeaderView, QTreeWidgetItem

from gradviz.core.quantities import Term
from gradviz.history.code import line_as_run
from gradviz.presentation.charts import Chart
from gradviz.presentation.examined import ExaminedStream
from gradviz.presentation.examined_tables import TERM_HEADINGS, term_table
from gradviz.recording.lineage import started_of
from gradviz.ui.editor import open_line
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.plots.chart import ChartPlot
from gradviz.ui.panels.terms.shares import SharesPlot
from gradviz.ui.state.quantity import GRADIENT_NORM, ShownQuantity
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import ShortLabel, add_keys, button, column, flat_table, row

_MOST_ROWS_IN_SIGHT = 5
_AXIS_NAME_PIXELS = 40
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class TermsView(Panel):
    watches = Change.DATA | Change.STEP | Change.STREAM | Change.INSIDES

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.table = flat_table("The loss's terms")
        self.table.setHeaderLabels(list(TERM_HEADINGS))
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for place in range(2, len(TERM_HEADINGS)):
            self.table.headerItem().setTextAlignment(place, _RIGHT)
        self.table.itemClicked.connect(self._choose)
        self.table.itemDoubleClicked.connect(self._open_line)
        add_keys(self.table, dict.fromkeys(("Return", "Enter", "Space"), self._choose))
        self.line = ShortLabel()
        self.edit = button("Open in Editor", self._open_line, "link")
        self.whole = button("Show the Whole Loss", lambda: self.workspace.set_quantity(GRADIENT_NORM), "link")
        self.values = self._plot("Value", ExaminedStream.term_values)
        self.gradients = self._plot("Gradient norm", ExaminedStream.term_gradients)
        self.cosines = self._plot(
            "Cosine", ExaminedStream.term_cosines, "The terms' gradients have no angle."
        )
        self.shares = SharesPlot(context)
        self._grid = QGridLayout()
        for at, plot in enumerate((self.values, self.gradients, self.shares, self.cosines)):
            self._grid.addWidget(plot, *divmod(at, 2))
        for at in range(2):
            self._grid.setColumnStretch(at, 1)
        self._grid.setRowStretch(0, 1)
        layout = column(self.table, row(self.line, self.edit, self.whole, margins=(10, 4, 8, 2)))
        layout.addLayout(self._grid, 1)
        self.setLayout(layout)
        self._terms: list[Term] = []
        self._explained: object = ()

    def redraw(self, change: Change) -> None:
        examined = self.workspace.examined
        self._terms = examined.stream.terms if examined else []
        rows = term_table(examined, self.workspace.step).rows if examined else []
        while self.table.topLevelItemCount() < len(rows):
            self.table.addTopLevelItem(QTreeWidgetItem())
        colours, chosen = self.theme.curves(len(rows)), self._chosen
        for at in range(self.table.topLevelItemCount()):
            item = self.table.topLevelItem(at)
            assert item is not None
            item.setHidden(at >= len(rows))
            if at < len(rows):
                swatch = QPixmap(10, 10)
                swatch.fill(colours[at])
                icon = QIcon(swatch)
                icon.addPixmap(swatch, QIcon.Mode.Selected)
                item.setIcon(0, icon)
                item.setSelected(self._terms[at] == chosen)
                for place, text in enumerate(rows[at]):
                    item.setText(place, text)
                    if place > 1:
                        item.setTextAlignment(place, _RIGHT)
        rows_height = max(0, self.table.sizeHintForRow(0)) * min(len(rows), _MOST_ROWS_IN_SIGHT)
        self.table.setFixedHeight(self.table.header().sizeHint().height() + rows_height + 4)
        for plot in (self.shares, self.cosines):
            plot.setVisible(len(self._terms) > 1)
        self._grid.setRowStretch(1, int(len(self._terms) > 1))
        self._fit_gutters()
        self._explain(chosen)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_gutters()

    def _fit_gutters(self) -> None:
        """The table names the terms' colours. Only the cosines of several pairs need labels."""
        for plot in (self.values, self.gradients, self.cosines):
            plot.has_tags = plot is self.cosines and len(self._terms) > 2
            plot.gutter.setFixedWidth(self.width() // 5 if plot.has_tags else _AXIS_NAME_PIXELS)

    @property
    def _chosen(self) -> Term | None:
        return next((term for term in self._terms if term.name == self.workspace.quantity.term), None)

    def _plot(
        self,
        title: str,
        read: Callable[[ExaminedStream], Chart],
        why_empty: str = "No step of this stream was examined.",
    ) -> ChartPlot:
        plot = ChartPlot(self.context, title, partial(self._chart, read), why_empty)
        plot.chosen.connect(self.workspace.go_to)
        return plot

    def _chart(self, read: Callable[[ExaminedStream], Chart]) -> Chart | None:
        examined = self.workspace.examined
        return read(examined) if examined else None

    def _explain(self, term: Term | None) -> None:
        recording = self.workspace.recording
        self.edit.setVisible(bool(term and term.file))
        self.whole.setVisible(term is not None)
        if self._explained == (recording, term):  # Its line is read from the disk.
            return
        self._explained, code = (recording, term), ""
        if recording and term and term.file and term.line:
            code = line_as_run(started_of(recording), term.file, term.line).strip()
        self.line.setFont(
            QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont) if code else self.font()
        )
        if term is None:
            self.line.setText(
                "Choose a term to see its line, and its gradient alone in the tree and the graph."
            )
        else:
            self.line.setText(
                f"{term.line}  {code}" if code else "The tree and the graph show this term alone."
            )

    def _choose(self) -> None:
        if 0 <= (place := self.table.currentIndex().row()) < len(self._terms):
            self.workspace.set_quantity(ShownQuantity.of_term(self._terms[place].name))

    def _open_line(self) -> None:
        if (term := self._chosen) and term.file:
            open_line(self, self.context, term.file, term.line)
