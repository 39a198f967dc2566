"""What two runs' examined steps and epochs came to, side by side."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.comparison.comparer import Comparison
from gradviz.comparison.pairing import Pair, Side
from gradviz.core import quantities
from gradviz.core.formatting import format_number
from gradviz.diagnosis.learning import in_words
from gradviz.presentation.examined import ExaminedStream

_PHRASES = {
    quantities.METRIC: "{}",
    quantities.TERM_LOSS: "Term {}",
    quantities.TERM_GRAD_NORM: "Gradient norm of term {}",
    quantities.TERM_COSINE: "Cosine of {}",
    quantities.ACTIVATION_RMS: "Activation RMS of {}",
    quantities.ACTIVATION_GRAD_NORM: "Activation's gradient of {}",
    quantities.TIME_STEP_GRAD_NORM: "Gradient at the first time step of {}",
}
_Sample = tuple[int, float]  # Its step on the shared axis, and its value.


@dataclass(frozen=True)
class SamplePair:
    """Each run's last sample on the steps that both have. The two need not examine the same steps."""

    stream: str
    series: str
    name: str
    a: _Sample | None
    b: _Sample | None


def sample_pairs(comparison: Comparison) -> list[SamplePair]:
    found = []
    for pair in (stream.pair for stream in comparison.streams if stream.steps):
        a, b = (_last_samples(side, pair) for side in pair.sides)
        keys = sorted(a | b, key=lambda key: list(_PHRASES).index(key[0]))
        found += [SamplePair(pair.sides[1].stream.name, *key, a.get(key), b.get(key)) for key in keys]
    return found


def examined_rows(comparison: Comparison) -> list[tuple[str, str, str]]:
    """A label, and its text for A and for B. Whether each learns comes first."""

    def label(stream: str, text: str) -> str:
        return f"{stream}: {text}" if comparison.streams[1:] else text

    rows = []
    for sides in (stream.pair.sides for stream in comparison.streams):
        a, b = (
            in_words(side.stream.info["learning"]) if "learning" in side.stream.info else "–"
            for side in sides
        )
        if (a, b) != ("–", "–"):
            rows.append((label(sides[1].stream.name, "Whether it learns"), a, b))
    return rows + [
        (label(pair.stream, _PHRASES[pair.series].format(pair.name)), _text(pair.a), _text(pair.b))
        for pair in sample_pairs(comparison)
    ]


def _text(sample: _Sample | None) -> str:
    return "–" if sample is None else f"{format_number(sample[1])} on step {sample[0]:,}"


def _last_samples(side: Side, pair: Pair) -> dict[tuple[str, str], _Sample]:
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
    found = {
        (series, curve.label): (int(curve.x[-1]) + side.offset, float(curve.y[-1]))
        for series, chart in charts
        for curve in chart.curves
        if len(curve.x)
    }
    for series in (
        quantities.ACTIVATION_RMS,
        quantities.ACTIVATION_GRAD_NORM,
        quantities.TIME_STEP_GRAD_NORM,
    ):
        step, cells = examined.latest(series)
        for (layer, *time), value in cells.items():
            if step is not None and time in ([], ["0"]):
                found[series, layer] = step + side.offset, value
    return found
