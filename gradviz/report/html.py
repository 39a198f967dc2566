"""One offline page. Its words, tables and graph are plain markup; a script draws the plots."""

from __future__ import annotations

import base64
import hashlib
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gradviz import __version__
from gradviz.core.formatting import format_count, format_shape
from gradviz.core.progress import Progress, unheard
from gradviz.core.resources import resource
from gradviz.core.statistics import Array
from gradviz.diagnosis.overview import (
    advice_and_test,
    finding_details,
    finding_place,
    finding_title,
    overview,
)
from gradviz.presentation.charts import MOST_POINTS_TO_MARK, Chart
from gradviz.presentation.examined_tables import examined_tables, format_share
from gradviz.presentation.palette import curve_role, palette
from gradviz.presentation.short_names import ShortNames
from gradviz.presentation.states import STATE_COLOURS, STATE_TILES
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.digest import MOST_BINS, TABLE_HEADINGS, Curves, Digest, digests
from gradviz.report.drawing import drawings
from gradviz.report.plots import (
    PlotData,
    finding_chart,
    finding_plot,
    norms_plot,
    stream_plots,
)

_SCRIPTS = ("chart.js", "plot.js", "samples.js", "heatmap.js", "table.js", "graph.js", "theme.js", "page.js")
_MOST_GRAPH_NODES = 900
_LONGEST_LABEL = 36
_LONGEST_PLACE = 13


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    path.write_text(render(recording, selection, progress), encoding="utf-8")


def render(
    recording: Recording, selection: ReportSelection | None = None, progress: Progress = unheard
) -> str:
    """Return the whole page."""
    selection = selection or ReportSelection()
    selection.check(recording)
    found = digests(recording, selection, progress)
    plotted = {variable.name for digest in found for variable in digest.variables}

    def plotted_as(plot: PlotData) -> dict[str, Any]:
        return plot_data(plot, all_curves(plot.digest), found.index(plot.digest))

    return fill_page(
        "report.html",
        _SCRIPTS,
        [_stream_data(digest) for digest in found],
        about=overview(recording, selection),
        findings=[
            {
                "it": finding,
                "title": finding_title(finding),
                "details": finding_details(finding, recording),
                "place": finding_place(finding),
                "chart": chart_data(chart) if (chart := finding_chart(finding, found)) else None,
                "plot": plotted_as(plot) if (plot := finding_plot(finding, found)) else None,
            }
            for finding in recording.findings
        ],
        streams=[
            {
                "digest": digest,
                "drawings": drawings(recording, digest, _MOST_GRAPH_NODES // len(found)),
                "charts": [chart_data(chart) for chart in digest.examined.charts()],
                "shares": digest.examined.term_shares(),
                "tables": examined_tables(digest.examined),
                "norms": plotted_as(norms_plot(digest)),
                "plots": [plotted_as(plot) for plot in stream_plots(digest)],
            }
            for digest in found
        ],
        others=[variable for variable in selection.listed(recording) if variable.name not in plotted],
        headings=TABLE_HEADINGS,
    )


def fill_page(template: str, scripts: Sequence[str], curves: list[dict[str, Any]], **values: Any) -> str:
    licence = f"/* uPlot, which draws the axes and lines:\n\n{_read('uplot/LICENSE')}*/"
    library = _read("uplot/uPlot.iife.min.js").partition("\n")[2]  # The licence takes its banner's place.
    script = "\n".join([_read("data.js"), licence, library, *map(_read, scripts)])
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        advice_and_test=advice_and_test,
        share=format_share,
        colour=_curve_colour,
        counted=format_count,
        shape=format_shape,
        px=lambda value: f"{value:.1f}",
        shade=palette().shade,
    )
    page = environment.get_template(template).render(
        **values,
        data=_looks() | {"streams": curves},
        ramp=palette().scales["ramp"],
        style="\n".join([_read("uplot/uPlot.min.css"), _colour_variables(), _read("report.css")]),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    return page.encode("utf-8", "backslashreplace").decode()


def _looks() -> dict[str, object]:
    states = [
        {"state": status, "colour": colour, "holes": STATE_TILES[status].astype(int).tolist()}
        for status, colour in STATE_COLOURS.items()
    ]
    return {
        "shades": palette().ramp(256).tolist(),
        "states": states,
        "curveColours": len(palette().scales["curves"]),
    }


def _colour_variables() -> str:
    light, dark = (
        " ".join(f"--{role}: {colour};" for role, colour in palette(theme).colours.items())
        for theme in ("light", "dark")
    )
    return f":root {{ {light} }}\n@media screen {{ :root.dark {{ {dark} }} }}"


def _read(name: str) -> str:
    return resource("report", name).read_text(encoding="utf-8")


def all_curves(digest: Digest) -> list[Curves]:
    return [digest.norms, digest.total, digest.applied_total, digest.bound, digest.loss, digest.rate]


def plot_data(plot: PlotData, curves: list[Curves], stream: int) -> dict[str, Any]:
    """`curves` are those that the page holds for this stream."""
    lines = [
        {
            "label": line.style.label,
            "colour": line.style.colour,
            "curve": sum(curve.low.shape[1] for curve in curves[: curves.index(line.curves)]) + line.column,
            "dashed": line.style.dashed,
        }
        for line in plot.lines
    ]
    return {"title": plot.title, "stream": stream, "lines": lines, "log": plot.log, "mark": plot.marked_step}


def _curve_colour(number: int) -> str:
    return curve_role(number % len(palette().scales["curves"]))


def chart_data(chart: Chart) -> dict[str, Any]:
    """The curves share their positions, with None where one has nothing to draw."""
    curves = [curve.thinned(MOST_BINS) for curve in chart.curves]
    x = np.unique(np.concatenate([np.arange(len(chart.places)), *(curve.x for curve in curves)]))
    lines = []
    for number, curve in enumerate(curves):
        known = dict(zip(curve.x.tolist(), chart.scaled(curve.y).tolist(), strict=True))
        values = [
            None if math.isnan(value := known.get(at, math.nan)) else float(f"{value:.6g}")
            for at in x.tolist()
        ]
        lines.append(
            {"label": curve.label, "colour": _curve_colour(number), "dashed": curve.dashed, "values": values}
        )
    short = ShortNames(chart.places)
    return {
        "title": chart.title,
        "note": f"{chart.note}. {chart.undrawn}",
        "axis": chart.axis,
        "places": list(chart.places),
        "labels": [short.shorten(place, _LONGEST_PLACE) for place in chart.places],
        "log": chart.log,
        "includes": list(chart.includes),
        "dotted": len(x) <= MOST_POINTS_TO_MARK,
        "x": x.tolist(),
        "lines": lines,
    }


def _stream_data(digest: Digest) -> dict[str, Any]:
    names, scale = [variable.name for variable in digest.variables], digest.scale
    short = ShortNames(names)
    return packed_curves(digest, all_curves(digest)) | {
        "model": digest.stream.name,
        "names": names,
        "labels": [short.shorten(name, _LONGEST_LABEL) for name in names],
        "cancelled": list(digest.cancelled),
        "scale": [scale.low, scale.high] if scale.ends else [1, 10],
    }


def packed_curves(digest: Digest, curves: list[Curves]) -> dict[str, Any]:
    low, high, states = (
        np.hstack([getattr(curve, part) for curve in curves]).T for part in ("low", "high", "states")
    )
    packed = _high_bytes(low) + _high_bytes(high) + states.tobytes()
    return {
        "start": digest.steps.start,
        "stop": digest.steps.stop,
        "binSteps": digest.bin_steps,
        "bins": digest.bins,
        "packed": base64.b64encode(zlib.compress(packed)).decode(),
    }


def _high_bytes(values: Array) -> bytes:
    """The upper half of each float64: all of its range, and six digits. Like bytes go side by side."""
    rounded = (np.ascontiguousarray(values, np.float64).view(np.uint64) + np.uint64(1 << 31)).astype(">u8")
    return rounded.view(np.uint8).reshape(-1, 8)[:, :4].T.tobytes()
