"""Which plots a report shows. The HTML and PDF reports each draw them in their own way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.statistics import Status
from gradviz.report.digest import Curves, Digest, VariableRow, notable

MOST_LINES = 8
LINE_COLOURS = ("#2f7ed8", "#e8830c", "#1a9e77", "#b65fcf", "#17a2b8", "#a98a00", "#d9568f", "#7d8794")
# Viridis, which keeps its order in grey and for colour-blind readers.
RAMP = ("#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#fde725")


@dataclass(frozen=True)
class Line:
    label: str
    curves: Curves
    column: int = 0
    dashed: bool = False


@dataclass(frozen=True)
class PlotData:
    title: str
    digest: Digest
    lines: list[Line]
    log: bool = True
    marked_step: int | None = None


@dataclass(frozen=True)
class ColourScale:
    """Norms on a log scale, from 10 ** `low` to 10 ** `high`."""

    low: int
    high: int

    @classmethod
    def of(cls, digest: Digest) -> ColourScale:
        drawable = digest.norms.high[digest.norms.high > 0]
        if not drawable.size:
            return cls(-1, 0)
        # A few extreme cells must not flatten all the rest.
        low, high = np.percentile(np.log10(drawable), [0.2, 99.8])
        return cls(math.floor(low), max(math.ceil(high), math.floor(low) + 1))

    def share(self, norm: float) -> float:
        return min(1.0, max(0.0, (math.log10(norm) - self.low) / (self.high - self.low)))

    def colour(self, norm: float) -> str:
        place = self.share(norm) * (len(RAMP) - 1)
        stops = np.array([list(bytes.fromhex(stop[1:])) for stop in RAMP])
        return "#" + bytes(round(np.interp(place, range(len(RAMP)), channel)) for channel in stops.T).hex()


def norms_plot(digest: Digest) -> PlotData:
    return PlotData("Gradient norms", digest, _lines(digest, digest.rows))


def stream_plots(digest: Digest) -> list[PlotData]:
    """The plots of the stream as a whole, for which it has data."""
    plots = [total_plot(digest), single_plot("Loss", digest, digest.loss)]
    if np.fmin.reduce(digest.rate.low, axis=None) < np.fmax.reduce(digest.rate.high, axis=None):
        plots.append(single_plot("Learning rate", digest, digest.rate))
    return [plot for plot in plots if plot]


def single_plot(title: str, digest: Digest, curves: Curves) -> PlotData | None:
    plot = PlotData(title, digest, [Line(title.lower(), curves)], needs_log_scale(curves))
    return plot if curves.states.any() else None


def total_plot(digest: Digest) -> PlotData:
    total = [Line("before clipping" if digest.was_clipped else "gradient", digest.total)]
    if digest.was_clipped:
        total.append(Line("applied", digest.applied_total))
        # The other kinds of bound limit a tensor or an element, so they do not belong on this axis.
        if digest.stream.info.get("clip_kind") == "global_norm" and digest.bound.states.any():
            total.append(Line("bound", digest.bound, dashed=True))
    whole = len(digest.variables) == len(digest.stream.variables)
    return PlotData(f"Norm of {'all' if whole else 'the selected'} gradients together", digest, total)


def needs_log_scale(*curves: Curves) -> bool:
    low = np.fmin.reduce([one.low for one in curves], axis=None)
    return bool(0 < low < np.fmax.reduce([one.high for one in curves], axis=None) / 50)


def finding_plot(finding: Finding, digests: Sequence[Digest]) -> PlotData | None:
    """The norms of a finding's variables, unless they would show nothing that its words do not."""
    named = set(finding.variables)
    for digest in sorted(digests, key=lambda one: one.stream.name != finding.stream):
        rows = [row for row in digest.rows if row.variable.name in named]
        if not rows:
            continue
        if len(digest.steps) < 2 or all(row.counts[Status.NONE] == row.steps for row in rows):
            return None
        step = finding.first_step if finding.first_step in digest.steps[1:] else None
        if finding.kind == "over_clipping":
            together = total_plot(digest)
            return PlotData(together.title, digest, together.lines, marked_step=step)
        title = "Gradient norms" + (f" of {MOST_LINES} of these variables" if rows[MOST_LINES:] else "")
        return PlotData(title, digest, _lines(digest, rows), marked_step=step)
    return None


def _lines(digest: Digest, rows: list[VariableRow]) -> list[Line]:
    return [Line(row.variable.name, digest.norms, row.column) for row in notable(rows, MOST_LINES)]
