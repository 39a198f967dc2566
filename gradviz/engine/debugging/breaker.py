"""Tests the breakpoints against the probe's readings, on their way to the recording."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.breakpoints import Breakpoint
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names, format_number
from gradviz.core.selection import matches
from gradviz.core.statistics import Array
from gradviz.engine.recorder.row import NONE

if TYPE_CHECKING:
    from gradviz.engine.recorder.live_stream import LiveStream
    from gradviz.engine.recorder.recorder import Recorder
    from gradviz.engine.recorder.row import Reading

_READS = {
    "non_finite": (series.GRAD_NORM, series.LOSS, series.APPLIED_NORM),
    "none": (NONE,),
    "norm_above": (series.GRAD_NORM,),
    "norm_below": (series.GRAD_NORM,),
    "clipped": (series.CLIPPED_FRACTION,),
    "step": (series.GRAD_NORM, NONE),
    "finding": (),
}


@dataclass(frozen=True)
class Hit:
    text: str
    variables: tuple[str, ...] = ()
    stream: LiveStream | None = None  # A finding has neither of these.
    step: int | None = None


class Breaker:
    def __init__(self, recorder: Recorder) -> None:
        self.armed: tuple[Breakpoint, ...] = ()
        self._recorder = recorder
        self._hit: Hit | None = None
        self._lock = threading.Lock()
        self._seen: dict[object, int] = {}  # The last step of each kind of reading: rings repeat themselves.
        self._chosen: dict[object, Array] = {}
        recorder.subscribe(self._read)
        recorder.findings.subscribe(self._found)

    def arm(self, breakpoints: tuple[Breakpoint, ...]) -> None:
        """Call it between steps. It holds for those to come."""
        if breakpoints is not self.armed:
            self._recorder.catch_up()
            self.armed, self._hit, self._chosen = breakpoints, None, {}
            self._recorder.await_findings(any(point.kind == "finding" for point in breakpoints))

    def watches(self, step: int) -> bool:
        return any(point.kind != "step" or point.value == step for point in self.armed)

    def take(self) -> Hit | None:
        """Wait until every step so far is read, and return the first hit since the last call."""
        self._recorder.catch_up()
        with self._lock:
            hit, self._hit = self._hit, None
        return hit

    def _found(self, finding: Finding) -> None:
        for point in self.armed:
            if point.kind == "finding" and (
                not point.pattern
                or matches(finding.variables, point.pattern, point.match, model=finding.stream or "")
            ):
                self._keep(Hit(f"a new finding. {finding.message}", finding.variables))

    def _keep(self, hit: Hit) -> None:
        with self._lock:
            self._hit = self._hit or hit

    def _read(self, stream: LiveStream, readings: Sequence[tuple[Array, Reading]]) -> None:
        hits = []
        overflows = _overflows(readings) if self.armed else []
        for steps, (name, columns, values) in readings:
            seen = self._seen.get((stream, name, columns), -1)
            self._seen[stream, name, columns] = max(seen, int(steps[-1]))
            for rank, point in enumerate(self.armed):
                if name in _READS[point.kind] and not (columns is None and point.pattern):
                    rows = steps > seen
                    if name == series.GRAD_NORM and point.kind != "step" and overflows:
                        rows &= ~np.isin(steps, overflows)
                    if hit := self._test(point, stream, steps[rows], (name, columns, values[rows])):
                        hits.append((hit.step, rank, _READS[point.kind].index(name), hit))
        if hits:
            self._keep(min(hits, key=lambda entry: entry[:3])[-1])

    def _test(self, point: Breakpoint, stream: LiveStream, steps: Array, reading: Reading) -> Hit | None:
        name, columns, values = reading
        met = _met(point, steps, values)
        if point.pattern and columns is not None:
            met = met & self._columns(point, stream)[list(columns)]
        if not len(rows := np.flatnonzero(met.any(axis=1))):
            return None
        row = rows[0]
        places = np.flatnonzero(met[row])
        if point.kind in ("norm_above", "norm_below", "clipped"):  # The worst first.
            places = places[np.argsort(values[row, places] * (1 if point.kind == "norm_below" else -1))]
        names = (
            [stream.variables[columns[at]].name for at in places] if columns and point.kind != "step" else []
        )
        return Hit(
            _describe(point, name, names, float(values[row, places[0]])),
            tuple(names),
            stream,
            int(steps[row]),
        )

    def _columns(self, point: Breakpoint, stream: LiveStream) -> Array:
        key = point, stream, len(stream.variables)
        if key not in self._chosen:
            names = [variable.name for variable in stream.variables]
            found = matches(names, point.pattern, point.match, model=stream.name)
            self._chosen[key] = np.array([name in found for name in names])
        return self._chosen[key]


def _met(point: Breakpoint, steps: Array, values: Array) -> Array:
    match point.kind:
        case "non_finite":
            return ~np.isfinite(values)
        case "norm_below":
            return values < point.value
        case "step":
            return np.broadcast_to((steps == point.value)[:, None], values.shape)
        case "none":
            return np.ones(values.shape, bool)
    return values > point.value


def _overflows(readings: Sequence[tuple[Array, Reading]]) -> list[int]:
    """Loss scaling overflows now and then by design, and skips that update. The norms are not true then."""

    def where(wanted: str, test: np.ufunc, *arguments: float) -> set[int]:
        found = ((steps, values) for steps, (name, _, values) in readings if name == wanted)
        return {int(step) for steps, values in found for step in steps[test(values, *arguments).all(axis=1)]}

    scaled = where(series.LOSS_SCALE, np.greater, 1)
    return list(scaled - where(series.GRAD_NORM, np.isfinite)) if scaled else []


def _describe(point: Breakpoint, name: str, names: list[str], value: float) -> str:
    if point.kind == "step":
        return "the step that you asked for."
    if name == series.LOSS:
        return f"the loss is {format_number(value)}."
    if point.kind in ("none", "non_finite"):
        state = "is None" if point.kind == "none" else "holds NaN or Inf"
        which = "applied gradient" if name == series.APPLIED_NORM else "gradient"
        return f"the {which} of {format_names(names, 3)} {state}."
    what = "clipped fraction" if point.kind == "clipped" else "gradient norm"
    side = "below" if point.kind == "norm_below" else "above"
    others = f" (also {len(names) - 1:,} more)" if len(names) > 1 else ""
    return f"the {what} of {names[0]} is {format_number(value)}, {side} {point.value:g}{others}."
