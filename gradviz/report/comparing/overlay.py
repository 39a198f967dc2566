"""Both runs' curves on one step axis, for the HTML and PDF comparisons."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.report.chunks import chunks
from gradviz.report.comparing.comparison import Comparison, StreamComparison
from gradviz.report.comparing.pairing import LETTERS
from gradviz.report.digest import Curves, Digest, bins_for
from gradviz.report.plots import Line, Plot, needs_log_scale
from gradviz.report.progress import Progress, shares
from gradviz.report.selection import ReportSelection


@dataclass(frozen=True)
class Overlay:
    stream: StreamComparison
    digests: list[Digest]

    def variable_plot(self, name: str) -> Plot:
        lines = [
            Line(letter, digest.norms, digest.columns[name])
            for letter, digest in zip(LETTERS, self.digests, strict=True)
        ]
        return self._plot(f"Gradient norm of {name}", lines, log=True)

    def stream_plots(self) -> list[Plot]:
        """Those for which a run has data."""
        a, b = self.digests
        plots = []
        if a.loss.states.any() or b.loss.states.any():
            plots.append(self._both("Loss", a.loss, b.loss, needs_log_scale(a.loss, b.loss)))
        whose = "all" if self.stream.pair.selection.variables is None else "the selected"
        if a.variables or b.variables:
            plots.append(self._both(f"Norm of {whose} gradients together", a.total, b.total))
        if a.was_clipped or b.was_clipped:
            plots.append(self._both("The same after clipping", a.applied_total, b.applied_total))
        if any(parting.quantity == "learning_rate" for parting in self.stream.partings):
            plots.append(self._both("Learning rate", a.rate, b.rate, needs_log_scale(a.rate, b.rate)))
        return plots

    def _both(self, title: str, a: Curves, b: Curves, log: bool = True) -> Plot:
        return self._plot(title, [Line("A", a), Line("B", b)], log)

    def _plot(self, title: str, lines: list[Line], log: bool) -> Plot:
        parted = min((parting.step for parting in self.stream.partings), default=None)
        return Plot(title, self.digests[0], lines, log, parted)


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
            digests.append(Digest(side.stream, own, bins, axis, side.offset))
            share = next(parts)
            for chunk in chunks(side.recording, side.stream, own, share) if own.steps(side.stream) else ():
                digests[-1].add(chunk)
        result.append(Overlay(stream, digests))
    return result
