"""Says where in the user's data a step's NaN or Inf lies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradviz.core.cells import quote
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.engine.data.reading import Reading

_KEPT_STEPS = 50_000  # A NaN is traced on another thread, which is never this far behind.


@dataclass(frozen=True)
class Part:
    """One array of a batch."""

    name: str
    columns: Sequence[str]  # Of a table.
    largest: float  # A number beyond this becomes Inf in the type that it is fed as.


class Flaws:
    """Batches are looked at as they are made, since a stream cannot go back to one."""

    def __init__(self, reading: Reading, title: str) -> None:
        self._row_numbers, self._title = reading.row_numbers, Path(title).name
        self._found: dict[int, str] = {}

    def at(self, step: int) -> str | None:
        """Return words such as "NaN in row 7 of 'x' in data.npz", or None if the step's batch had none."""
        return self._found.get(step)

    def look(self, step: int, rows: Array, parts: Sequence[Part], arrays: Sequence[Array]) -> None:
        """`rows` has each example's place in the data."""
        found = {
            part.name: self._describe(rows, part, array)
            for part, array in zip(parts, arrays, strict=True)
            if array.ndim and array.size and array.dtype.kind == "f"
            if not -part.largest <= float(array.min()) <= float(array.max()) <= part.largest
        }
        self._found.pop(step, None)
        if found:
            counting = "counting from 0" if self._row_numbers is None else "rows as in the file, from 1"
            self._found[step] = f"{', and '.join(found.values())} in {self._title} ({counting})"
            if len(self._found) > _KEPT_STEPS:
                del self._found[next(iter(self._found))]

    def _describe(self, rows: Array, part: Part, array: Array) -> str:
        cells = array.reshape(len(array), -1).astype(np.float64)
        bad = ~(np.abs(cells) <= part.largest)
        values = cells[bad]
        kinds = ("NaN", "Inf", "-Inf", "too large a number")
        masks = np.isnan(values), np.isposinf(values), np.isneginf(values), np.isfinite(values)
        what = format_names([kind for kind, mask in zip(kinds, masks, strict=True) if mask.any()])
        places, columns = np.unique(rows[bad.any(axis=1)]), np.flatnonzero(bad.any(axis=0)).tolist()
        numbers = places if self._row_numbers is None else [self._row_numbers[place] for place in places]
        text = f"{what} in {numbered('row', numbers)} of "
        if part.columns:
            return text + numbered("column", [quote(part.columns[column]) for column in columns])
        return text + f"{numbered('column', columns)} of " * (array.ndim == 2) + quote(part.name)


def numbered(noun: str, names: Sequence[object] | Array) -> str:
    return f"{noun}{'s' * (len(names) > 1)} {format_names([*map(str, names)])}"
