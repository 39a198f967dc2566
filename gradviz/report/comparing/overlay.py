"""Both runs' curves on one step axis, for the HTML and PDF comparisons."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.comparison.comparer import Comparison, StreamComparison
from gradviz.comparison.pairing import LETTERS
from gradviz.core.formatting import format_names
from gradviz.core.progress import Progress, shares
from gradviz.core.statistics import LEARNING_RATE
from gradviz.presentation.palette import curve_role
from gradviz.presentation.series import SeriesStyle
from gradviz.recording.selection import ReportSelection
from gradviz.report.chunks import chunks
from gradviz.report.digest import STATE_NAMES, Curves, Digest, bins_for
from gradviz.report.plots import Line, PlotData, needs_log_scale


@dataclass(frozen=True)
class Overlay:
    stream: StreamComparison
    digests: list[Digest]

    def variable_plot(self, name: str) -> PlotData:
        curves = [(digest.norms, digest.columns[name]) for digest in self.digests]
        return self._plot(f"Gradient norm of {name}", curves, log=True)

    def stream_plots(self) -> list[PlotData]:
        """Those for which a run has data, and that say something."""
        plots = [self.plot("loss"), self._together("Norm of {} gradients together", "total")]
        if any(digest.was_clipped for digest in self.digests):
            plots.append(self.plot("clipping"))
        if any(parting.quantity == LEARNING_RATE for parting in self.stream.partings):
            plots.append(self.plot("rate"))
        return [plot for plot in plots if plot]

    def plot(self, name: str) -> PlotData | None:
        """One of `COMPARISON_PLOTS`. The norms are those of the variable that differs most."""
        if name == "norms":
            return self.variable_plot(self.stream.ranking[0].name) if self.stream.ranking else None
        if name == "clipping":
            return self._together("Norm of {} gradients together, after clipping", "applied_total")
        curves = [digest.loss if name == "loss" else digest.rate for digest in self.digests]
        return self._whole("Loss" if name == "loss" else "Learning rate", curves, needs_log_scale(*curves))

    def _together(self, title: str, curves: str) -> PlotData | None:
        whose = "all" if self.stream.pair.selection.variables is None else "the selected"
        return self._whole(title.format(whose), [getattr(digest, curves) for digest in self.digests], True)

    def _whole(self, title: str, curves: list[Curves], log: bool) -> PlotData | None:
        is_recorded = any(curve.states.any() for curve in curves)
        return self._plot(title, [(curve, 0) for curve in curves], log) if is_recorded else None

    def _plot(self, title: str, curves: list[tuple[Curves, int]], log: bool) -> PlotData:
        lines: list[Line] = []
        for letter, (own, column) in zip(LETTERS, curves, strict=True):
            # Both runs' marks share a lane, so the legend says whose they are.
            marks = [name for status, name in STATE_NAMES.items() if (own.states[:, column] & status).any()]
            label = f"{letter} (has {format_names(marks)})" if marks else letter
            lines.append(Line(SeriesStyle(label, curve_role(len(lines))), own, column))
        parted = min((parting.step for parting in self.stream.partings), default=None)
        return PlotData(title, self.digests[0], lines, log, parted)


def overlays(comparison: Comparison, progress: Progress, most_bins: int) -> list[Overlay]:
    streams = [stream for stream in comparison.streams if stream.pair.all_steps]
    widths = [len(stream.pair.selected(side)) for stream in streams for side in (0, 1)]
    bins, parts = bins_for(widths, most_bins), shares(progress, [width + 1 for width in widths])
    result = []
    for stream in streams:
        axis, digests = stream.pair.all_steps, []
        for side in stream.pair.sides:
            start, stop = (max(0, edge - side.offset) for edge in (axis.start, axis.stop))
            own = ReportSelection(comparison.selection.variables, start, stop)
            digests.append(Digest(side.recording, side.stream, own, bins, axis, side.offset))
            share = next(parts)
            for chunk in chunks(side.recording, side.stream, own, share) if own.steps(side.stream) else ():
                digests[-1].add(chunk)
        result.append(Overlay(stream, digests))
    return result
