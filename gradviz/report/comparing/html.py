"""A comparison as one offline page. It shares its style and plots with the report of one run."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.examined import report_charts
from gradviz.comparison.words import FATE_NAMES, TABLE_HEADINGS, cells, change_detail, summarise
from gradviz.core.progress import Progress
from gradviz.diagnosis.overview import finding_place, finding_title
from gradviz.history.code import diff_kinds
from gradviz.report.comparing.overlay import Overlay, overlays
from gradviz.report.digest import MOST_BINS
from gradviz.report.html import all_curves, chart_data, fill_page, packed_curves, plot_data

_SCRIPTS = ("chart.js", "plot.js", "samples.js", "table.js", "theme.js", "comparison.js")


def write(comparison: Comparison, path: Path, progress: Progress) -> None:
    about, found = summarise(comparison), overlays(comparison, progress, MOST_BINS)
    findings = [
        {
            "it": change.finding,
            "fate": change.fate,
            "title": finding_title(change.finding),
            "details": [change_detail(change, comparison)],
            "place": finding_place(change.finding),
            "chart": None,
            "plot": None,
        }
        for change in comparison.findings
    ]
    curves = [[curve for digest in overlay.digests for curve in all_curves(digest)] for overlay in found]
    page = fill_page(
        "comparison.html",
        _SCRIPTS,
        [
            packed_curves(overlay.digests[0], own_curves)
            for overlay, own_curves in zip(found, curves, strict=True)
        ],
        about=about,
        diff=list(zip(diff_kinds(about.diff), about.diff, strict=True)),
        charts=[*map(chart_data, report_charts(about.samples))],
        differs=bool(comparison.partings),
        findings=findings,
        fates=FATE_NAMES,
        headings=TABLE_HEADINGS,
        streams=[_stream(overlay, number) for number, overlay in enumerate(found)],
    )
    path.write_text(page, encoding="utf-8")


def _stream(overlay: Overlay, number: int) -> dict[str, Any]:
    curves = [curve for digest in overlay.digests for curve in all_curves(digest)]
    rows = [
        {
            "cells": cells(difference),
            "keys": [
                difference.score,
                difference.first_step,
                *(reading.norm for reading in difference.typical),
                difference.unlike_steps,
            ],
            "plot": plot_data(overlay.variable_plot(difference.name), curves, number),
        }
        for difference in overlay.stream.ranking
    ]
    return {
        "name": overlay.stream.pair.name,
        "steps": overlay.stream.steps,
        "bin_steps": overlay.digests[0].bin_steps,
        "plots": [plot_data(plot, curves, number) for plot in overlay.stream_plots()],
        "rows": rows,
    }
