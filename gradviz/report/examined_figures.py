"""The PDF report's charts of terms, layers and metrics."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gradviz.core.formatting import format_number
from gradviz.presentation.charts import MOST_POINTS_TO_MARK, Chart
from gradviz.presentation.examined import TermShares
from gradviz.presentation.palette import palette
from gradviz.presentation.short_names import ShortNames
from gradviz.report.pages import QUIET, RULE, Sheet, legible

_HEIGHT = 90
_MOST_PLACES = 9


def draw_chart(pages: Sheet, chart: Chart) -> None:
    axes = _axes(pages, chart.title, f"{chart.note}. {chart.undrawn}", _HEIGHT, 44, len(chart.curves))
    names = ShortNames([curve.label for curve in chart.curves])
    for curve, colour in zip(chart.curves, palette().curves(len(chart.curves)), strict=True):
        style = ("--" if curve.dashed else "-") + "." * (len(curve.x) <= MOST_POINTS_TO_MARK)
        label = f" {legible(names.shorten(curve.label, 40))}"
        axes.plot(curve.x, chart.scaled(curve.y), style, color=colour, lw=0.7, ms=3, label=label)
    if chart.includes:
        axes.set_ylim(min(chart.includes) - 0.05, max(chart.includes) + 0.05)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=chart.log, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda at, _: format_number(10 ** min(at, 308) if chart.log else at))
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if chart.places:
        short, places = (
            ShortNames(chart.places),
            range(0, len(chart.places), math.ceil(len(chart.places) / _MOST_PLACES)),
        )
        axes.set_xticks(places, [legible(short.shorten(chart.places[at], 14)) for at in places])
    axes.annotate(
        chart.axis, (0, 0), (-10, -8.5), "axes fraction", "offset points", ha="right", size=6.5, c=QUIET
    )
    axes.grid(color=RULE, lw=0.3)
    _legend(axes, _HEIGHT)


def draw_shares(pages: Sheet, shares: TermShares) -> None:
    count, names = len(shares.layers), ShortNames(shares.layers)
    height = min(10 * count + 4, 300)
    note = f"share of each layer's gradient, on step {shares.step:,}."
    axes = _axes(pages, "Loss terms", note, height, 130, len(shares.terms))
    starts = np.cumsum(shares.shares, axis=1) - shares.shares
    for at, (term, colour) in enumerate(zip(shares.terms, palette().curves(len(shares.terms)), strict=True)):
        axes.barh(
            range(count), shares.shares[:, at], left=starts[:, at], color=colour, label=f" {legible(term)}"
        )
    rows = range(0, count, math.ceil(7.5 * count / height))
    axes.set_yticks(rows, [legible(names.shorten(shares.layers[row], 36)) for row in rows])
    axes.set(xlim=(0, 1), ylim=(count - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:.0%}")
    _legend(axes, height)


def _axes(pages: Sheet, title: str, note: str, height: float, indent: float, labels: int) -> Axes:
    legend_height = 10 * math.ceil(labels / 3)
    pages.need(height + legend_height + 55)
    pages.paragraph(title, 8, bold=True)
    pages.paragraph(note, 7, QUIET)
    axes = pages.axes(height, indent, below=20 + legend_height)
    axes.tick_params(labelsize=6.5, length=0, colors=QUIET)
    axes.spines[:].set_color(RULE)
    return axes


def _legend(axes: Axes, height: float) -> None:
    axes.legend(
        loc="upper left", bbox_to_anchor=(0, -14 / height), ncols=3, frameon=False, borderpad=0, fontsize=6
    )
