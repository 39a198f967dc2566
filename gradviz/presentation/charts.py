"""A small line chart as data, which the window, the HTML report and the PDF each draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.presentation.ranges import needs_log_axis

MOST_POINTS_TO_MARK = 100


@dataclass(frozen=True)
class NamedCurve:
    label: str
    x: Array
    y: Array  # Infinite where it was NaN or Inf.
    dashed: bool = False

    @classmethod
    def of_known(cls, label: str, x: Array, y: Array, dashed: bool = False) -> NamedCurve:
        """In a sparse series, NaN is no value."""
        return cls(label, x[~np.isnan(y)], y[~np.isnan(y)], dashed)

    def thinned(self, most: int) -> NamedCurve:
        """The ends, and the lowest and highest finite value of each stretch, so that no spike is lost."""
        finite = np.flatnonzero(np.isfinite(self.y))
        if len(finite) <= most:
            return self
        stretches = np.array_split(finite, most // 2 - 1)
        extremes = [rows[pick(self.y[rows])] for rows in stretches for pick in (np.argmin, np.argmax)]
        kept = np.unique([finite[0], *extremes, finite[-1]])
        return replace(self, x=self.x[kept], y=self.y[kept])


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    curves: Sequence[NamedCurve]  # They take the palette's colours in this order.
    log: bool = True
    axis: str = "step"  # What the horizontal one counts.
    places: Sequence[str] = ()  # The names along it, unless it is of numbers.
    includes: tuple[float, ...] = ()  # Values that the upright axis shows in any case.

    @classmethod
    def of_losses(cls, title: str, note: str, curves: Sequence[NamedCurve]) -> Chart:
        """These may be negative, and a NaN among them is real."""
        curves = [replace(curve, y=np.where(np.isnan(curve.y), np.inf, curve.y)) for curve in curves]
        values = np.concatenate([np.empty(0), *(curve.y for curve in curves)])
        values = values[np.isfinite(values) & (values != 0)]
        return cls(title, note, curves, bool(len(values)) and needs_log_axis(values.min(), values.max()))

    @property
    def has_values(self) -> bool:
        return any(len(curve.x) for curve in self.curves)

    @property
    def undrawn(self) -> str:
        """Says what has no place on the axis."""
        zero = [curve.label for curve in self.curves if self.log and (curve.y == 0).any()]
        broken = [curve.label for curve in self.curves if np.isinf(curve.y).any()]
        pairs = ("exactly 0", zero), ("not finite", broken)
        return " ".join(f"Gaps where it is {what}: {format_names(names)}." for what, names in pairs if names)

    def scaled(self, values: Array) -> Array:
        """For a linear axis, with NaN for what has no place on it."""
        drawable = np.where(np.isfinite(values) & ((values > 0) | (not self.log)), values, np.nan)
        return np.log10(drawable) if self.log else drawable
