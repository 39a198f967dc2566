"""What the line plots draw, read from the recording at the resolution of the screen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.norms import total_norm_of_known
from gradviz.core.statistics import Array, Status
from gradviz.recording.reader import Columns, Envelope, Stream
from gradviz.ui.state.catalog import StreamRows
from gradviz.ui.state.workspace import Workspace

MOST_CURVES = 40
_MOST_POINTS = 12_000  # In all of a plot's curves together.
_MOST_EXACT_CELLS = 250_000
Marks = dict[Status, Array]  # The positions at which each state occurs.


@dataclass(frozen=True)
class Curve:
    x: Array
    y: Array
    row: int | None = None


@dataclass(frozen=True)
class Bundle:
    """Curves that share their positions. Taken one by one, NumPy's calls would cost more than its work."""

    x: Array
    y: Array  # As (curves, points).
    rows: Sequence[int] = ()  # Empty for curves that bound the others.

    @property
    def curves(self) -> list[Curve]:
        return [Curve(self.x, y, row) for y, row in zip_longest(self.y, self.rows)]


@dataclass(frozen=True)
class Clipping:
    raw: Curve
    applied: Curve
    bound: Curve
    fraction: Curve
    marks: Marks
    exact: bool  # Otherwise the norms are upper bounds, from each variable's peak in a bin.


def envelope(workspace: Workspace, stream: Stream, name: str, bins: int, columns: Columns = None) -> Envelope:
    assert workspace.recording is not None
    start, stop = workspace.axis.steps(stream, workspace.span)
    return workspace.recording.envelope(stream, name, start, stop, columns, bins)


def positions(workspace: Workspace, stream: Stream, bins: Envelope) -> Array:
    middles = np.minimum(bins.steps + (bins.bin_steps - 1) / 2, stream.steps - 1)
    return workspace.axis.positions(stream, middles)


def zigzag(x: Array, low: Array, high: Array) -> Curve:
    """A line through each bin's lowest and highest value, so that no spike is lost."""
    if not (low < high).any():
        return Curve(x, high)
    y = np.empty((*low.shape[:-1], 2 * len(x)), low.dtype)
    y[..., ::2], y[..., 1::2] = low, high
    return Curve(np.repeat(x, 2), y)


def smoothed(bundle: Bundle, width: int) -> Bundle:
    """The running geometric mean of `width` points, an odd number. A gap stays a gap."""
    known = np.isfinite(bundle.y) & (bundle.y > 0)
    # A smooth line needs few points: keep the ends, and those on both sides of a gap's edge.
    edges = (known[:, 1:] != known[:, :-1]).any(axis=0)
    kept = np.append(edges, True) | np.append(True, edges)
    kept[:: max(1, width // 6)] = True
    middles = np.flatnonzero(kept)
    starts, stops = np.maximum(middles - width // 2, 0), np.minimum(middles + width // 2 + 1, len(kept))

    def window_sums(values: Array) -> Array:
        totals = np.zeros((len(values), len(kept) + 1))
        np.cumsum(values, axis=1, dtype=float, out=totals[:, 1:])
        sums: Array = totals[:, stops] - totals[:, starts]
        return sums

    if known.all():
        means = window_sums(np.log(bundle.y)) / (stops - starts)
    else:
        counts = np.where(known[:, middles], window_sums(known), np.nan)
        means = window_sums(np.log(np.where(known, bundle.y, 1))) / counts
    return Bundle(bundle.x[middles], np.exp(means), bundle.rows)


def marks_of(found: Iterable[tuple[Array, Array]]) -> Marks:
    """Gather marks from pairs of positions and the status bits at each."""
    marked = Status.NONE | Status.ZERO | Status.NON_FINITE
    pairs = [(x, bits) for x, bits in found if (bits & marked).any()]
    marks = {
        status: np.concatenate([np.empty(0), *(x[bits & status > 0] for x, bits in pairs)])
        for status in (Status.NONE, Status.ZERO, Status.NON_FINITE)
    }
    return {status: x for status, x in marks.items() if len(x)}


def norm_curves(workspace: Workspace, pixels: int) -> tuple[list[Bundle], Marks]:
    """Of too many rows, some are drawn, and two curves without a row bound all of them."""
    rows = workspace.without_cancelled(workspace.plotted_rows)
    parts = list(workspace.catalog.split(rows, workspace.streams))
    recorded = np.sort(np.concatenate([np.empty(0, np.int64), *(part.places for part in parts)]))
    drawn = recorded
    if len(recorded) > MOST_CURVES:
        drawn = recorded[np.linspace(0, len(recorded) - 1, MOST_CURVES // 2).astype(int)]
    bins = min(pixels, _MOST_POINTS // max(1, len(drawn)), max(128, 400_000 // max(1, len(recorded))))
    bundles, states = [], []
    for part in parts:
        assert workspace.reader is not None
        binned = workspace.reader.binned(part, workspace.axis.steps(part.stream, workspace.span), bins)
        norms, flags = binned.values, binned.states
        x = positions(workspace, part.stream, norms)
        if not (kept := binned.is_sampled).all():  # Lines join the samples.
            x, flags, norms = x[kept], flags[kept], replace(norms, low=norms.low[kept], high=norms.high[kept])
        if not len(x):
            continue
        bounded = len(drawn) < len(recorded)
        chosen = np.isin(part.places, drawn) if bounded else slice(None)
        if len(places := part.places[chosen]):
            lines = zigzag(x, norms.low.T[chosen], norms.high.T[chosen])
            bundles.append(Bundle(lines.x, lines.y, rows[places].tolist()))
        if bounded:
            bounds = np.fmin.reduce(norms.low, axis=1), np.fmax.reduce(norms.high, axis=1)
            bundles.append(Bundle(x, np.stack(bounds)))
        states.append((x, np.bitwise_or.reduce(flags, axis=1)))
    return bundles, marks_of(states)


def stream_curve(workspace: Workspace, stream: Stream, name: str, pixels: int) -> Curve:
    bins = envelope(workspace, stream, name, pixels)
    return zigzag(positions(workspace, stream, bins), bins.low[:, 0], bins.high[:, 0])


def loss_marks(workspace: Workspace, pixels: int) -> Marks:
    found = [
        (stream, envelope(workspace, stream, series.LOSS_STATUS, pixels))
        for stream in workspace.plotted_streams
    ]
    return marks_of(
        (positions(workspace, stream, bins), bins.low[:, 0] & Status.NON_FINITE) for stream, bins in found
    )


def clipped_norm(stream: Stream, norms: Array) -> Array:
    """Reduce columns to what clipping acts on: the largest norm if each is clipped alone, or the total."""
    if stream.info.get("clip_kind") == "norm":
        largest: Array = np.fmax.reduce(norms, axis=-1)
        return largest
    return total_norm_of_known(norms)


def clipping(workspace: Workspace, part: StreamRows, pixels: int) -> Clipping:
    assert workspace.recording is not None
    recording, stream = workspace.recording, part.stream
    bins = min(pixels, max(128, 200_000 // len(part.columns)))
    fractions = envelope(workspace, stream, series.CLIPPED_FRACTION, bins, part.columns)
    x, size = positions(workspace, stream, fractions), fractions.bin_steps
    start, stop = fractions.first_step, fractions.first_step + size * len(x)
    exact = size == 1 or (stop - start) * len(stream.variables) <= _MOST_EXACT_CELLS

    def norm(name: str) -> Curve:
        if not exact:
            return Curve(x, clipped_norm(stream, envelope(workspace, stream, name, bins, part.columns).high))
        steps = clipped_norm(stream, recording.values(stream, name, start, stop, part.columns))
        # The norm of the finite gradients alone is not the step's.
        spoiled = recording.values(stream, series.STATUS, start, stop, part.columns) == Status.NON_FINITE
        steps = np.where(np.isfinite(steps) & (steps > 0) & ~spoiled.any(axis=1), steps, np.nan)
        edges = np.arange(0, len(steps), size)
        return zigzag(x, np.fmin.reduceat(steps, edges), np.fmax.reduceat(steps, edges))

    return Clipping(
        norm(series.GRAD_NORM),
        norm(series.APPLIED_NORM),
        stream_curve(workspace, stream, series.CLIP_BOUND, bins),
        Curve(x, mean_known(fractions.high)),
        marks_of([(x, _states(workspace, part, bins))]),
        exact or stream.info.get("clip_kind") == "norm",
    )


def mean_known(values: Array) -> Array:
    counts = (~np.isnan(values)).sum(axis=-1)
    return np.where(counts > 0, np.nansum(values, axis=-1) / np.maximum(counts, 1), np.nan)


def _states(workspace: Workspace, part: StreamRows, bins: int) -> Array:
    flags = envelope(workspace, part.stream, series.STATUS, bins, part.columns)
    union: Array = np.bitwise_or.reduce(flags.low, axis=1)
    return union


def last_known(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(known[-1]) if len(known) else np.nan
