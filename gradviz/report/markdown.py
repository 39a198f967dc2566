"""A report to paste into an issue."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names
from gradviz.recording.reader import Recording
from gradviz.report.digest import TABLE_HEADINGS, digests, notable
from gradviz.report.overview import Overview, finding_details, finding_place, finding_title, overview
from gradviz.report.progress import Progress
from gradviz.report.selection import ReportSelection
from gradviz.report.text import printable, source_lines

_MOST_ROWS = 60  # An issue holds about 65,000 characters.
# Entities, because backslash escapes differ between the renderers of GitHub and of TensorBoard.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|^\d(?=\d*[.)] )|:(?=//)")


def write(recording: Recording, selection: ReportSelection, path: Path, progress: Progress) -> None:
    about = overview(recording, selection)
    blocks = [*_opening(recording, about)]
    for digest in digests(recording, selection, progress, most_bins=1):
        rows = digest.rows
        shown = [row.cells() for row in notable(rows, _MOST_ROWS)]
        blocks += [
            f"## Gradients of {_text(digest.stream.name)}, {format_count(len(digest.steps), 'step')}",
            _table(TABLE_HEADINGS, ([_name_cell(name), *rest] for name, *rest in shown), numbers=5),
        ]
        if len(rows) > len(shown):
            blocks.append(f"And {len(rows) - len(shown):,} more. The HTML report lists them all.")
    for heading, facts in about.sections.items():
        blocks += [
            f"## {heading}",
            "\n".join(f"- **{_text(label)}:** {_text(value)}" for label, value in facts),
        ]
    if about.notes:
        blocks += ["## Notes", "\n".join(f"- {_text(note)}" for note in about.notes)]
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def findings_text(recording: Recording, selection: ReportSelection) -> str:
    """The verdict and the findings alone."""
    return "\n\n".join(_opening(recording, overview(recording, selection)))


def _opening(recording: Recording, about: Overview) -> Iterator[str]:
    yield f"# Gradient report: {_text(about.title)}"
    yield _text(about.extent)
    yield f"**{about.verdict.headline}.** {_text(about.verdict.detail)}"
    yield from (f"> {caveat}" for caveat in about.caveats)
    for finding in recording.findings:
        yield from _finding(finding, recording)
    for error in about.errors:
        yield "## The run raised"
        yield _code_block([printable(line) for line in error.splitlines()])


def _finding(finding: Finding, recording: Recording) -> Iterator[str]:
    yield f"## {_text(finding.severity.capitalize())}: {_text(finding_title(finding))}"
    if details := finding_details(finding, recording):
        yield _text(" · ".join(details))
    yield _text(finding.message)
    if finding.variables:
        yield f"**Variables:** {format_names([_code(name) for name in finding.variables], 12)}"
    if finding.file:
        yield f"At {_code(finding_place(finding))}"
    if finding.source:
        yield _code_block(source_lines(finding))
    if finding.fix:
        yield f"**Fix:** {_text(finding.fix)}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: int) -> str:
    rule = ["---"] * (len(headings) - numbers) + ["--:"] * numbers
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, rule, *rows))


def _name_cell(name: str) -> str:
    """A bar would end the cell, even inside code."""
    return _text(name) if "|" in name else _code(name)


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", printable(" ".join(text.split())))


def _code(text: str) -> str:
    fence = _fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _code_block(lines: list[str]) -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join([fence, *lines, fence])


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
