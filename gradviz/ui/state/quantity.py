"""The quantities that the tree, the graph and the plots can show for each variable."""

from __future__ import annotations

from dataclasses import dataclass

from gradviz.core import quantities, statistics


@dataclass(frozen=True)
class ShownQuantity:
    series: str
    title: str
    heading: str  # Of the tree's narrow column.
    meaning: str
    term: str | None = None

    @classmethod
    def of_term(cls, term: str) -> ShownQuantity:
        meaning = "The L2 norm of one term's gradient, on the examined steps"
        return cls(quantities.TERM_GRAD_NORM, f"Gradient of {term}", "Term", meaning, term)

    @property
    def is_on_every_step(self) -> bool:
        return self.series in (statistics.GRAD_NORM, statistics.GRAD_RMS)

    @property
    def is_examined(self) -> bool:
        return self.series in quantities.SPARSE_SERIES

    @property
    def is_gradient(self) -> bool:
        """Whether it is mere noise for a variable whose gradient cancels by design."""
        return self.is_on_every_step or self.term is not None

    @property
    def is_share(self) -> bool:
        return self.series == statistics.ZERO_FRACTION

    @property
    def adds_up(self) -> bool:
        """Whether several variables have their total norm. Otherwise they show the largest value."""
        return self.series in (statistics.GRAD_NORM, statistics.WEIGHT_NORM, quantities.TERM_GRAD_NORM)


GRADIENT_NORM = ShownQuantity(
    statistics.GRAD_NORM, "Gradient norm", "Norm", "The gradient's L2 norm before clipping"
)
OF_VARIABLES = (
    GRADIENT_NORM,
    ShownQuantity(
        statistics.GRAD_RMS, "Gradient RMS", "RMS", "The size of a typical element of the gradient"
    ),
    ShownQuantity(
        statistics.UPDATE_RATIO,
        "Update over weight",
        "Update",
        "The norm of a step's change over that of the weights, on the sampled steps. About 1e-3 is usual",
    ),
    ShownQuantity(
        statistics.WEIGHT_NORM, "Weight norm", "Weight", "The weights' L2 norm, on the sampled steps"
    ),
    ShownQuantity(
        statistics.ZERO_FRACTION,
        "Share of zeros",
        "Zeros",
        "The share of the gradient's elements that are exactly 0, on the sampled steps",
    ),
)
OF_LAYERS = (
    ShownQuantity(
        quantities.ACTIVATION_RMS,
        "Activation",
        "Output",
        "The RMS of the layer's output, on the examined steps",
    ),
    ShownQuantity(
        quantities.ACTIVATION_GRAD_NORM,
        "Activation's gradient",
        "Grad",
        "The L2 norm of the loss's gradient by the layer's output, on the examined steps",
    ),
)
