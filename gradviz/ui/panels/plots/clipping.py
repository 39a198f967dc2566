"""What clipping did: the raw norm against the applied one, the bound, and the share that was clipped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from gradviz.core import statistics as series
from gradviz.core.formatting import format_count, format_number
from gradviz.presentation.series import APPLIED, BOUND, RAW
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.catalog import StreamRows
from gradviz.ui.state.clip_preview import ClipPreview
from gradviz.ui.state.curves import Clipping, clipped_norm, clipping, last_known, mean_known
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal
from gradviz.ui.state.workspace import Change
from gradviz.ui.widgets import add_keys

_KINDS = {"value": "clipped by value", "norm": "clipped by norm", "global_norm": "clipped by global norm"}
_KEY_FACTOR = 1.25


class ClippingPlot(StepPlot):
    watches = StepPlot.watches | Change.DEBUG

    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = (
            "The gradient before and after clipping. Shows how often, and by how much, clipping steps in."
        )
        super().__init__(context, "Clipping", purpose, crosshair)
        self._share = self.add(pg.PlotCurveItem())
        self.shown: Clipping | None = None
        self.handle = self.add(pg.InfiniteLine(angle=0, movable=True), 7)  # The bound, to try another.
        self.handle.addMarker("<|>", 0.97, 9)
        self.handle.setCursor(Qt.CursorShape.SizeVerCursor)
        self.handle.sigDragged.connect(self._drag)
        self._preview = ClipPreview()
        self._scale: Scale | None = None
        self._bound = np.nan
        add_keys(
            self.canvas,
            {
                "Up": lambda: self._try(self._bound * _KEY_FACTOR),
                "Down": lambda: self._try(self._bound / _KEY_FACTOR),
            },
        )

    def restyle(self) -> None:
        super().restyle()
        self.handle.setPen(pg.mkPen(self.theme["muted"], style=Qt.PenStyle.DotLine))
        self.handle.setHoverPen(pg.mkPen(self.theme["accent"], width=2))

    def draw_steps(self) -> str | None:
        width, height = self.pixels
        if not (part := self._part()):
            return "None of these variables is differentiated."
        self.shown = found = clipping(self.workspace, part, width)
        kind = str(part.stream.info.get("clip_kind"))
        band = max(20.0, height * 0.18)
        values = np.concatenate([found.raw.y, found.applied.y, found.bound.y])
        scale = Scale(values, sum(found.marks), height, floor=band + 16)
        bound = replace(BOUND, label="bound per element") if kind == "value" else BOUND
        named = (found.raw, RAW), (found.applied, APPLIED), (found.bound, bound)
        self.set_lines([self.line(curve, scale, style) for curve, style in named])
        shares = 4 + band * np.nan_to_num(found.fraction.y)
        fill = self.theme.faded("muted", 0.3)
        self._share.setData(found.fraction.x, shares, pen=self.theme["muted"], fillLevel=4, brush=fill)
        self.set_marks(found.marks, scale)
        self.set_ticks(self.left, [*scale.ticks(), (4, "0%"), (4 + band, "100%")])
        tags = [self.tag(curve, scale, style) for curve, style in named]
        self.gutter.show_tags([*tags, Tag(4 + band / 2, "clipped fraction", self.theme["muted"])])
        count = format_count(len(part.columns), "variable")
        what = (
            count
            if len(part.columns) == 1
            else f"largest of {count}"
            if kind == "norm"
            else f"{count} together"
        )
        self.summary = f"{_KINDS.get(kind, 'no clipping')}  ·  {what}" + ("" if found.exact else ", at most")
        self._place_handle(found, scale)
        return None

    def _place_handle(self, found: Clipping, scale: Scale) -> None:
        """Where nothing is clipped yet, it waits at the largest norm."""
        trial, workspace = self.runner.debugger.trial, self.workspace
        largest = float(np.fmax.reduce(found.raw.y, initial=np.nan))
        known = [trial[1] if trial else np.nan, last_known(found.bound.y), largest]
        self._scale, self._bound = scale, next((value for value in known if value > 0), np.nan)
        is_export = self.testAttribute(Qt.WidgetAttribute.WA_DontShowOnScreen)
        self.handle.setVisible(bool(self._bound > 0) and not is_export)
        if self._bound > 0 and not self.handle.moving:
            self.handle.setBounds((0, self.pixels[1]))
            self.handle.setValue(min(max(scale.height(self._bound), scale.bottom), scale.top))
        if trial and workspace.recording and workspace.stream and not is_export:
            self.summary = self._preview.describe(workspace.recording, workspace.stream, *trial)

    def _drag(self) -> None:
        if self._scale:
            at_one, at_ten = self._scale.height(1), self._scale.height(10)
            self._try(10 ** min((self.handle.value() - at_one) / (at_ten - at_one), 300))

    def _try(self, bound: float) -> None:
        debugger, stream = self.runner.debugger, self.workspace.stream
        if stream and 0 < bound < np.inf:
            kind = debugger.trial[0] if debugger.trial else stream.info.get("clip_kind", "global_norm")
            self._bound = float(f"{bound:.3g}")
            debugger.try_clipping((kind, self._bound))

    def describe(self, point: QPointF) -> str:
        recording, part = self.workspace.recording, self._part()
        if not recording or not part or self.handle.moving:
            return ""
        step = self.workspace.axis.step(part.stream, point.x())
        raw, applied, fractions, states = (
            recording.values(part.stream, name, step, step + 1, part.columns)[0]
            for name in (series.GRAD_NORM, series.APPLIED_NORM, series.CLIPPED_FRACTION, series.STATUS)
        )
        parts = [self.name_step(part.stream, step)]
        if (states & series.Status.NON_FINITE).any():
            return f"{parts[0]}  ·  NaN/Inf"
        bound = recording.values(part.stream, series.CLIP_BOUND, step, step + 1)[0, 0]
        numbers = {
            "raw": clipped_norm(part.stream, raw),
            "applied": clipped_norm(part.stream, applied),
            "bound": bound,
        }
        parts += [
            f"{name} {format_number(float(value))}" for name, value in numbers.items() if not np.isnan(value)
        ]
        if not np.isnan(share := float(mean_known(fractions))):
            parts.append(f"clipped {100 * share:.3g}%")
        return "  ·  ".join(parts)

    def _part(self) -> StreamRows | None:
        workspace = self.workspace
        return next(
            workspace.catalog.split(workspace.plotted_rows, [workspace.stream] if workspace.stream else []),
            None,
        )
