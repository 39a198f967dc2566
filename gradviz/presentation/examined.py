"""What a stream's examined steps show, as charts: its terms, its layers, its time steps and its metrics."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from gradviz.core import quantities
from gradviz.core.findings import Finding
from gradviz.core.norms import total_norm, total_norm_of_known
from gradviz.core.statistics import Array
from gradviz.presentation.charts import Chart, NamedCurve
from gradviz.recording.reader import Recording, Stream
from gradviz.recording.samples import Samples

# The causes of findings that the gradients of the variables do not show.
TERM_CAUSES = ("drowned_term", "fighting_terms", "heavy_penalty")
TIME_CAUSE = "through_time"
_MOST_CURVES = 8


@dataclass(frozen=True)
class TermShares:
    """How much of each layer's gradient comes from each term, by their norms."""

    step: int
    terms: list[str]
    layers: list[str]
    shares: Array  # (layers, terms). A row adds up to 1.


class ExaminedStream:
    def __init__(self, recording: Recording, stream: Stream, steps: range | None = None) -> None:
        self.stream, self._recording = stream, recording
        self._steps = range(stream.steps) if steps is None else steps
        self.terms = [term.name for term in stream.terms]

    def samples(self, name: str) -> Samples:
        return self._recording.samples(self.stream, name).within(self._steps)

    def latest(self, name: str, step: int | None = None) -> tuple[int | None, dict[quantities.Cell, float]]:
        """The last sample up to a step, and that sample's step."""
        samples, step = self.samples(name), self._steps.stop if step is None else step
        return samples.latest_step(step), samples.at(step)

    def term_values(self) -> Chart:
        samples = self.samples(quantities.TERM_LOSS)
        curves = [NamedCurve.of_known(name, samples.steps, samples.of(name)) for name in self.terms]
        return Chart.of_losses("Value", "of each term, with its weight", curves)

    def term_gradients(self) -> Chart:
        samples = self.samples(quantities.TERM_GRAD_NORM)
        owners = np.array([cell[0] for cell in samples.cells], object)
        curves = [
            NamedCurve.of_known(name, samples.steps, total_norm_of_known(samples.values[:, owners == name]))
            if (owners == name).any()
            else NamedCurve(name, np.empty(0), np.empty(0))
            for name in self.terms
        ]
        return Chart("Gradient norm", "of each term, over all variables", curves)

    def term_cosines(self) -> Chart:
        """Of many pairs, those that disagree most."""
        samples = self.samples(quantities.TERM_COSINE)
        curves = [
            NamedCurve.of_known(" · ".join(pair), samples.steps, samples.of(*pair)) for pair in samples.cells
        ]
        curves = sorted((curve for curve in curves if len(curve.y)), key=lambda curve: curve.y.mean())
        note = "of their gradients: at −1 they fight"
        return Chart("Cosine", note, curves[:_MOST_CURVES], log=False, includes=(-1, 1))

    def term_shares(self, step: int | None = None) -> TermShares | None:
        found, norms = self.latest(quantities.TERM_GRAD_NORM, step)
        scopes: dict[str, list[str]] = {}
        for variable in self.stream.variables:
            scopes.setdefault(variable.scope or variable.name, []).append(variable.name)
        rows = {
            scope: np.array(
                [
                    total_norm(np.array([norms.get((term, name), 0.0) for name in names]))
                    for term in self.terms
                ]
            )
            for scope, names in scopes.items()
        }
        rows = {scope: row / row.sum() for scope, row in rows.items() if 0 < row.sum() < math.inf}
        if found is None or not rows or not self.terms[1:]:
            return None
        return TermShares(found, self.terms, list(rows), np.array(list(rows.values())))

    def layer_flow(self, step: int | None = None) -> Chart:
        names = [layer.name for layer in self.stream.layers if layer.role != "target"]
        found, sizes = self.latest(quantities.ACTIVATION_RMS, step)
        gradients = self.samples(quantities.ACTIVATION_GRAD_NORM).at(-1 if found is None else found)
        curves = [
            NamedCurve.of_known(
                label, np.arange(len(names)), np.array([cells.get((name,), np.nan) for name in names])
            )
            for label, cells in (("activation RMS →", sizes), ("← its gradient's norm", gradients))
        ]
        note = f"on step {found or 0:,}: activations flow to the right, gradients back to the left"
        return Chart("Flow by layer", note, curves, axis="layer", places=names)

    def time_flow(self, step: int | None = None) -> Chart:
        samples = self.samples(quantities.TIME_STEP_GRAD_NORM)
        found, _ = self.latest(quantities.TIME_STEP_GRAD_NORM, step)
        curves = []
        for at in dict.fromkeys([found, int(samples.steps[0])]) if found is not None else ():
            norms = samples.at(at)
            for layer in samples.names():
                points = np.array(
                    sorted((int(time), norm) for (owner, time), norm in norms.items() if owner == layer)
                )
                if len(points):
                    curves.append(
                        NamedCurve(f"{layer}, step {at:,}", points[:, 0], points[:, 1], dashed=at != found)
                    )
        note = "the norm of the gradient that reaches each time step"
        return Chart("Flow through time", note, curves[:_MOST_CURVES], axis="time step")

    def metrics(self) -> list[Chart]:
        """One for each, with its validation twin. The losses share theirs."""
        samples = self.samples(quantities.METRIC)
        groups: dict[str, list[NamedCurve]] = {}
        for name in samples.names():
            curve = NamedCurve.of_known(name, samples.steps, samples.of(name), name.startswith("val_"))
            if name not in quantities.REPEATED_METRICS and len(curve.x):
                groups.setdefault(
                    "loss" if quantities.is_a_loss(name) else name.removeprefix("val_"), []
                ).append(curve)
        return [Chart.of_losses(name, "at the end of each epoch", curves) for name, curves in groups.items()]

    def charts(self) -> list[Chart]:
        """All that have something to show, for a report."""
        of_terms = [self.term_values(), self.term_gradients(), self.term_cosines()] if self.terms[1:] else []
        metrics = [replace(metric, title=f"Metric: {metric.title}") for metric in self.metrics()]
        return [
            chart
            for chart in (*map(_of_terms, of_terms), self.time_flow(), self.layer_flow(), *metrics)
            if chart.has_values
        ]

    def chart_of(self, finding: Finding) -> Chart | None:
        """The one that shows it, if it is about this stream's terms or time steps."""
        if finding.stream != self.stream.name or finding.cause not in (*TERM_CAUSES, TIME_CAUSE):
            return None
        if finding.cause == TIME_CAUSE:
            chart = self.time_flow()
        else:
            chart = _of_terms(
                self.term_cosines() if finding.cause == "fighting_terms" else self.term_gradients()
            )
        return chart if chart.has_values else None

    def last_metrics(self, step: int | None = None) -> dict[str, float]:
        _, values = self.latest(quantities.METRIC, step)
        return {name: value for (name,), value in values.items() if name not in quantities.REPEATED_METRICS}


def _of_terms(chart: Chart) -> Chart:
    """For a page on which nothing else says so."""
    return replace(chart, title=f"Loss terms: {chart.title.lower()}")
