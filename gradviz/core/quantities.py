"""The series that only some steps have, and whose cells go by names: of layers, terms and the like."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Axis = Literal["variable", "layer", "term", "time_step", "metric"]
Cell = tuple[str, ...]  # One name on each of a series' axes.

TERM_LOSS = "term_loss"
TERM_GRAD_NORM = "term_grad_norm"
TERM_COSINE = "term_cosine"
ACTIVATION_RMS = "activation_rms"
ACTIVATION_MEAN = "activation_mean"
ACTIVATION_DEAD_FRACTION = "activation_dead_fraction"
ACTIVATION_SATURATED_FRACTION = "activation_saturated_fraction"
ACTIVATION_VARIATION = "activation_variation"
ACTIVATION_GRAD_NORM = "activation_grad_norm"
TIME_STEP_GRAD_NORM = "time_step_grad_norm"
ROWS_USED_FRACTION = "rows_used_fraction"
METRIC = "metric"

TERM_SERIES = (TERM_LOSS, TERM_GRAD_NORM, TERM_COSINE)
LAYER_SERIES = (
    ACTIVATION_RMS,
    ACTIVATION_MEAN,
    ACTIVATION_DEAD_FRACTION,
    ACTIVATION_SATURATED_FRACTION,
    ACTIVATION_VARIATION,
    ACTIVATION_GRAD_NORM,
    ROWS_USED_FRACTION,
)
SPARSE_SERIES = (*TERM_SERIES, *LAYER_SERIES, TIME_STEP_GRAD_NORM, METRIC)
# Keras reports these too, but a recording has them for every step.
REPEATED_METRICS = ("loss", "learning_rate", "lr")


def is_a_loss(metric: str) -> bool:
    return metric.rpartition("_")[2] == "loss"


def is_telling(metric: str) -> bool:
    """Whether it says more than the loss and its terms do."""
    return metric == "val_loss" or not (is_a_loss(metric) or metric in REPEATED_METRICS)


@dataclass(frozen=True)
class Term:
    """One summand of a loss. Its line is where it is computed or declared."""

    name: str
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class ExaminedLayer:
    """A place on the `layer` axis."""

    name: str
    role: Literal["input", "layer", "target"] = "layer"
    variables: tuple[str, ...] = ()
