"""The summary that `gradviz compare` prints."""

from __future__ import annotations

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.words import (
    EXAMINED_TITLE,
    TABLE_HEADINGS,
    cells,
    change_detail,
    change_heading,
    summarise,
)
from gradviz.core.formatting import format_count
from gradviz.core.plain_text import printable
from gradviz.diagnosis.overview import finding_place
from gradviz.report.text import aligned, wrap

_MOST_ROWS = 20


def summary(comparison: Comparison) -> str:
    about = summarise(comparison)
    lines = [*about.runs, ""]
    for paragraph in (f"{about.verdict.headline}. {about.verdict.detail}", *about.caveats):
        lines += wrap(paragraph)
    if about.settings:
        lines += ["", "What was set differently:"]
        for label, a, b in about.settings:
            lines += [f"  {label}", *wrap(f"A: {a}", "    "), *wrap(f"B: {b}", "    ")]
    if about.diff:
        lines += ["", "What changed in the code:", *(f"  {line}" for line in about.diff)]
    lines += ["", about.findings]
    for change in comparison.findings:
        lines += wrap(f"{change_heading(change)} ({change_detail(change, comparison)})", "  ")
        lines += wrap(f"{change.finding.message}\n{finding_place(change.finding)}", "    ")
    if about.examined:
        lines += ["", *aligned([(EXAMINED_TITLE, "A", "B"), *about.examined])]
    for stream in comparison.streams:
        if rows := [cells(difference) for difference in stream.ranking if difference.first_step is not None]:
            counts = f"{len(rows):,} of {format_count(len(stream.ranking), 'variable')}"
            lines += ["", f"{stream.pair.name}: the gradient norms of {counts} differ"]
            lines += aligned([TABLE_HEADINGS, *rows[:_MOST_ROWS]], words=1)
            if rows[_MOST_ROWS:]:
                lines.append(f"and {len(rows) - _MOST_ROWS:,} more; --select chooses which are shown.")
    return "\n".join(map(printable, lines))
