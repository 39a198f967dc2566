"""The summary that `gradviz report` prints."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names
from gradviz.core.plain_text import printable
from gradviz.core.progress import Progress, unheard
from gradviz.diagnosis.overview import (
    advice_and_test,
    finding_details,
    finding_place,
    finding_title,
    overview,
)
from gradviz.diagnosis.summary import checks_in_short
from gradviz.presentation.examined_tables import examined_tables
from gradviz.recording.local_paths import with_local_paths
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.digest import TABLE_HEADINGS, digests, notable

_MOST_ROWS = 40
_WIDTH = 100


def summary(recording: Recording, selection: ReportSelection, progress: Progress = unheard) -> str:
    selection.check(recording)
    recording = with_local_paths(recording)
    about = overview(recording, selection)
    lines = [
        f"{about.title}: {about.extent}",
        "",
        *wrap("\n".join(about.verdict.learning)),
        *wrap(f"{about.verdict.headline}. {about.verdict.detail}"),
    ]
    for caveat in about.caveats:
        lines += wrap(caveat)
    if about.verdict.level == "clear":
        lines += wrap(checks_in_short(recording))
    for finding in recording.findings:
        lines += ["", *_finding(finding, recording)]
    for error in about.errors:
        lines += ["", "The run raised:", *(f"  {line}" for line in error.splitlines())]
    for digest in digests(recording, selection, progress, most_bins=1):
        rows, shown = digest.rows, notable(digest.rows, _MOST_ROWS)
        lines += ["", f"{digest.stream.name}: {format_count(len(digest.steps), 'step')}"]
        lines += aligned([TABLE_HEADINGS, *(row.cells() for row in shown)])
        if len(rows) > len(shown):
            lines.append(f"and {len(rows) - len(shown):,} more; --select chooses which are shown.")
        lines += wrap(digest.cancelled_note)
        for table in examined_tables(digest.examined):
            lines += [
                "",
                f"{table.title}:",
                *aligned([table.headings, *table.rows[:_MOST_ROWS]], table.words),
            ]
            if more := table.rows[_MOST_ROWS:]:
                lines.append(f"and {len(more):,} more; the HTML report lists them all.")
    if about.notes:
        lines += ["", *(line for note in about.notes for line in wrap(f"Note: {note}"))]
    return "\n".join(map(printable, lines))


def source_lines(finding: Finding) -> list[str]:
    """The numbered lines around a finding, its own marked."""
    width = max((len(str(number)) for number, _ in finding.source), default=0)
    return [
        printable(
            f"{'>' if number == finding.line else ' '} {number:>{width}} | {text.expandtabs(4)}".rstrip()
        )
        for number, text in finding.source
    ]


def aligned(table: Sequence[Sequence[str]], words: int = 3) -> list[str]:
    """Pad a variable table: the first `words` columns to the left, and the numbers to the right."""
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{'<' if i < words else '>'}{widths[i]}}" for i, cell in enumerate(row))
        for row in rows
    ]


def _finding(finding: Finding, recording: Recording) -> Iterator[str]:
    details = ", ".join(finding_details(finding, recording))
    yield f"{finding.severity.upper()}  {finding_title(finding)}{f' ({details})' if details else ''}"
    yield from wrap(finding.message, "  ")
    if finding.variables:
        yield from wrap(f"Variables: {format_names(finding.variables, 8)}", "  ")
    if finding.file:
        yield f"  {finding_place(finding)}"
    yield from (f"    {line}" for line in source_lines(finding))
    for label, text in zip(("Fix", "Tested"), advice_and_test(finding), strict=True):
        if text:
            yield from wrap(f"{label}: {text}", "  ")


def wrap(text: str, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, indent, indent, break_long_words=False, break_on_hyphens=False)
    return [line for paragraph in text.splitlines() for line in wrapper.wrap(paragraph)]
