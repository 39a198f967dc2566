"""The sizes of a gradient's elements over time, before and after clipping."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF

from gradviz.core.formatting import format_count, format_number
from gradviz.core.histograms import Histogram
from gradviz.core.statistics import CLIP_BOUND, Array, Status
from gradviz.presentation.series import APPLIED, BOUND, RAW
from gradviz.ui.panel import Context
from gradviz.ui.panels.plots.gutter import Tag
from gradviz.ui.panels.plots.step_plot import StepPlot
from gradviz.ui.state.curves import Curve, stream_curve
from gradviz.ui.state.distributions import Distributions, Sample
from gradviz.ui.state.scale import Scale
from gradviz.ui.state.signal import Signal

_LANE_PIXELS = 5  # To each side of a lane's middle.
_BAND_GAP = 8


class DistributionPlot(StepPlot):
    def __init__(self, context: Context, crosshair: Signal[float | None]) -> None:
        purpose = (
            "Histograms of the gradient's elements by size, on sampled steps: the stronger the colour, the "
            "more elements. Shows heavy tails, and what clipping cuts off."
        )
        super().__init__(context, "Distribution", purpose, crosshair)
        self.image = self.add(pg.ImageItem(axisOrder="row-major"))
        self.left.set_title("size of an element")
        self.samples: list[Sample] = []
        self._distributions = Distributions()
        self._starts: Array = np.empty(0)
        self._bands: list[tuple[str, Scale, list[Histogram | None]]] = []

    def restyle(self) -> None:
        super().restyle()
        colours = np.tile(np.array(self.theme["accent"].getRgb(), np.uint8), (256, 1))
        colours[:, 3] = np.arange(256)
        self.image.setLookupTable(colours)

    def draw_steps(self) -> str | None:
        workspace, (width, height) = self.workspace, self.pixels
        recording, stream = workspace.recording, workspace.stream
        wanted = workspace.plotted_rows
        wanted = wanted[workspace.catalog.streams[wanted] == (stream.id if stream else -1)]
        rows = workspace.without_cancelled(wanted)
        part = next(workspace.catalog.split(rows, [stream] if stream else []), None)
        if not recording or not part:
            return "None of these variables is differentiated."
        steps = workspace.axis.steps(part.stream, workspace.span)
        self.samples = self._distributions.between(recording, part, *steps)
        if not self.samples:
            return "These variables had no gradient on the sampled steps."
        self._starts = workspace.axis.positions(
            part.stream, np.array([sample.step for sample in self.samples])
        )
        bound = stream_curve(workspace, part.stream, CLIP_BOUND, width)
        self._lay_out(height, bound)
        first, last = workspace.span
        columns = np.zeros((height, len(self.samples) + 1))  # The last is for pixels before any sample.
        for _, scale, histograms in self._bands:
            octaves = _octaves(scale, height)
            for column, histogram in zip(columns.T, histograms, strict=False):
                if histogram:
                    _paint(column, histogram, scale, octaves)
        shown = np.searchsorted(self._starts, np.linspace(first, last, width), "right") - 1
        self.image.setImage((255 * columns).astype(np.uint8)[:, shown], autoLevels=False)
        self.image.setRect(QRectF(first, 0, last - first, height))
        self.set_ticks(self.left, [tick for _, scale, _ in self._bands for tick in scale.ticks()])
        self._draw_bound(bound)
        rows = rows[part.places]
        what = workspace.catalog.label(rows[0]) if len(rows) == 1 else format_count(len(rows), "variable")
        self.summary = f"the elements of {what}, on sampled steps" + self.note_cancelled(wanted)
        return None

    def describe(self, point: QPointF) -> str:
        stream, place = self.workspace.stream, int(np.searchsorted(self._starts, point.x(), "right")) - 1
        bands = [
            band for band in self._bands if point.y() <= max(band[1].top, *band[1].lanes.values(), 0) + 8
        ]
        if not stream or place < 0 or not bands or not (histogram := bands[-1][2][place]):
            return ""
        parts = [self.name_step(stream, self.samples[place].step)]
        octave = _octaves(bands[-1][1], self.pixels[1])[min(max(int(point.y()), 0), self.pixels[1] - 1)]
        if np.isfinite(octave) and (share := histogram.share(int(octave))):
            low = math.ldexp(1, int(octave))
            parts.append(f"{100 * share:.3g}% from {format_number(low)} to {format_number(2 * low)}")
        others = {"negative": histogram.negative, "zero": histogram.zero, "NaN/Inf": histogram.non_finite}
        parts += [f"{100 * share:.3g}% {name}" for name, share in others.items() if share]
        return "  ·  ".join(parts)

    def _draw_bound(self, bound: Curve) -> None:
        """No element outgrows a bound on the norm either."""
        stream = self.workspace.stream
        kind = stream.info.get("clip_kind", "") if stream else ""
        style = replace(BOUND, label="clip bound" if kind == "value" else f"{kind.replace('_', ' ')} bound")
        scales = [scale for _, scale, _ in self._bands] if np.isfinite(bound.y).any() else []
        self.set_lines([self.line(bound, scale, style) for scale in scales])
        bands = [Tag((scale.top + scale.bottom) / 2, name) for name, scale, _ in self._bands]
        self.gutter.show_tags(bands + [self.tag(bound, scale, style) for scale in scales])

    def _lay_out(self, height: int, bound: Curve) -> None:
        """Both bands get one range, so that they can be compared."""
        raw, applied = [sample.raw for sample in self.samples], [sample.applied for sample in self.samples]
        present = [histogram for histogram in raw + applied if histogram]
        ends = [
            end for histogram in present if len(histogram.by_octave) for end in _visible_octaves(histogram)
        ]
        sizes = np.ldexp(1.0, np.clip(np.array(ends, int), -1022, 1023))
        sizes = np.concatenate([sizes, bound.y[bound.y > 0]])
        if len(sizes):  # Whole decades, so that the axis has round labels however low the band is.
            decades = np.log10([sizes.min(), sizes.max()])
            sizes = 10.0 ** np.clip([np.floor(decades[0]), np.ceil(decades[1])], -307, 308)
        states = Status.ZERO * any(histogram.zero for histogram in present)
        states += Status.NON_FINITE * any(histogram.non_finite for histogram in present)
        stream = self.workspace.stream
        if not (stream and stream.info.get("clip_kind") and any(applied)):
            self._bands = [("gradient", Scale(sizes, states, height), raw)]
            return
        self._bands = [
            (RAW.label, Scale(sizes, states, height, floor=(height + _BAND_GAP) / 2), raw),
            (APPLIED.label, Scale(sizes, states, (height - _BAND_GAP) / 2), applied),
        ]


def _visible_octaves(histogram: Histogram) -> tuple[int, int]:
    """The smallest hundredth of the elements would take half of the plot, and says little."""
    sums = np.cumsum(histogram.by_octave)
    return histogram.lowest + int(np.searchsorted(sums, sums[-1] / 100)), histogram.lowest + len(sums)


def _octaves(scale: Scale, height: int) -> Array:
    """The octave at each row of pixels, or NaN outside the scale."""
    rows = np.arange(height) + 0.5
    at_one, at_two = scale.heights(np.array([1.0, 2.0]))
    inside = (rows >= scale.bottom) & (rows <= scale.top)
    return np.where(inside, np.floor((rows - at_one) / (at_two - at_one)), np.nan)


def _paint(column: Array, histogram: Histogram, scale: Scale, octaves: Array) -> None:
    def strength(shares: Array) -> Array:  # A single element must still show.
        return np.where(shares > 0, 0.1 + 0.9 * np.sqrt(shares / fullest), 0)

    fullest = max(histogram.by_octave.max(initial=0), histogram.zero, histogram.non_finite)
    places = octaves - histogram.lowest
    rows = np.flatnonzero((places >= 0) & (places < len(histogram.by_octave)))
    column[rows] = strength(histogram.by_octave[places[rows].astype(int)])
    for status, share in ((Status.ZERO, histogram.zero), (Status.NON_FINITE, histogram.non_finite)):
        if status in scale.lanes:
            middle = round(scale.lanes[status])
            column[max(0, middle - _LANE_PIXELS) : middle + _LANE_PIXELS] = strength(np.array(share))
