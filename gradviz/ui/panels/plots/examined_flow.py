"""The flow inside the latest examined step: by layer, and through time."""

from __future__ import annotations

from PySide6.QtCore import QPointF

from gradviz.presentation.charts import Chart
from gradviz.presentation.examined_tables import layer_table
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.chart import ChartPlot

_NOT_YET = "No step up to this one was examined."


class LayerFlowPlot(ChartPlot):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "Flow by layer", self._chart, _NOT_YET)
        self.chosen.connect(self._select)

    def describe(self, point: QPointF) -> str:
        examined, place = self.workspace.examined, round(point.x())
        if not (examined and self.chart and 0 <= place < len(self.chart.places)):
            return ""
        table = layer_table(examined, self.workspace.step)
        name, *cells = next((row for row in table.rows if row[0] == self.chart.places[place]), ("",))
        known = (
            f"{heading} {cell}"
            for heading, cell in zip(table.headings[1:], cells, strict=False)
            if cell != "–"
        )
        return "  ·  ".join([name, *known])

    def _chart(self) -> Chart | None:
        examined = self.workspace.examined
        return examined.layer_flow(self.workspace.step) if examined else None

    def _select(self, place: int) -> None:
        workspace = self.workspace
        if workspace.stream and self.chart:
            layers = (layer for layer in workspace.stream.layers if layer.name == self.chart.places[place])
            workspace.select(workspace.keys_of(name for layer in layers for name in layer.variables))


class TimeFlowPlot(ChartPlot):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "Flow through time", self._chart, _NOT_YET)

    def _chart(self) -> Chart | None:
        examined = self.workspace.examined
        return examined.time_flow(self.workspace.step) if examined else None
