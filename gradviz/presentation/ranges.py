"""The range of norms that the colours span, and when an axis is logarithmic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.core.statistics import GRAD_NORM, Array
from gradviz.recording.reader import Envelope, Recording, Stream

_LOG_RATIO = 30
SCALE_BINS = 64  # The same for every view, or each would get a range of its own.
_OUTLIER_PERCENT = 1
_MOST_CELLS = 20_000
_MOST_DECADES = 8  # To either side of the median.


class Cells(NamedTuple):
    """Part of a stream."""

    stream: Stream
    columns: Sequence[int] | Array
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class ColourScale:
    """Values from `low` to `high` on a log scale. Both are NaN where there is no value to show."""

    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of(cls, recording: Recording, parts: Iterable[Cells], series: str = GRAD_NORM) -> ColourScale:
        return cls.spanning(
            [
                recording.envelope(part.stream, series, part.start, part.stop, part.columns, SCALE_BINS)
                for part in parts
            ]
        )

    @classmethod
    def spanning(cls, found: Sequence[Envelope]) -> ColourScale:
        """A few extreme cells do not flatten the rest, and round ends hold still while a run grows."""
        lows, highs = (_logs([getattr(extent, edge) for extent in found]) for edge in ("low", "high"))
        if not len(highs):
            return cls()
        middle, high = np.percentile(highs, [50, 100 - _OUTLIER_PERCENT]).tolist()
        low = float(np.percentile(lows, _OUTLIER_PERCENT))
        first = math.floor(2 * max(low, middle - _MOST_DECADES) + 1e-6)
        last = math.ceil(2 * min(high, middle + _MOST_DECADES) - 1e-6)
        return cls(_round_value(first), _round_value(max(last, first + 2)))

    @property
    def ends(self) -> tuple[str, str] | None:
        return None if math.isnan(self.low) else (format_number(self.low), format_number(self.high))

    def shares(self, values: Array) -> Array:
        """Each value's place from 0 to 1, or NaN for NaN."""
        ratios = (np.clip(values, self.low, self.high) / self.low).astype(
            np.float32
        )  # Its log is far faster.
        shares: Array = np.minimum(np.log10(ratios) / np.float32(math.log10(self.high / self.low)), 1)
        return shares

    def share(self, value: float) -> float:
        return float(np.nan_to_num(self.shares(np.array(value))))


def needs_log_axis(low: float, high: float) -> bool:
    """For a value that may be negative, such as a loss. Norms always get one."""
    return bool(0 < low < high / _LOG_RATIO)


def _logs(tables: list[Array]) -> Array:
    values = np.concatenate([np.empty(0), *(table.ravel() for table in tables)])
    values = values[:: (len(values) // _MOST_CELLS) | 1]
    logs: Array = np.log10(values[np.isfinite(values) & (values > 0)])
    return logs


def _round_value(half_decades: int) -> float:
    """1, 3, 10, 30 and so on."""
    return float(f"{(1, 3)[half_decades % 2]}e{min(max(half_decades // 2, -307), 307)}")
