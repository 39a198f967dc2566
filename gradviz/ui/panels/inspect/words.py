"""Elements and their places, as text."""

from __future__ import annotations

import math

from gradviz.core.formatting import format_number
from gradviz.core.inspection import CLIPPED, NON_FINITE, Plane


def element_text(value: float) -> str:
    return f"{value:.7g}" if math.isfinite(value) else format_number(value)


def describe_element(index: tuple[int, ...], value: float, marks: int) -> str:
    remarks = ", clipped" * bool(marks & CLIPPED)
    remarks += ", beside a NaN or Inf" * bool(marks & NON_FINITE and math.isfinite(value))
    return f"{list(index)} = {element_text(value)}{remarks}"


def row_label(plane: Plane, row: int) -> str:
    """The row's index on the axes before the one that runs across."""
    return ", ".join(map(str, plane.index(row, 0)[: plane.across]))
