"""A plot's vertical scale. None, zero and NaN/Inf get lanes of their own, outside the range of numbers."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.core.statistics import Array, Status
from gradviz.ui.state.frame import STATE_NAMES

_LANE_PIXELS = 17
_MARGIN_PIXELS = 7
_TICK_PIXELS = 26


class Scale:
    """Maps values to heights, in pixels from the bottom of the plot."""

    def __init__(self, values: Array, states: int, pixels: float, log: bool = True, floor: float = 0) -> None:
        """`states` has a bit for each lane that is needed. The lowest `floor` pixels are left free."""
        self.log = log
        below = [status for status in (Status.NONE, Status.ZERO) if states & status]
        self.lanes = {status: floor + (place + 0.5) * _LANE_PIXELS for place, status in enumerate(below)}
        self.bottom = floor + len(below) * _LANE_PIXELS + _MARGIN_PIXELS
        self.top = pixels - _MARGIN_PIXELS
        if states & Status.NON_FINITE:
            self.lanes[Status.NON_FINITE] = pixels - _LANE_PIXELS / 2
            self.top -= _LANE_PIXELS
        self.top = max(self.top, self.bottom + 1)
        known = values[self._drawable(values)]
        self._empty = not len(known)
        low, high = (
            (0.0, 1.0) if self._empty else self._transformed(np.array([known.min(), known.max()])).tolist()
        )
        least = 0.5 if log else max(abs(high) * 0.02, 1e-30)
        widening = max(0.0, least - (high - low)) / 2
        self._low, self._high = low - widening, high + widening

    def heights(self, values: Array) -> Array:
        """A value that has no place on the scale gets NaN."""
        return self._place(self._transformed(values))

    def height(self, value: float, status: Status = Status.OK) -> float:
        return self.lanes[status] if status in self.lanes else float(self.heights(np.array([value]))[0])

    def ticks(self) -> list[tuple[float, str]]:
        lanes = [(height, STATE_NAMES[status]) for status, height in self.lanes.items()]
        if self._empty:
            return lanes
        most = max(2, int((self.top - self.bottom) / _TICK_PIXELS))
        values = self._log_ticks(most) if self.log else round_numbers(self._low, self._high, most)
        values = values[
            abs(self.heights(values) - (self.top + self.bottom) / 2) <= (self.top - self.bottom) / 2 + 1
        ]
        if len(values) < 2:  # One number gives no scale.
            ends = np.array([self._high, self._low])
            values = 10.0 ** np.minimum(ends, 308) if self.log else ends
        return lanes + list(zip(self.heights(values).tolist(), map(format_number, values), strict=True))

    def _log_ticks(self, most: int) -> Array:
        decades = self._high - self._low
        stride = max(1, math.ceil(decades / most))
        first = math.floor(self._low / stride) * stride
        powers = 10.0 ** np.arange(first, min(math.ceil(self._high), 307) + 1, stride)
        factors = (1, 2, 5) if decades * 3 <= most + 1 else (1, 3) if decades * 2 <= most + 1 else (1,)
        return np.outer(powers, factors).ravel()

    def _drawable(self, values: Array) -> Array:
        return np.isfinite(values) & (values > 0) if self.log else np.isfinite(values)

    def _transformed(self, values: Array) -> Array:
        if not (drawable := self._drawable(values)).all():
            values = np.where(drawable, values, np.nan)
        return np.log10(values) if self.log else values

    def _place(self, transformed: Array) -> Array:
        return self.bottom + (transformed - self._low) / (self._high - self._low) * (self.top - self.bottom)


def round_numbers(low: float, high: float, most: int, least_step: float = 0) -> Array:
    """Return about `most` evenly spaced round numbers between two bounds."""
    rough = max((high - low) / most, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.8)
    numbers: Array = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    return numbers


def thinned(ticks: list[tuple[float, str]], gap: float) -> list[tuple[float, str]]:
    """Drop each tick whose label would lie on an earlier one's."""
    kept: list[tuple[float, str]] = []
    for tick in ticks:
        if all(abs(tick[0] - height) >= gap for height, _ in kept):
            kept.append(tick)
    return kept


def spread(wanted: list[float], gap: float, room: float) -> list[float]:
    """Move ascending positions apart, no further than needed, to keep labels off each other."""
    placed: list[float] = []
    for position in wanted:
        placed.append(max(position, placed[-1] + gap if placed else gap / 2))
    limit = room - gap / 2
    for index in reversed(range(len(placed))):
        placed[index] = min(placed[index], limit)
        limit = placed[index] - gap
    return placed
