"""A report to paste into an issue."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names
from gradviz.core.plain_text import printable
from gradviz.core.progress import Progress
from gradviz.diagnosis.overview import (
    Overview,
    advice_and_test,
    finding_details,
    finding_place,
    finding_title,
    overview,
)
from gradviz.presentation.examined_tables import examined_tables
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.digest import TABLE_HEADINGS, digests, notable
from gradviz.report.text import source_lines

MOST_ROWS = 60  # An issue holds about 65,000 characters.
# Entities, because backslash escapes differ between the renderers of GitHub and of TensorBoard.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|^\d(?=\d*[.)] )|:(?=//)")


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    about = overview(recording, selection)
    blocks = [*_opening(recording, about)]
    for digest in digests(recording, selection, progress, most_bins=1):
        rows = digest.rows
        shown = [row.cells() for row in notable(rows, MOST_ROWS)]
        blocks += [
            f"## Gradients of {escape(digest.stream.name)}, {format_count(len(digest.steps), 'step')}",
            table(TABLE_HEADINGS, ([name_cell(name), *rest] for name, *rest in shown), numbers=5),
        ]
        if len(rows) > len(shown):
            blocks.append(f"And {len(rows) - len(shown):,} more. The HTML report lists them all.")
        for inside in examined_tables(digest.examined):
            cells = (
                [*map(name_cell, row[: inside.words]), *row[inside.words :]]
                for row in inside.rows[:MOST_ROWS]
            )
            blocks += [
                f"### {inside.title}",
                table(inside.headings, cells, len(inside.headings) - inside.words),
            ]
            if more := inside.rows[MOST_ROWS:]:
                blocks.append(f"And {len(more):,} more. The HTML report lists them all.")
    for heading, facts in about.sections.items():
        blocks += [
            f"## {heading}",
            "\n".join(f"- **{escape(label)}:** {escape(value)}" for label, value in facts),
        ]
    if about.notes:
        blocks += ["## Notes", "\n".join(f"- {escape(note)}" for note in about.notes)]
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def findings_text(recording: Recording, selection: ReportSelection) -> str:
    """The verdict and the findings alone."""
    return "\n\n".join(_opening(recording, overview(recording, selection)))


def _opening(recording: Recording, about: Overview) -> Iterator[str]:
    yield f"# Gradient report: {escape(about.title)}"
    yield escape(about.extent)
    yield from map(escape, about.verdict.learning)
    yield f"**{about.verdict.headline}.** {escape(about.verdict.detail)}"
    yield from (f"> {escape(caveat)}" for caveat in about.caveats)
    for finding in recording.findings:
        yield from _finding(finding, recording)
    for error in about.errors:
        yield "## The run raised"
        yield code_block([printable(line) for line in error.splitlines()])


def _finding(finding: Finding, recording: Recording) -> Iterator[str]:
    yield f"## {escape(finding.severity.capitalize())}: {escape(finding_title(finding))}"
    if details := finding_details(finding, recording):
        yield escape(" · ".join(details))
    yield from finding_body(finding)


def finding_body(finding: Finding) -> Iterator[str]:
    yield escape(finding.message)
    if finding.variables:
        yield f"**Variables:** {format_names([_code(name) for name in finding.variables], 12)}"
    if finding.file:
        yield f"At {_code(finding_place(finding))}"
    if finding.source:
        yield code_block(source_lines(finding))
    for label, text in zip(("Fix", "Tested"), advice_and_test(finding), strict=True):
        if text:
            yield f"**{label}:** {escape(text)}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: int) -> str:
    rule = ["---"] * (len(headings) - numbers) + ["--:"] * numbers
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def name_cell(name: str) -> str:
    """A bar would end the cell, even inside code."""
    return escape(name) if "|" in name else _code(name)


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", printable(" ".join(text.split())))


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def code_block(lines: list[str], language: str = "") -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join([fence + language, *lines, fence])


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
