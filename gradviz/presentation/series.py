"""What the plotted series are called, and how they are drawn."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core import statistics

QUANTITY_NAMES = {
    statistics.LOSS: "loss",
    statistics.GRAD_NORM: "gradient norm",
    statistics.APPLIED_NORM: "applied norm",
    statistics.LEARNING_RATE: "learning rate",
}


@dataclass(frozen=True)
class SeriesStyle:
    label: str
    colour: str  # A role in the palette.
    dashed: bool = False


RAW = SeriesStyle("before clipping", "raw")
APPLIED = SeriesStyle("applied", "applied")
BOUND = SeriesStyle("bound", "bound", dashed=True)
RATE = SeriesStyle("learning rate", "muted", dashed=True)
