"""A report to print or attach, with vector plots. It needs no display and no Qt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.backends.backend_pdf import PdfPages

from gradviz import __version__
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names
from gradviz.core.progress import Progress, shares, unheard
from gradviz.core.statistics import Status
from gradviz.diagnosis.overview import (
    Verdict,
    advice_and_test,
    finding_details,
    finding_place,
    finding_title,
    overview,
)
from gradviz.presentation.examined_tables import examined_tables
from gradviz.presentation.short_names import ShortNames, shorten
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.digest import TABLE_HEADINGS, Digest, digests
from gradviz.report.drawing import drawings
from gradviz.report.examined_figures import draw_chart, draw_shares
from gradviz.report.figures import TONES, draw_graph, draw_heatmap, draw_plot
from gradviz.report.pages import INK, MONO, QUIET, RULE, SUNKEN, Pages, Sheet, legible, listing_length
from gradviz.report.plots import finding_chart, finding_plot, norms_plot, stream_plots
from gradviz.report.text import aligned, source_lines

# Without parse_math, a name between dollar signs stays text. Type 42 fonts keep the text searchable.
STYLE = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 6.5, "axes.axisbelow": True}
_UNBROKEN_ROWS = 16
BINS = 500  # About one for each point of a plot's width.


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    about = overview(recording, selection)
    reading, drawing = shares(progress, [1, 1])
    found = digests(recording, selection, reading, BINS)
    with document(path, "report", about.title) as pages:
        pages.paragraph(about.title, 18, bold=True)
        pages.paragraph(about.extent, colour=QUIET)
        write_verdict(pages, about.verdict, about.caveats)
        for number, finding in enumerate(recording.findings, 1):
            _finding(pages, number, finding, recording)
            if chart := finding_chart(finding, found):
                draw_chart(pages, chart)
            elif plot := finding_plot(finding, found):
                draw_plot(pages, plot, height=90)
        for error in about.errors:
            pages.heading("The run raised", 11)
            for line in error.splitlines():
                pages.listing(line, fill=SUNKEN)
        for digest, share in zip(
            found, shares(drawing, [len(stream.variables) for stream in found]), strict=True
        ):
            _inside(pages, digest)
            _plots(pages, recording, digest)
            _table(pages, digest, share)
        sections = {
            name: [f"{label}: {value}" for label, value in facts] for name, facts in about.sections.items()
        }
        for heading, lines in (sections | ({"Notes": about.notes} if about.notes else {})).items():
            pages.need(30 + 12 * min(len(lines), _UNBROKEN_ROWS))
            pages.heading(heading, 10)
            pages.paragraph("\n".join(lines), 8)


@contextlib.contextmanager
def document(path: Path, kind: str, title: str) -> Iterator[Pages]:
    metadata = {"Title": legible(title), "Creator": f"gradviz {__version__}"}
    with matplotlib.style.context(["default", STYLE]), PdfPages(path, metadata=metadata) as file:
        pages = Pages(file, f"gradviz {kind}: {legible(shorten(title, 80))}")
        yield pages
        pages.finish_page()


def write_verdict(pages: Pages, verdict: Verdict, caveats: list[str], more: str = "") -> None:
    if verdict.learning:
        pages.skip(6)
        pages.paragraph("\n".join(verdict.learning), 10, bold=True)
    pages.heading(verdict.headline, 14, TONES.get(verdict.level, INK))
    pages.paragraph(f"{verdict.detail} {more}")
    pages.paragraph("\n".join(caveats), bold=True)


def _finding(pages: Pages, number: int, finding: Finding, recording: Recording) -> None:
    pages.heading(f"{number}. {finding_title(finding)}", 11, TONES.get(finding.severity, INK))
    pages.paragraph(" · ".join([finding.severity, *finding_details(finding, recording)]), 8, QUIET)
    finding_body(pages, finding)


def finding_body(pages: Pages, finding: Finding) -> None:
    pages.paragraph(finding.message)
    if finding.file:
        pages.listing(finding_place(finding), colour=QUIET, fill=SUNKEN)
    for line in source_lines(finding):
        pages.listing(line, fill=RULE if line.startswith(">") else SUNKEN)
    pages.skip(4)
    for label, text in zip(("Fix", "Tested"), advice_and_test(finding), strict=True):
        if text:
            pages.paragraph(f"{label}: {text}")
    if finding.variables:
        pages.paragraph(f"Variables: {format_names(finding.variables, 12)}", 8, QUIET)


def _inside(pages: Pages, digest: Digest) -> None:
    if not (tables := examined_tables(digest.examined)):
        return
    pages.need(200)
    pages.heading(f"Inside the steps of {digest.stream.name}", 13)
    if term_shares := digest.examined.term_shares():
        draw_shares(pages, term_shares)
    for chart in digest.examined.charts():
        draw_chart(pages, chart)
    for table in tables:
        write_table(
            pages, table.title, table.headings, [(row, INK) for row in table.rows], table.words, unheard
        )


def _plots(pages: Pages, recording: Recording, digest: Digest) -> None:
    pages.need(200)
    pages.heading(f"Gradients of {digest.stream.name}", 13)
    write_bin_width(pages, digest)
    for drawing in drawings(recording, digest, most_nodes=0):
        draw_graph(pages, drawing)
    draw_heatmap(pages, digest)
    if digest.cancelled:
        pages.paragraph(digest.cancelled_note, 8, QUIET)
    draw_plot(pages, norms_plot(digest), height=160)
    for plot in stream_plots(digest):
        draw_plot(pages, plot)


def write_bin_width(pages: Sheet, digest: Digest) -> None:
    if digest.bin_steps > 1:
        span = format_count(digest.bin_steps, "step")
        pages.paragraph(f"Each point spans {span}, from their lowest to their highest value.", 8, QUIET)


def _table(pages: Pages, digest: Digest, progress: Progress) -> None:
    colours = {Status.NON_FINITE: TONES["error"], Status.NONE: TONES["warning"]}
    rows = [(row.cells(), colours.get(row.worst, INK)) for row in digest.rows]
    write_table(pages, "Variables", TABLE_HEADINGS, rows, 3, progress)


def write_table(
    pages: Pages,
    title: str,
    headings: Sequence[str],
    rows: Sequence[tuple[Sequence[str], str]],
    words: int,
    progress: Progress,
) -> None:
    """Each row has its cells, a name first, and a colour. The first `words` columns are not numbers."""
    names = ShortNames([name for (name, *_), _ in rows])
    cells = [(legible(names.shorten(name, 64), MONO), *rest) for (name, *rest), _ in rows]
    head, *lines = aligned([headings, *cells], words)
    size = next((size for size in (7, 6, 5) if len(head) <= listing_length(size)), 4.5)
    pages.need(45 + 1.5 * size * min(len(lines), _UNBROKEN_ROWS))
    pages.heading(title, 10)
    pages.listing(head, size, fill=RULE)
    for index, ((_, colour), line) in enumerate(zip(rows, lines, strict=True)):
        pages.listing(line, size, colour, SUNKEN if index % 2 else None)
        progress(index / len(lines))
