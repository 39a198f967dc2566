"""A comparison to print or attach."""

from __future__ import annotations

from pathlib import Path

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.examined import report_charts
from gradviz.comparison.words import (
    EXAMINED_TITLE,
    TABLE_HEADINGS,
    cells,
    change_detail,
    change_heading,
    summarise,
)
from gradviz.core.formatting import format_count
from gradviz.core.progress import Progress, shares, unheard
from gradviz.history.code import diff_kinds
from gradviz.report.comparing.overlay import Overlay, overlays
from gradviz.report.examined_figures import draw_chart
from gradviz.report.figures import TONES, draw_plot
from gradviz.report.pages import INK, QUIET, SUNKEN, Pages
from gradviz.report.pdf import BINS, document, finding_body, write_bin_width, write_table, write_verdict

_PLOTTED_VARIABLES = 4


def write(comparison: Comparison, path: Path, progress: Progress) -> None:
    about = summarise(comparison)
    reading, drawing = shares(progress, [1, 1])
    found = overlays(comparison, reading, BINS)
    with document(path, "comparison", about.title) as pages:
        pages.paragraph("Comparison of two runs", 18, bold=True)
        pages.paragraph("\n".join(about.runs), colour=QUIET)
        write_verdict(pages, about.verdict, about.caveats, about.findings)
        if about.settings:
            pages.heading("What was set differently", 11)
            pages.paragraph("\n".join(f"{label}: {a} in A, {b} in B" for label, a, b in about.settings), 8)
        if about.diff:
            pages.heading("What changed in the code", 11)
            tones = {"added": TONES["clear"], "removed": TONES["error"], "place": QUIET}
            for line, kind in zip(about.diff, diff_kinds(about.diff), strict=True):
                pages.listing(line, colour=tones.get(kind, INK), fill=SUNKEN)
        for change in comparison.findings:
            tone = {"gained": change.finding.severity, "lost": "clear"}.get(change.fate, "")
            pages.heading(change_heading(change), 11, TONES.get(tone, INK))
            pages.paragraph(change_detail(change, comparison), 8, QUIET)
            finding_body(pages, change.finding)
        for chart in report_charts(about.samples):
            draw_chart(pages, chart)
        if about.examined:
            write_table(
                pages, EXAMINED_TITLE, ("What", "A", "B"), [(row, INK) for row in about.examined], 3, unheard
            )
        for overlay, share in zip(found, shares(drawing, [1] * len(found)), strict=True):
            _stream(pages, overlay, share)


def _stream(pages: Pages, overlay: Overlay, progress: Progress) -> None:
    stream = overlay.stream
    pages.need(200)
    pages.heading(f"{stream.pair.name}: {format_count(stream.steps, 'shared step')}", 13)
    write_bin_width(pages, overlay.digests[0])
    largest = [overlay.variable_plot(difference.name) for difference in stream.ranking[:_PLOTTED_VARIABLES]]
    for plot in (*overlay.stream_plots(), *largest):
        draw_plot(pages, plot, height=90)
    if stream.steps and stream.ranking:
        rows = [(cells(difference), INK) for difference in stream.ranking]
        write_table(pages, "Gradient norms, largest difference first", TABLE_HEADINGS, rows, 1, progress)
