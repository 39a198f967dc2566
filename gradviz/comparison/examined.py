"""What two runs' examined steps and epochs came to, side by side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.pairing import LETTERS, Pair, Side
from gradviz.core import quantities
from gradviz.core.formatting import format_number
from gradviz.diagnosis.learning import in_words
from gradviz.presentation.charts import Chart, NamedCurve
from gradviz.presentation.examined import ExaminedStream

_OF_LAYERS = {
    quantities.ACTIVATION_RMS: "Activation RMS of {}",
    quantities.ACTIVATION_GRAD_NORM: "Activation's gradient of {}",
    quantities.TIME_STEP_GRAD_NORM: "Gradient at the first time step of {}",
}
_PHRASES = {
    quantities.METRIC: "{}",
    quantities.TERM_LOSS: "Term {}",
    quantities.TERM_GRAD_NORM: "Gradient norm of term {}",
    quantities.TERM_COSINE: "Cosine of {}",
} | _OF_LAYERS
_MOST_CHARTS = 12


@dataclass(frozen=True)
class SamplePair:
    """Each run's samples on the steps that both have. The two need not examine the same steps."""

    stream: str
    series: str
    name: str
    title: str
    curves: tuple[NamedCurve, ...]  # A's and B's.

    @property
    def last(self) -> list[tuple[int, float] | None]:
        """Each run's last step and value."""
        return [(int(curve.x[-1]), float(curve.y[-1])) if len(curve.x) else None for curve in self.curves]

    @property
    def chart(self) -> Chart:
        if self.series == quantities.METRIC:
            return Chart.of_losses(self.title, "at the end of each epoch", self.curves)
        note = "on each examined step"
        if self.series == quantities.TERM_LOSS:
            return Chart.of_losses(self.title, note, self.curves)
        if self.series == quantities.TERM_COSINE:
            return Chart(self.title, note, self.curves, log=False, includes=(-1, 1))
        return Chart(self.title, note, self.curves)


def sample_pairs(comparison: Comparison) -> list[SamplePair]:
    found = []
    for pair in (stream.pair for stream in comparison.streams if stream.steps):
        a, b = (_curves(side, letter, pair) for side, letter in zip(pair.sides, LETTERS, strict=True))
        stream = pair.sides[1].stream.name
        for series, name in sorted(a | b, key=lambda key: list(_PHRASES).index(key[0])):
            title = _label(comparison, stream, _PHRASES[series].format(name))
            curves = tuple(
                own.get((series, name), NamedCurve(letter, np.empty(0), np.empty(0)))
                for own, letter in zip((a, b), LETTERS, strict=True)
            )
            found.append(SamplePair(stream, series, name, title, curves))
    return found


def report_charts(pairs: list[SamplePair]) -> list[Chart]:
    """The metrics and the terms. A stream's only term is its loss, which has a plot of its own."""
    terms = [pair.stream for pair in pairs if pair.series == quantities.TERM_LOSS]
    return [
        pair.chart
        for pair in pairs
        if pair.series not in _OF_LAYERS
        and (
            quantities.is_telling(pair.name)
            if pair.series == quantities.METRIC
            else terms.count(pair.stream) > 1
        )
        and any(len(curve.x) > 1 for curve in pair.curves)
    ][:_MOST_CHARTS]


def examined_rows(comparison: Comparison, pairs: list[SamplePair]) -> list[tuple[str, str, str]]:
    """A label, and its text for A and for B. Whether each learns comes first, then a row for each pair."""
    rows = []
    for sides in (stream.pair.sides for stream in comparison.streams):
        a, b = (
            in_words(side.stream.info["learning"]) if "learning" in side.stream.info else "–"
            for side in sides
        )
        if (a, b) != ("–", "–"):
            rows.append((_label(comparison, sides[1].stream.name, "Whether it learns"), a, b))
    for pair in pairs:
        a, b = (f"{format_number(last[1])} on step {last[0]:,}" if last else "–" for last in pair.last)
        rows.append((pair.title, a, b))
    return rows


def _label(comparison: Comparison, stream: str, text: str) -> str:
    return f"{stream}: {text}" if comparison.streams[1:] else text


def _curves(side: Side, letter: str, pair: Pair) -> dict[tuple[str, str], NamedCurve]:
    """By series and name, on the shared axis."""
    shared = pair.shared_steps
    examined = ExaminedStream(
        side.recording, side.stream, range(shared.start - side.offset, shared.stop - side.offset)
    )
    charts = [
        *((quantities.METRIC, chart) for chart in examined.metrics()),
        (quantities.TERM_LOSS, examined.term_values()),
        (quantities.TERM_GRAD_NORM, examined.term_gradients()),
        (quantities.TERM_COSINE, examined.term_cosines()),
    ]
    found = [(series, curve) for series, chart in charts for curve in chart.curves]
    for series in _OF_LAYERS:
        samples = examined.samples(series)
        found += [
            (series, NamedCurve.of_known(layer, samples.steps, samples.of(layer, *time)))
            for layer, *time in samples.cells
            if time in ([], ["0"])
        ]
    return {
        (series, curve.label): NamedCurve(letter, curve.x + side.offset, curve.y)
        for series, curve in found
        if len(curve.x)
    }
