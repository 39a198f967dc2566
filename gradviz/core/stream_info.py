"""What is known of a stream apart from its numbers. A recording stores it as JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:  # That module imports NumPy, which a watched script must be first to do.
    from gradviz.core.statistics import ClipKind

Learning = Literal["learning", "converged", "stalled", "worsening", "unknown"]


class _Line(TypedDict):
    file: str
    line: int


class SourcePlace(_Line, total=False):
    source: list[tuple[int, str]]  # The lines around it. Only older recordings keep them here.


class StoredTerm(TypedDict):
    name: str
    file: str | None
    line: int | None


class StoredLayer(TypedDict):
    name: str
    role: Literal["input", "layer", "target"]
    variables: list[str]


class Baseline(TypedDict):
    """Mean losses on some batches, with one step's weights. An error is that of the difference to `loss`."""

    step: int
    batches: int
    loss: float
    constant: float  # With the best constant guess in place of the prediction.
    constant_error: float
    mixed: float  # With each prediction given to another example.
    mixed_error: float


class StreamInfo(TypedDict, total=False):
    # Where its gradients are taken.
    file: str | None
    line: int
    optimizer: str  # The name of its class.
    clip_kind: ClipKind
    places: dict[str, SourcePlace]  # By role: "gradient", "optimizer", "clip" or "layer N".
    variable_places: dict[str, str]  # The role of each variable's layer.
    forward_order: list[int]  # Columns, where the forward pass does not use them in their own order.
    switched_off: list[int]  # Columns that reach the loss only through a weight of 0.
    untraced: str  # Why the op behind a NaN cannot be named.
    rejected_before: int  # Up to this step, the program threw away what was not finite.
    may_be_rejected: bool  # Whether that is still open for a later step.
    terms: list[StoredTerm]  # Of its loss.
    layers: list[StoredLayer]  # From input to output.
    baseline: Baseline
    has_rival: bool  # Its loss runs through what another stream trains meanwhile, or the reverse.
    learning: Learning
    learning_reason: str  # A sentence with the numbers.
    unexamined: str  # A clause that says what was skipped, and why.
    checked: list[str]  # What its examined steps were checked for.
