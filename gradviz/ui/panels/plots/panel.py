"""The plots: one at a time or all at once, above the loss and the scrubber."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QGridLayout

from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.plots.clipping import ClippingPlot
from gradviz.ui.panels.plots.distribution import DistributionPlot
from gradviz.ui.panels.plots.flow import FlowPlot
from gradviz.ui.panels.plots.heatmap import Heatmap
from gradviz.ui.panels.plots.loss import LossPlot
from gradviz.ui.panels.plots.norms import NormsPlot
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.panels.plots.scrubber import Scrubber
from gradviz.ui.state.axis import ALIGNMENTS
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, column, combo, tab_strip

_ALL = "All"


class PlotsPanel(Panel):
    watches = Change.STREAM | Change.SPAN

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        crosshair: Signal[float | None] = Signal()
        self.norms, self.heatmap = NormsPlot(context, crosshair), Heatmap(context, crosshair)
        self.flow, self.clipping = FlowPlot(context), ClippingPlot(context, crosshair)
        self.distribution = DistributionPlot(context, crosshair)
        self.loss, self.scrubber = LossPlot(context, crosshair), Scrubber(context)
        self._plots: dict[str, Plot] = {
            "Norms": self.norms,
            "Heatmap": self.heatmap,
            "Flow": self.flow,
            "Clipping": self.clipping,
            "Distribution": self.distribution,
        }
        self.whole_run = button("Show all steps", lambda: self.workspace.set_zoom(None), "link")
        self.stream = combo("The stream that the scrubber and the graph show")
        self.stream.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.stream.setMaximumWidth(150)
        self.stream.activated.connect(lambda: self.workspace.set_stream(self.stream.currentData()))
        self.alignment = combo(
            "What the horizontal axis counts", {key: f"By {text.lower()}" for key, text in ALIGNMENTS.items()}
        )
        self.alignment.currentIndexChanged.connect(
            lambda: self.workspace.set_alignment(self.alignment.currentData())
        )
        strip, self.tabs = tab_strip(
            "Plot", [*self._plots, _ALL], None, self.whole_run, self.stream, self.alignment
        )
        self.tabs.setElideMode(Qt.TextElideMode.ElideRight)  # Or a crowded strip squeezes the side panels.
        for control in (self.whole_run, self.stream):  # Or their width would squeeze a restored layout.
            control.hide()
        self.tabs.currentChanged.connect(self._arrange)
        self._grid = QGridLayout()
        self._grid.setSpacing(0)
        layout = column(strip)
        layout.addLayout(self._grid, 1)
        layout.addWidget(self.scrubber)
        self.setLayout(layout)
        self._arrange()

    def show_plot(self, title: str) -> None:
        if title in (titles := [*self._plots, _ALL]):
            self.tabs.setCurrentIndex(titles.index(title))

    def redraw(self, change: Change) -> None:
        workspace = self.workspace
        self.whole_run.setVisible(workspace.zoom is not None)
        if Change.STREAM in change:
            with QSignalBlocker(self.stream):
                self.stream.clear()
                for stream in workspace.streams:
                    self.stream.addItem(stream.name, stream.id)
                self.stream.setCurrentIndex(
                    self.stream.findData(workspace.stream.id) if workspace.stream else -1
                )
            self.stream.setVisible(len(workspace.streams) > 1)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_gutters()

    def _arrange(self) -> None:
        chosen = self._plots.get(self.tabs.tabText(self.tabs.currentIndex()))
        # Row, column, rows, columns. Plots in one column share the axis pixel for pixel.
        places: dict[Plot, tuple[int, int, int, int]]
        if chosen:
            places, heights = {chosen: (0, 0, 1, 2), self.loss: (1, 0, 1, 2)}, (13, 7, 0)
        else:
            places = {
                self.norms: (0, 0, 1, 1),
                self.clipping: (1, 0, 1, 1),
                self.loss: (2, 0, 1, 1),
                self.heatmap: (0, 1, 1, 1),
                self.distribution: (1, 1, 1, 1),
                self.flow: (2, 1, 1, 1),
            }
            heights = (4, 3, 3)
        for plot in (*self._plots.values(), self.loss):
            self._grid.removeWidget(plot)
            self._grid.addWidget(plot, *places.get(plot, (0, 0, 1, 1)))
            plot.setVisible(plot in places)
        for place, height in enumerate(heights):
            self._grid.setRowStretch(place, height)
        for place in (0, 1):
            self._grid.setColumnStretch(place, 1)
        self._size_gutters()

    def _size_gutters(self) -> None:
        columns = 2 if self.tabs.tabText(self.tabs.currentIndex()) == _ALL else 1
        for plot in (*self._plots.values(), self.loss):
            plot.gutter.setFixedWidth(min(240, round(self.width() / columns * 0.22)))
