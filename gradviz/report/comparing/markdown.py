"""A comparison to paste into an issue."""

from __future__ import annotations

from pathlib import Path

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
from gradviz.core.progress import Progress
from gradviz.report.markdown import MOST_ROWS, code_block, escape, finding_body, name_cell, table


def write(comparison: Comparison, path: Path, progress: Progress) -> None:
    about = summarise(comparison)
    blocks = [
        f"# Gradient comparison: {escape(about.title)}",
        "\n".join(f"- {escape(run)}" for run in about.runs),
        f"**{about.verdict.headline}.** {escape(about.verdict.detail)} {about.findings}",
        *(f"> {escape(caveat)}" for caveat in about.caveats),
    ]
    if about.settings:
        rows = ([escape(cell) for cell in row] for row in about.settings)
        blocks += ["## What was set differently", table(("Setting", "A", "B"), rows, numbers=0)]
    if about.diff:
        blocks += ["## What changed in the code", code_block([*map(printable, about.diff)], "diff")]
    for change in comparison.findings:
        blocks += [f"## {escape(change_heading(change))}", escape(change_detail(change, comparison))]
        blocks += finding_body(change.finding)
    if about.examined:
        rows = ([escape(cell) for cell in row] for row in about.examined[:MOST_ROWS])
        blocks += [f"## {EXAMINED_TITLE}", table(("What", "A", "B"), rows, numbers=0)]
    for stream in comparison.streams:
        if stream.steps and stream.ranking:
            shown = ([name_cell(name), *rest] for name, *rest in map(cells, stream.ranking[:MOST_ROWS]))
            steps = format_count(stream.steps, "shared step")
            blocks += [
                f"## Gradient norms of {escape(stream.pair.name)}, {steps}",
                table(TABLE_HEADINGS, shown, numbers=5),
            ]
            if rest := stream.ranking[MOST_ROWS:]:
                blocks.append(f"And {len(rest):,} more. The HTML comparison lists them all.")
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
