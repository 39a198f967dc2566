"""Every stream's loss, and the learning rate."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPointF, Qt

from gradviz.core.formatting import format_number
from gradviz.core.statistics import GLOBAL_STEP, LEARNING_RATE, LOSS, LOSS_STATUS
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.plot import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Curve, last_known, loss_marks, stream_curve
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal

_LOG_RATIO = 30  # A loss that spans more is drawn on a log scale.


class LossPlot(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = "The loss; and, dashed, the learning rate on a scale of its own that starts at zero."
        super().__init__(context, "Loss", purpose, crosshair)
        self.curves: list[Curve] = []

    def draw_steps(self) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        streams = [one for one in workspace.streams if one.steps]
        self.curves = [stream_curve(workspace, one, LOSS, width) for one in streams]
        marks, values = loss_marks(workspace, width), np.concatenate([one.y for one in self.curves])
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        scale = Scale(values, sum(marks), height, log=bool(low > 0 and high > low * _LOG_RATIO))
        lines, tags = [], []
        for stream, curve, colour in zip(streams, self.curves, self.theme.curves(len(streams)), strict=True):
            lines.append((curve.x, scale.heights(curve.y), colour, Qt.PenStyle.SolidLine))
            tags.append(
                Tag(scale.height(last_known(curve.y)), stream.name if len(streams) > 1 else "loss", colour)
            )
        self.summary = ""
        if (current := workspace.stream) and current.steps:
            rate = stream_curve(workspace, current, LEARNING_RATE, width // 2)
            if (peak := np.fmax.reduce(rate.y)) > 0:
                heights = scale.bottom + rate.y / peak * (scale.top - scale.bottom)
                lines.append((rate.x, heights, self.theme["muted"], Qt.PenStyle.DashLine))
                tags.append(Tag(last_known(heights), "learning rate", self.theme["muted"]))
            self.summary = self._describe_step(workspace.step)
        self.set_lines(lines)
        self.set_marks(marks, scale)
        self.set_ticks(self.left, scale.ticks())
        self.gutter.show_tags(tags)
        return None if marks or any(np.isfinite(line[1]).any() for line in lines) else "No loss was recorded."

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
        if np.isfinite(rate):
            parts.append(f"learning rate {format_number(rate)}")
        if np.isfinite(global_step):
            parts.append(f"global_step {global_step:,.0f}")
        return "  ·  ".join(parts)
