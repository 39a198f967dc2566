"""Which plots a report shows. The HTML and PDF reports each draw them in their own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradviz.core.findings import Finding
from gradviz.core.statistics import Status
from gradviz.presentation.charts import Chart
from gradviz.presentation.palette import curve_role
from gradviz.presentation.ranges import needs_log_axis
from gradviz.presentation.series import APPLIED, BOUND, RATE, RAW, SeriesStyle
from gradviz.report.digest import Curves, Digest, VariableRow, notable

MOST_LINES = 8


@dataclass(frozen=True)
class Line:
    style: SeriesStyle
    curves: Curves
    column: int = 0


@dataclass(frozen=True)
class PlotData:
    title: str
    digest: Digest
    lines: list[Line]
    log: bool = True
    marked_step: int | None = None


def norms_plot(digest: Digest) -> PlotData:
    return PlotData("Gradient norms", digest, _lines(digest, digest.rows))


def stream_plots(digest: Digest) -> list[PlotData]:
    """The plots of the stream as a whole, for which it has data."""
    plots = [total_plot(digest), single_plot("Loss", digest, digest.loss)]
    if np.fmin.reduce(digest.rate.low, axis=None) < np.fmax.reduce(digest.rate.high, axis=None):
        plots.append(single_plot("Learning rate", digest, digest.rate))
    return [plot for plot in plots if plot]


def single_plot(title: str, digest: Digest, curves: Curves) -> PlotData | None:
    style = RATE if curves is digest.rate else SeriesStyle(title.lower(), curve_role(0))
    plot = PlotData(title, digest, [Line(style, curves)], needs_log_scale(curves))
    return plot if curves.states.any() else None


def total_plot(digest: Digest) -> PlotData:
    total = [Line(RAW if digest.was_clipped else replace(RAW, label="gradient"), digest.total)]
    if digest.was_clipped:
        total.append(Line(APPLIED, digest.applied_total))
        # The other kinds of bound limit a tensor or an element, so they do not belong on this axis.
        if digest.stream.info.get("clip_kind") == "global_norm" and digest.bound.states.any():
            total.append(Line(BOUND, digest.bound))
    whole = len(digest.variables) == len(digest.stream.variables)
    return PlotData(f"Norm of {'all' if whole else 'the selected'} gradients together", digest, total)


def needs_log_scale(*curves: Curves) -> bool:
    low = np.fmin.reduce([curve.low for curve in curves], axis=None)
    return needs_log_axis(low, np.fmax.reduce([curve.high for curve in curves], axis=None))


def finding_chart(finding: Finding, digests: Sequence[Digest]) -> Chart | None:
    """Where there is one, it takes the place of `finding_plot`."""
    return next(filter(None, (digest.examined.chart_of(finding) for digest in digests)), None)


def finding_plot(finding: Finding, digests: Sequence[Digest]) -> PlotData | None:
    """The norms of a finding's variables, unless they would show nothing that its words do not."""
    named = set(finding.variables)
    for digest in sorted(digests, key=lambda digest: digest.stream.name != finding.stream):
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
    shown = notable([row for row in rows if not row.cancels] or rows, MOST_LINES)
    return [
        Line(SeriesStyle(row.variable.name, curve_role(number)), digest.norms, row.column)
        for number, row in enumerate(shown)
    ]
