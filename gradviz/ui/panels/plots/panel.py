"""The plots: one at a time, above the loss and the scrubber."""

from __future__ import annotations

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QComboBox, QWidget

from gradviz.core.histograms import RAW
from gradviz.ui.panel import Context, Panel
from gradviz.ui.panels.plots.clipping import ClippingPlot
from gradviz.ui.panels.plots.distribution import DistributionPlot
from gradviz.ui.panels.plots.examined_flow import LayerFlowPlot, TimeFlowPlot
from gradviz.ui.panels.plots.flow import FlowPlot
from gradviz.ui.panels.plots.heatmap import Heatmap
from gradviz.ui.panels.plots.loss import LossPlot
from gradviz.ui.panels.plots.norms import NormsPlot
from gradviz.ui.panels.plots.plot import Plot
from gradviz.ui.panels.plots.scrubber import Scrubber
from gradviz.ui.state.axis import ALIGNMENTS
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import button, column, combo, show_tab, tab_strip

_ALL_STREAMS = -1


class PlotsPanel(Panel):
    watches = Change.STREAM | Change.SPAN | Change.RUN | Change.INSIDES

    def __init__(self, context: Context, corner: QWidget) -> None:
        """`corner` stands at the end of the tabs."""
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
        self.layer_flow, self.time_flow = LayerFlowPlot(context), TimeFlowPlot(context)
        self._flows: dict[str, Plot] = {
            "By time step": self.time_flow,
            "By layer": self.layer_flow,
            "By variable": self.flow,
        }
        self._chosen_flow = ""
        self.flow_axis = combo("What the flow runs along")
        self.flow_axis.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.flow_axis.activated.connect(self._choose_flow)
        self.whole_run = button("Show all steps", lambda: self.workspace.set_zoom(None), "link")
        self.stream = combo("The stream that the plots show")
        self.stream.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.stream.setMaximumWidth(150)
        self.stream.activated.connect(self._choose_stream)
        self.alignment = combo(
            "What the horizontal axis counts", {key: f"By {text.lower()}" for key, text in ALIGNMENTS.items()}
        )
        self.alignment.currentIndexChanged.connect(
            lambda: self.workspace.set_alignment(self.alignment.currentData())
        )
        strip, self.tabs = tab_strip(
            "Plot", [*self._plots], None, self.whole_run, self.stream, self.flow_axis, self.alignment, corner
        )
        self.tabs.setElideMode(Qt.TextElideMode.ElideRight)  # Or a crowded strip squeezes the side panels.
        for control in (self.whole_run, self.stream):  # Or their width would squeeze a restored layout.
            control.hide()
        self.tabs.currentChanged.connect(self._arrange)
        layout = column(strip)
        for plot in self._upper_plots:
            layout.addWidget(plot, 13)
        layout.addWidget(self.loss, 8)
        layout.addWidget(self.scrubber)
        self.setLayout(layout)
        self._arrange()

    @property
    def _upper_plots(self) -> list[Plot]:
        return list(dict.fromkeys([*self._plots.values(), *self._flows.values()]))

    def show_plot(self, title: str) -> None:
        if title in (titles := [*self._plots]):
            self.tabs.setCurrentIndex(titles.index(title))

    def redraw(self, change: Change) -> None:
        workspace = self.workspace
        self.whole_run.setVisible(workspace.zoom is not None)
        if Change.STREAM in change:
            with QSignalBlocker(self.stream):
                self.stream.clear()
                self.stream.addItem("All streams", _ALL_STREAMS)
                for stream in workspace.streams:
                    self.stream.addItem(stream.name, stream.id)
                self.stream.setCurrentIndex(max(0, self.stream.findData(workspace.only_stream)))
            self.stream.setVisible(len(workspace.streams) > 1)
        if change & (Change.STREAM | Change.INSIDES):
            self._offer_flows()
        if change & (Change.STREAM | Change.RUN):
            show_tab(self.tabs, list(self._plots).index("Distribution"), self._may_have_histograms())

    def resizeEvent(self, event: QResizeEvent) -> None:
        for plot in (*self._upper_plots, self.loss):  # Alike, so that they share the axis pixel for pixel.
            plot.gutter.setFixedWidth(min(320, round(self.width() * 0.25)))

    def _choose_stream(self) -> None:
        number = self.stream.currentData()
        self.workspace.show_only(None if number == _ALL_STREAMS else number)

    def _may_have_histograms(self) -> bool:
        recording = self.workspace.recording
        if recording is None or not recording.complete or self.runner.options is not None:
            return True
        return any(
            len(recording.histograms.steps(stream.id, RAW, 0, stream.steps)) for stream in recording.streams
        )

    def _arrange(self) -> None:
        shown = list(self._plots.values())[self.tabs.currentIndex()]
        has_choice = shown is self.flow and self.flow_axis.count() > 1
        if has_choice:
            shown = self._flows[self.flow_axis.currentText()]
        self.flow_axis.setVisible(has_choice)
        self.alignment.setVisible(not has_choice)  # The strip has no room for both.
        for plot in self._upper_plots:
            plot.setVisible(plot is shown)

    def _offer_flows(self) -> None:
        """The one that looks deepest is shown, until another is chosen."""
        stream = self.workspace.stream
        has_data = stream and self.workspace.has_time_steps(stream), stream and stream.layers, True
        titles = [title for title, has in zip(self._flows, has_data, strict=True) if has]
        if titles != [self.flow_axis.itemText(at) for at in range(self.flow_axis.count())]:
            self.flow_axis.clear()
            self.flow_axis.addItems(titles)
            self.flow_axis.setCurrentText(self._chosen_flow)
            self._arrange()

    def _choose_flow(self) -> None:
        self._chosen_flow = self.flow_axis.currentText()
        self._arrange()
