"""A stream's terms, layers and metrics on one examined step, as tables of text."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import PureWindowsPath

from gradviz.core import quantities
from gradviz.core.formatting import format_number
from gradviz.presentation.examined import ExaminedStream

TERM_HEADINGS = ("Term", "Line", "Value", "Gradient norm", "Share")
_LAYER_COLUMNS = {
    quantities.ACTIVATION_RMS: "RMS",
    quantities.ACTIVATION_MEAN: "Mean",
    quantities.ACTIVATION_DEAD_FRACTION: "Dead",
    quantities.ACTIVATION_SATURATED_FRACTION: "Saturated",
    quantities.ACTIVATION_VARIATION: "Variation",
    quantities.ROWS_USED_FRACTION: "Rows used",
    quantities.ACTIVATION_GRAD_NORM: "Gradient norm",
}


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]  # Each begins with a name.
    words: int = 1  # So many columns are not numbers.


def examined_tables(examined: ExaminedStream) -> list[TextTable]:
    tables = term_table(examined), _cosine_table(examined), layer_table(examined), _time_table(examined)
    return [table for table in (*tables, _metric_table(examined)) if table.rows]


def term_table(examined: ExaminedStream, step: int | None = None) -> TextTable:
    found, values = examined.latest(quantities.TERM_LOSS, step)
    curves = examined.term_gradients().curves
    norms = {curve.label: float(norm) for curve in curves for norm in curve.y[curve.x == found]}
    total = sum(norms.values())
    rows: list[tuple[str, ...]] = [
        (
            term.name,
            f"{PureWindowsPath(term.file).name}:{term.line}" if term.file and term.line else "–",
            _number(values.get((term.name,))),
            _number(norms.get(term.name)),
            format_share(norms[term.name] / total) if term.name in norms and 0 < total < math.inf else "–",
        )
        for term in examined.stream.terms
        if found is not None
    ]
    return TextTable(f"Loss terms on step {found or 0:,}", TERM_HEADINGS, rows, words=2)


def layer_table(examined: ExaminedStream, step: int | None = None) -> TextTable:
    found, _ = examined.latest(quantities.ACTIVATION_RMS, step)
    read = {name: examined.samples(name).at(-1 if found is None else found) for name in _LAYER_COLUMNS}
    columns = {name: cells for name, cells in read.items() if cells}

    def text(series: str, layer: str) -> str:
        value = columns[series].get((layer,))
        return format_share(value) if value is not None and series.endswith("_fraction") else _number(value)

    rows = [
        (layer.name, *(text(series, layer.name) for series in columns))
        for layer in examined.stream.layers
        if columns
    ]
    headings = ("Layer", *(_LAYER_COLUMNS[series] for series in columns))
    return TextTable(f"Activations on step {found or 0:,}", headings, rows)


def format_share(share: float) -> str:
    """One that is nearly nothing or nearly all does not read as exactly that."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.3g}%"


def _cosine_table(examined: ExaminedStream) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (curve.label, *(f"{value:.2f}" for value in (curve.y[0], curve.y[-1], curve.y.min())))
        for curve in examined.term_cosines().curves
    ]
    return TextTable("Cosines between the terms' gradients", ("Terms", "First", "Last", "Lowest"), rows)


def _time_table(examined: ExaminedStream) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            curve.label,
            f"{len(curve.x):,}",
            *map(format_number, (curve.y[0], curve.y[len(curve.y) // 2], curve.y[-1])),
        )
        for curve in examined.time_flow().curves
    ]
    return TextTable("Gradient norm through time", ("Layer", "Time steps", "First", "Middle", "Last"), rows)


def _metric_table(examined: ExaminedStream) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (curve.label, *map(format_number, (curve.y[0], curve.y[-1], curve.y.min(), curve.y.max())))
        for chart in examined.metrics()
        for curve in chart.curves
    ]
    return TextTable("Metrics by epoch", ("Metric", "First", "Last", "Lowest", "Highest"), rows)


def _number(value: float | None) -> str:
    return "–" if value is None else format_number(value)
