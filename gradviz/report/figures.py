"""The plots, heatmap and graph of the PDF report and of pictures."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Array, Status
from gradviz.presentation.palette import curve_role, palette, rgb
from gradviz.presentation.short_names import ShortNames
from gradviz.presentation.states import STATE_COLOURS, pattern_holes
from gradviz.report.digest import STATE_NAMES, Digest
from gradviz.report.drawing import Drawing, Shape
from gradviz.report.pages import HEIGHT, INK, QUIET, RULE, SUNKEN, WIDTH, Sheet, legible
from gradviz.report.plots import PlotData

_COLOURS = palette().colours
TONES = {"error": _COLOURS["error"], "warning": _COLOURS["warning"], "clear": _COLOURS["good"]}
_SHADES = palette().ramp(256)
_MARKERS = {Status.NON_FINITE: "x", Status.ZERO: "_", Status.NONE: "o"}
_LANE = 0.09  # Of the plot's height.
_HEATMAP_PIXELS = 3  # For each point.


def draw_plot(pages: Sheet, plot: PlotData, height: float = 110) -> None:
    named = len(plot.lines) > 1 or plot.lines[0].curves is plot.digest.norms
    legend_height = 10 * math.ceil(len(plot.lines) / 3) if named else 0
    pages.need(height + legend_height + 45)
    pages.paragraph(plot.title, 8, bold=True)
    axes = pages.axes(height, indent=44, below=20 + legend_height)
    steps = _step_axis(axes, plot.digest)
    names = _short_names(plot.digest)
    for line in plot.lines:
        colour = _COLOURS[line.style.colour]
        # Logarithms on a linear axis: matplotlib's log axis overflows on a gradient that explodes.
        edges = (line.curves.low[:, line.column], line.curves.high[:, line.column])
        low, high = (np.log10(np.where(edge > 0, edge, np.nan)) if plot.log else edge for edge in edges)
        label, style = legible(names.shorten(line.style.label, 40)), "--" if line.style.dashed else "-"
        drawn = np.isfinite(np.pad(high, 1, constant_values=np.nan))
        alone = list(drawn[1:-1] & ~drawn[:-2] & ~drawn[2:])
        axes.plot(
            steps, high, style, color=colour, lw=0.7, label=f" {label}", marker=".", ms=2, markevery=alone
        )
        if plot.digest.bin_steps > 1:
            axes.fill_between(steps, low, high, color=colour, alpha=0.3, lw=0)
    _value_axis_and_lanes(axes, plot, steps)
    if plot.marked_step is not None:
        axes.axvline(plot.marked_step, color=INK, lw=0.5, ls=":")
    if named:
        corner = (0, -14 / height)
        axes.legend(loc="upper left", bbox_to_anchor=corner, ncols=3, frameon=False, borderpad=0, fontsize=6)


def _short_names(digest: Digest) -> ShortNames:
    return ShortNames([variable.name for variable in digest.variables])


def _step_axis(axes: Axes, digest: Digest) -> Array:
    """Return the step at the middle of each bin."""
    axes.set_xlim(digest.steps.start - 0.5, digest.steps.start + digest.bins * digest.bin_steps - 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(labelsize=6.5, length=0, colors=QUIET)
    axes.spines[:].set_color(RULE)
    axes.annotate(
        "step", (0, 0), (-14, -8.5), "axes fraction", "offset points", ha="right", size=6.5, c=QUIET
    )
    return digest.steps.start - 0.5 + (np.arange(digest.bins) + 0.5) * digest.bin_steps


def _value_axis_and_lanes(axes: Axes, plot: PlotData, steps: Array) -> None:
    states = np.bitwise_or.reduce([line.curves.states[:, line.column] for line in plot.lines])
    lanes = [status for status in (Status.NONE, Status.ZERO, Status.NON_FINITE) if (states & status).any()]
    above = int(Status.NON_FINITE in lanes)
    below = len(lanes) - above
    low, high = axes.get_ylim()
    whole = (high - low) / (1 - _LANE * len(lanes))
    ticks = MaxNLocator(5, integer=plot.log, steps=[1, 2, 5, 10]).tick_values(low, high)
    if plot.log and high - low < 1:  # Too narrow for powers of ten.
        norms = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(10**low, 10**high)
        ticks = [math.log10(norm) for norm in norms if norm > 0]
    drawable = (states & Status.OK).any()
    axes.set_yticks([tick for tick in ticks if drawable and low <= tick <= high])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda at, _: format_number(10**at if plot.log else at)))
    axes.set_ylim(low - whole * _LANE * below, high + whole * _LANE * above)
    axes.grid(color=RULE, lw=0.3)
    for index, status in enumerate(lanes):
        broken = status == Status.NON_FINITE
        place, colour = (1 - _LANE / 2, TONES["error"]) if broken else (_LANE * (index + 0.5), INK)
        at = np.flatnonzero(states & status)
        at = at[np.diff(at * 80 // len(steps), prepend=-1) > 0]  # As many marks as fit side by side.
        style: dict[str, Any] = {
            "color": colour,
            "mfc": "none",
            "ms": 3.5,
            "mew": 0.7,
            "transform": axes.get_xaxis_transform(),
        }
        axes.plot(steps[at], np.full(len(at), place), _MARKERS[status], scalex=False, scaley=False, **style)
        axes.text(
            -0.008, place, STATE_NAMES[status], transform=axes.transAxes, ha="right", va="center", c=colour
        )


def draw_flow(pages: Sheet, digest: Digest) -> None:
    """A row for each variable, in the model's order. A state that is not a number is written out."""
    rows, names = digest.rows, _short_names(digest)
    pages.paragraph("Gradient norm through the model: the last step, and the range of all", 8, bold=True)
    height = min(10 * len(rows) + 10, 600)
    axes = pages.axes(height, indent=130, below=18)
    last = [row.last.norm if row.last.status == Status.OK else math.nan for row in rows]
    lows, highs, lasts = np.log10([[row.lowest for row in rows], [row.highest for row in rows], last])
    for values in (lows, highs, lasts):
        values[list(digest.cancelled)] = math.nan
    places, stride = np.arange(len(rows)), math.ceil(7.5 * len(rows) / height)
    axes.hlines(places, lows, highs, color=_COLOURS[curve_role(0)], alpha=0.35, lw=3 / stride)
    axes.plot(lasts, places, "o", color=_COLOURS[curve_role(0)], ms=3 / math.sqrt(stride))
    for start in places[::stride]:
        seen = {row.last.status for row in rows[start : start + stride]}
        states = [name for status, name in STATE_NAMES.items() if status in seen]
        colour = TONES["error" if Status.NON_FINITE in seen else "warning"]
        if not states and rows[start].cancels:
            states, colour = ["cancels"], QUIET
        if states:
            axes.text(
                1.01, start, ", ".join(states), c=colour, va="center", transform=axes.get_yaxis_transform()
            )
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(
        places[::stride], [legible(names.shorten(row.variable.name, 36)) for row in rows[::stride]]
    )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: format_number(10 ** min(at, 308))))
    axes.xaxis.set_visible(bool(np.isfinite(highs).any()))
    axes.tick_params(labelsize=6, length=0, colors=QUIET)
    axes.spines[:].set_color(RULE)
    axes.grid(axis="x", color=RULE, lw=0.3)


def draw_heatmap(pages: Sheet, digest: Digest) -> None:
    count, names = len(digest.variables), _short_names(digest)
    height, indent = min(9 * count, 300), 130
    pages.need(height + 75)
    pages.paragraph("Every variable, every step", 8, bold=True)
    axes = pages.axes(height, indent, below=18)
    _step_axis(axes, digest)
    pixels = _heatmap_pixels(digest, int(WIDTH - indent) * _HEATMAP_PIXELS, height * _HEATMAP_PIXELS)
    axes.imshow(pixels, aspect="auto", interpolation="none", extent=(*axes.get_xlim(), count - 0.5, -0.5))
    rows = range(0, count, math.ceil(7.5 * count / height))
    axes.set_yticks(rows, [legible(names.shorten(digest.variables[row].name, 36)) for row in rows], size=6)

    key = pages.axes(6, WIDTH - 150, below=2)
    key.imshow(_SHADES[None], aspect="auto", extent=(0, 1, 0, 1))
    low, high = digest.scale.ends or ("–", "–")
    key.set_xticks([0.1, 0.9], [f"≤ {low}", f"≥ {high}"], size=6.5)
    marks = (
        "Pale: cancels.  " * bool(digest.cancelled)
        + "Striped: None.  Dotted: exactly zero.  Red, crossed: NaN or Inf."
    )
    key.set_yticks([0.5], [f"{marks}  Norm:"], size=6.5)
    key.tick_params(length=0, colors=QUIET)
    key.spines[:].set_visible(False)
    pages.skip(16)


def _heatmap_pixels(digest: Digest, width: int, height: int) -> Array:
    """Cells that share a pixel show their worst state, or else their highest norm."""
    shares, states = digest.scale.shares(digest.norms.high.T), digest.norms.states.T.copy()
    cancelled = list(digest.cancelled)
    shares[cancelled] = np.where(states[cancelled] & (Status.OK | Status.ZERO), -1, np.nan)
    states[cancelled] &= Status.NONE | Status.NON_FINITE
    for axis, size in enumerate((height, width)):
        starts = np.arange(size) * shares.shape[axis] // size
        shares, states = np.fmax.reduceat(shares, starts, axis), np.bitwise_or.reduceat(states, starts, axis)
    pixels: Array = _SHADES[np.round(255 * np.fmax(shares, 0)).astype(int)]
    pixels[np.isnan(shares)], pixels[shares < 0] = rgb(_COLOURS["panel"]), rgb(_COLOURS["cancelled"])
    for status, colour in STATE_COLOURS.items():
        cells = (states & status) > 0
        pixels[cells] = rgb(_COLOURS[colour])
        pixels[pattern_holes(status, cells)] = rgb(_COLOURS["panel"])
    return pixels


def draw_graph(pages: Sheet, drawing: Drawing) -> None:
    """A graph that is wider than the page continues below, like a line of text."""
    laid = drawing.layout
    scale = min(0.5, (HEIGHT - 40) / laid.height)
    closed = [(box.x, box.x + box.width + 10) for box in laid.boxes if not box.is_open]
    cuts = [0.0]
    while (limit := cuts[-1] + WIDTH / scale) < laid.width:
        gaps = [stop for _, stop in closed if cuts[-1] < stop <= limit]
        cuts.append(max((at for at in gaps if not any(a < at < b for a, b in closed)), default=limit))
    pages.need(laid.height * scale + 25)
    pages.paragraph("Graph: each box has its gradient norm on the last step", 8, bold=True)
    for start, stop in pairwise([*cuts, laid.width]):
        axes = pages.axes(laid.height * scale, below=4)
        axes.set(xlim=(start, start + WIDTH / scale), ylim=(laid.height, 0))
        axes.set_axis_off()
        for shape in drawing.shapes:
            if shape.box.x < stop and shape.box.x + shape.box.width > start:
                _draw_shape(axes, shape, scale, start)
        for route in laid.routes:
            xs, ys = zip(*route.points, strict=True)
            if min(xs) < stop and max(xs) > start:
                axes.plot(xs, ys, color=QUIET, lw=scale)
                axes.plot(xs[-1] - 3, ys[-1], ">", color=QUIET, ms=5 * scale, mew=0)
        axes.add_patch(Rectangle((stop, 0), WIDTH / scale, laid.height, color="white", zorder=5))
    pages.skip(8)


def _draw_shape(axes: Axes, shape: Shape, scale: float, start: float) -> None:
    box = shape.box
    tone = {Status.NONE: TONES["warning"], Status.NON_FINITE: TONES["error"]}.get(shape.status)
    edge = TONES["error"] if shape.findings else RULE if box.is_open else tone or QUIET
    dashes = "--" if shape.status == Status.NONE and not box.is_open else "-"
    fill, width = SUNKEN if box.is_open else "white", scale * (2.5 if shape.findings else 1)
    axes.add_patch(Rectangle((box.x, box.y), box.width, box.height, fc=fill, ec=edge, ls=dashes, lw=width))
    left, right = max(box.x, start) + 14, box.x + box.width - 7
    axes.text(left, box.y + 17, legible(shape.label), size=12 * scale, color=QUIET if box.is_open else INK)
    if shape.findings:
        axes.text(right, box.y - 3, f"finding {min(shape.findings)}", size=10 * scale, color=edge, ha="right")
    if not box.is_open:
        axes.text(left, box.y + 35, legible(shape.kind), size=10.5 * scale, color=QUIET)
        axes.text(right, box.y + 35, shape.reading, size=10.5 * scale, color=tone or INK, ha="right")
        if shape.colour:
            axes.add_patch(Rectangle((box.x, box.y), 8, box.height, color=shape.colour, lw=0))
