"""Every stream's loss, the metrics that Keras reports, and the learning rate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from gradviz.core.formatting import format_number
from gradviz.core.quantities import is_a_loss, is_telling
from gradviz.core.statistics import GLOBAL_STEP, LEARNING_RATE, LOSS, LOSS_STATUS
from gradviz.presentation.charts import NamedCurve
from gradviz.presentation.ranges import needs_log_axis
from gradviz.presentation.series import RATE
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.lines import Line
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Curve, last_known, loss_marks, stream_curve
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal

_MOST_METRICS = 3  # Each with its validation twin. The read-out has them all.
_LEAST_LINES = 2.5  # The height that the loss needs, in lines of text.


class LossPlot(StepPlot):
    shows_step = True

    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "The loss. Other metrics, and under them the learning rate, have scales of their own."
        super().__init__(context, "Loss", purpose, crosshair)
        self.curves: list[Curve] = []
        self.metrics: list[list[NamedCurve]] = []
        self._rate_band = self.add(
            pg.LinearRegionItem(orientation="horizontal", movable=False, pen=pg.mkPen(None)), -1
        )

    def restyle(self) -> None:
        super().restyle()
        self._rate_band.setBrush(self.theme.faded("muted", 0.09))

    def draw_steps(self) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        streams = workspace.plotted_streams
        if not streams:
            return "This stream has no step yet."
        self.curves = [stream_curve(workspace, stream, LOSS, width) for stream in streams]
        marks, values = loss_marks(workspace, width), np.concatenate([curve.y for curve in self.curves])
        current = workspace.stream if workspace.stream in streams else None
        self.metrics = self._metrics() if current else []
        of_loss = [curve.y for group in self.metrics for curve in group if is_a_loss(curve.label)]
        values = np.concatenate([values, *of_loss])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        rate = stream_curve(workspace, current, LEARNING_RATE, width // 2) if current else None
        lines, tags, ticks, floor = [], [], [], 0.0
        line, peak = self.fontMetrics().height(), float(np.fmax.reduce(rate.y)) if rate else 0.0
        # A rate that never changes needs no room to move in.
        band = max(line, height * 0.2) if rate and np.fmin.reduce(rate.y) < peak else 0
        # In a low plot the loss comes first. The heading still gives the rate.
        if rate and peak > 0 and height - band - line * (1 + len(marks)) >= _LEAST_LINES * line:
            heights = line / 2 + rate.y / peak * band
            lines.append((rate.x, heights, self.theme[RATE.colour], Qt.PenStyle.DashLine))
            tags.append(Tag(last_known(heights), RATE.label, self.theme[RATE.colour]))
            ticks = [(line / 2 + band, f"lr {format_number(peak)}"), *([(line / 2, "lr 0")] if band else [])]
            floor = band + line
        scale = Scale(values, sum(marks), height, needs_log_axis(low, high), floor)
        self._rate_band.setRegion((-1, floor))
        self._rate_band.setVisible(floor > 0)
        colours = self.theme.curves(len(workspace.streams))  # A stream keeps its own when it is shown alone.
        for stream, curve in zip(streams, self.curves, strict=True):
            colour = colours[workspace.streams.index(stream)]
            lines.append((curve.x, scale.heights(curve.y), colour, Qt.PenStyle.SolidLine))
            tags.append(
                Tag(
                    scale.height(last_known(curve.y)),
                    stream.name if workspace.streams[1:] else "loss",
                    colour,
                )
            )
        metric_lines, metric_tags = self._draw_metrics(scale)
        self.set_points(metric_lines)
        lines, tags = lines + metric_lines, tags + metric_tags
        self.summary = self._describe_step(workspace.step) if current else ""
        self.set_lines(lines)
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks() + ticks)
        self.gutter.show_tags(tags)
        return None if marks or any(np.isfinite(line[1]).any() for line in lines) else "No loss was recorded."

    def _metrics(self) -> list[list[NamedCurve]]:
        """In groups that share a scale. An output's own loss is a term, and has its place among those."""
        examined, axis = self.workspace.examined, self.workspace.axis
        if examined is None:
            return []
        groups = [
            [
                replace(curve, x=axis.positions(examined.stream, curve.x))
                for curve in chart.curves
                if is_telling(curve.label)
            ]
            for chart in examined.metrics()
        ]
        return [*filter(None, groups)][:_MOST_METRICS]

    def _draw_metrics(self, loss_scale: Scale) -> tuple[list[Line], list[Tag]]:
        lines: list[Line] = []
        tags = []
        streams = len(self.workspace.streams)
        colours = iter(self.theme.curves(streams + sum(map(len, self.metrics)))[streams:])
        for group in self.metrics:
            scale, values = loss_scale, np.concatenate([curve.y for curve in group])
            if not is_a_loss(group[0].label):
                is_share = 0 <= values.min() <= values.max() <= 1
                ends = np.append(values, (0, 1) if is_share else 0)
                scale = Scale(ends, 0, self.pixels[1], log=False, floor=loss_scale.bottom)
            for curve, colour in zip(group, colours, strict=False):
                heights = scale.heights(curve.y)
                lines.append((curve.x, heights, colour, Qt.PenStyle.DotLine))
                tags.append(Tag(last_known(heights), f"{curve.label} {format_number(curve.y[-1])}", colour))
        return lines, tags

    def describe(self, point: QPointF) -> str:
        stream = self.workspace.stream
        return (
            self._describe_step(self.workspace.axis.step(stream, point.x()))
            if stream and stream.steps
            else ""
        )

    def _describe_step(self, step: int) -> str:
        recording, stream = self.workspace.recording, self.workspace.stream
        assert recording is not None and stream is not None
        loss, measured, rate, global_step = (
            recording.values(stream, name, step, step + 1)[0, 0]
            for name in (LOSS, LOSS_STATUS, LEARNING_RATE, GLOBAL_STEP)
        )
        parts = [self.name_step(stream, step)]
        if measured:
            parts.append(f"loss {format_number(loss)}")
        metrics = examined.last_metrics(step) if (examined := self.workspace.examined) else {}
        parts += [f"{name} {format_number(value)}" for name, value in metrics.items()]
        if np.isfinite(rate):
            parts.append(f"learning rate {format_number(rate)}")
        if np.isfinite(global_step):
            parts.append(f"global_step {global_step:,.0f}")
        return "  ·  ".join(parts)
