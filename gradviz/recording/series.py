"""How a series' cells are stored, and summed up into zoom levels."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gradviz.core.statistics import FLAG_SERIES, MAGNITUDE_SERIES, STEP_SERIES, Array

_FLOAT32 = np.finfo(np.float32)
DTYPES = ("u1", "<f4", "<f8")


@dataclass(frozen=True)
class Series:
    """Cells have the shape (planes, rows, columns). Zoomed numbers have two planes: lows and highs."""

    name: str
    per_variable: bool
    kind: Literal["flags", "magnitude", "number"]

    @classmethod
    def standard(cls, name: str) -> Series:
        if name in FLAG_SERIES:
            return cls(name, name not in STEP_SERIES, "flags")
        return cls(name, name not in STEP_SERIES, "magnitude" if name in MAGNITUDE_SERIES else "number")

    def planes(self, zoomed: bool) -> int:
        return 2 if zoomed and self.kind != "flags" else 1

    def empty(self, zoomed: bool, rows: int, columns: int, float_type: str = "f8") -> Array:
        shape = (self.planes(zoomed), rows, columns)
        return np.zeros(shape, np.uint8) if self.kind == "flags" else np.full(shape, np.nan, float_type)

    def zoom(self, cells: Array, factor: int) -> Array:
        """Sum up every `factor` rows: the union of flags, or the range of the values that can be drawn."""
        planes, rows, columns = cells.shape
        groups = cells.reshape(planes, rows // factor, factor, columns)
        if self.kind == "flags":
            union: Array = np.bitwise_or.reduce(groups, axis=2)
            return union
        if planes == 1:
            drawable = (
                np.isfinite(groups) & (groups != 0) if self.kind == "magnitude" else np.isfinite(groups)
            )
            groups = np.where(drawable, groups, np.nan)
        return np.stack([np.fmin.reduce(groups[0], axis=1), np.fmax.reduce(groups[-1], axis=1)])

    def merge(self, into: Array, zoomed: Array) -> None:
        if self.kind == "flags":
            into |= zoomed
        else:
            np.fmin(into[0], zoomed[0], out=into[0])
            np.fmax(into[1], zoomed[1], out=into[1])

    def encode(self, cells: Array) -> tuple[str, bytes]:
        """Return the dtype and the compressed cells."""
        dtype = "u1" if self.kind == "flags" else "<f4" if self.per_variable and _fits(cells) else "<f8"
        stored = np.ascontiguousarray(cells, dtype)
        # Like bytes side by side compress far better: exponents hardly change from step to step.
        by_byte = stored.view(np.uint8).reshape(-1, stored.itemsize).T
        return dtype, zlib.compress(by_byte.tobytes(), 1)


def decode(data: bytes, dtype: str, shape: tuple[int, int, int]) -> Array:
    """Raise ValueError or zlib.error unless `data` holds exactly such cells."""
    if dtype not in DTYPES:
        raise ValueError(f"unknown dtype {dtype!r}")
    itemsize = np.dtype(dtype).itemsize
    inflater = zlib.decompressobj()
    raw = inflater.decompress(data, shape[0] * shape[1] * shape[2] * itemsize + 1)
    if not inflater.eof:
        raise ValueError("a block is cut short or too long")
    by_byte = np.frombuffer(raw, np.uint8).reshape(itemsize, -1)
    return np.stack(list(by_byte), axis=1).view(dtype).reshape(shape)


def _fits(cells: Array) -> bool:
    size = np.abs(cells)
    too_large = (size > _FLOAT32.max) & (size != np.inf)
    return not (too_large | ((size < _FLOAT32.tiny) & (size > 0))).any()
