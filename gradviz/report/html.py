"""One offline page. Its words, tables and graph are plain markup; a script draws the plots."""

from __future__ import annotations

import base64
import hashlib
import zlib
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gradviz import __version__
from gradviz.core.formatting import format_count, format_shape
from gradviz.core.resources import resource
from gradviz.core.statistics import Array
from gradviz.recording.reader import Recording
from gradviz.report.digest import TABLE_HEADINGS, Curves, Digest, digests
from gradviz.report.drawing import drawings
from gradviz.report.overview import finding_details, finding_place, finding_title, overview
from gradviz.report.plots import LINE_COLOURS, RAMP, ColourScale, Plot, finding_plot, norms_plot, stream_plots
from gradviz.report.progress import Progress, unheard
from gradviz.report.selection import ReportSelection

_SCRIPTS = ("data.js", "chart.js", "plot.js", "heatmap.js", "table.js", "graph.js", "page.js")
_MOST_GRAPH_NODES = 900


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
    script = "\n".join(_read(name) for name in _SCRIPTS)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=format_count, shape=format_shape, px=lambda value: f"{value:.1f}")
    page = environment.get_template("report.html").render(
        about=overview(recording, selection),
        findings=[
            {
                "it": finding,
                "title": finding_title(finding),
                "details": finding_details(finding, recording),
                "place": finding_place(finding),
                "plot": _plot(plot, found) if (plot := finding_plot(finding, found)) else None,
            }
            for finding in recording.findings
        ],
        streams=[
            {
                "digest": digest,
                "scale": ColourScale.of(digest),
                "drawings": drawings(recording, digest, _MOST_GRAPH_NODES // len(found)),
                "norms": _plot(norms_plot(digest), found),
                "plots": [_plot(plot, found) for plot in stream_plots(digest)],
            }
            for digest in found
        ],
        others=[variable for variable in selection.listed(recording) if variable.name not in plotted],
        headings=TABLE_HEADINGS,
        data={"ramp": RAMP, "colours": LINE_COLOURS, "streams": [_stream_data(digest) for digest in found]},
        style=_read("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    return page.encode("utf-8", "backslashreplace").decode()


def _read(name: str) -> str:
    return resource("report", name).read_text(encoding="utf-8")


def _all_curves(digest: Digest) -> list[Curves]:
    return [digest.norms, digest.total, digest.applied_total, digest.bound, digest.loss, digest.rate]


def _plot(plot: Plot, found: list[Digest]) -> dict[str, Any]:
    curves = _all_curves(plot.digest)
    lines = [
        {
            "label": line.label,
            "curve": sum(one.low.shape[1] for one in curves[: curves.index(line.curves)]) + line.column,
            "dashed": line.dashed,
        }
        for line in plot.lines
    ]
    stream = found.index(plot.digest)
    return {"title": plot.title, "stream": stream, "lines": lines, "log": plot.log, "mark": plot.marked_step}


def _stream_data(digest: Digest) -> dict[str, Any]:
    curves, scale = _all_curves(digest), ColourScale.of(digest)
    low, high, states = (
        np.hstack([getattr(one, part) for one in curves]).T for part in ("low", "high", "states")
    )
    packed = _high_bytes(low) + _high_bytes(high) + states.tobytes()
    return {
        "start": digest.steps.start,
        "stop": digest.steps.stop,
        "binSteps": digest.bin_steps,
        "bins": digest.bins,
        "names": [variable.name for variable in digest.variables],
        "scale": [scale.low, scale.high],
        "packed": base64.b64encode(zlib.compress(packed)).decode(),
    }


def _high_bytes(values: Array) -> bytes:
    """The upper half of each float64: all of its range, and six digits. Like bytes go side by side."""
    rounded = (np.ascontiguousarray(values, np.float64).view(np.uint64) + np.uint64(1 << 31)).astype(">u8")
    return rounded.view(np.uint8).reshape(-1, 8)[:, :4].T.tobytes()
