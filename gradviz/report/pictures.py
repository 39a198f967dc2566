"""One plot, or the graph, as a PNG or SVG file. Unlike the window's pictures, these need no Qt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import matplotlib.style

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.words import summarise
from gradviz.core.errors import InputError
from gradviz.core.progress import Progress
from gradviz.diagnosis.overview import overview
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.comparing.overlay import overlays
from gradviz.report.digest import Digest, digests
from gradviz.report.drawing import drawings
from gradviz.report.figures import draw_flow, draw_graph, draw_heatmap, draw_plot
from gradviz.report.pages import QUIET, Sheet
from gradviz.report.pdf import BINS, STYLE, write_bin_width
from gradviz.report.plots import norms_plot, single_plot, total_plot

_HEIGHT = 190
_ABSENT = {"graph": "No graph", "loss": "No loss", "rate": "No learning rate"}


def write_run(
    recording: Recording, selection: ReportSelection, plot: str, path: Path, suffix: str, progress: Progress
) -> None:
    about, drawn = overview(recording, selection), []
    found = digests(recording, selection, progress, BINS)
    with _sheet(path, suffix) as sheet:
        sheet.paragraph(about.title, 11, bold=True)
        sheet.paragraph("\n".join(about.caveats), 7, QUIET)
        for digest in found:
            if found[1:]:
                sheet.paragraph(digest.stream.name, 9, bold=True)
            drawn.append(_draw(sheet, recording, digest, plot))
        _require(any(drawn), plot)


def write_comparison(comparison: Comparison, plot: str, path: Path, suffix: str, progress: Progress) -> None:
    about, found = summarise(comparison), overlays(comparison, progress, BINS)
    plots = [(overlay, data) for overlay in found if (data := overlay.plot(plot))]
    if not plots:
        raise InputError(f"These runs have no {plot} plot in common. Choose another with --plot.")
    with _sheet(path, suffix) as sheet:
        sheet.paragraph(about.verdict.headline, 11, bold=True)
        sheet.paragraph("\n".join([*about.runs, *about.caveats]), 7, QUIET)
        for overlay, data in plots:
            if found[1:]:
                sheet.paragraph(overlay.stream.pair.name, 9, bold=True)
            write_bin_width(sheet, data.digest)
            draw_plot(sheet, data, _HEIGHT)


def _draw(sheet: Sheet, recording: Recording, digest: Digest, plot: str) -> bool:
    """Return whether the stream has this plot."""
    if plot == "graph":
        for drawing in (found := drawings(recording, digest, most_nodes=0)):
            draw_graph(sheet, drawing)
        return bool(found)
    if plot in ("flow", "heatmap"):
        (draw_flow if plot == "flow" else draw_heatmap)(sheet, digest)
        return True
    lines = {
        "norms": norms_plot(digest),
        "clipping": total_plot(digest),
        "loss": single_plot("Loss", digest, digest.loss),
        "rate": single_plot("Learning rate", digest, digest.rate),
    }[plot]
    if lines:
        write_bin_width(sheet, digest)
        draw_plot(sheet, lines, _HEIGHT)
    return lines is not None


def _require(drawn: bool, plot: str) -> None:
    if not drawn:
        raise InputError(f"There is nothing to draw. {_ABSENT.get(plot, 'No gradient')} was recorded.")


@contextlib.contextmanager
def _sheet(path: Path, suffix: str) -> Iterator[Sheet]:
    with matplotlib.style.context(["default", STYLE, {"svg.fonttype": "none"}]):  # Text stays text.
        sheet = Sheet()
        yield sheet
        sheet.save(path, suffix.removeprefix("."))
