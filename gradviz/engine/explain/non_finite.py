"""The finding for a NaN or Inf whose origin is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradviz.core.expressions import expression_of
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names
from gradviz.core.locations import Location, source_fields
from gradviz.engine.data.flaws import numbered
from gradviz.engine.explain.blame import Blame

_LOGS = (
    "Keep its input above zero: add a small epsilon, or compute the loss from logits (log_softmax, "
    "from_logits=True)."
)
_NEGATIVE_LOGS = (
    "Its input is negative, which no epsilon mends. If that is data, clean it. If it is the model's output, "
    "keep it above zero, or compute the loss from logits (log_softmax, from_logits=True)."
)
_ROOTS = (
    "Keep its input above zero by adding a small epsilon. Masking the result with tf.where is not "
    "enough: mask the input too."
)
_QUOTIENTS = "Keep the divisor away from zero: add a small epsilon, or use tf.math.divide_no_nan."
_POWERS = (
    "Subtract the largest input first, clip the input, or use a stable form such as softplus or logsumexp."
)
_DOMAIN = "Clip its input to just inside the function's domain."
_FIXES = {
    **dict.fromkeys(("Log", "Log1p", "Xlogy"), _LOGS),
    **dict.fromkeys(("Sqrt", "Rsqrt", "Pow", "EuclideanNorm"), _ROOTS),
    **dict.fromkeys(("RealDiv", "Div", "Reciprocal", "Inv"), _QUOTIENTS),
    **dict.fromkeys(("Exp", "Expm1", "Sinh", "Cosh"), _POWERS),
    **dict.fromkeys(("Acos", "Asin", "Acosh", "Atanh"), _DOMAIN),
    "Softmax": "Leave at least one position of each row unmasked, or mask with a large finite number.",
    "Cholesky": "Keep the matrix positive definite: add a small multiple of the identity, or use float64.",
    "SparseSoftmaxCrossEntropyWithLogits": "Number the classes from 0, with an output unit for each.",
    "Mean": "Make sure that what is averaged is never empty.",
    "Cast": "Keep this part of the model in float32, or scale its values into the narrower type's range.",
}
_INPUTS = "Keep its inputs in the range where it and its gradient are defined."
_OVERFLOW = "The values outgrew their type. Lower the learning rate, clip the gradients, or scale the inputs."

# The built-in trainer knows where in its data a step's NaN lies. A script shows only its batch.
FlawAt = Callable[[int], str | None]


def explained(
    blame: Blame,
    step: int,
    spoiled: tuple[str, ...],
    loss_is_finite: bool,
    location: Location | None,
    flaw_at: FlawAt | None,
    **fields: Any,
) -> Finding:
    effect = f"the gradient of {format_names(spoiled)} is not finite" if spoiled else "the loss is not finite"
    effect += ", although the loss is" if spoiled and loss_is_finite else ""
    culprit, cause = blame.culprit, None if blame.kind == "op" else blame.kind
    flaw = flaw_at(step) if flaw_at else None
    if blame.kind == "input_data" and flaw_at and not flaw:
        what, cause = f"The batch is finite, but a constant of the model holds {blame.made}", "weights"
        fix = "Check the values that the model was built with, such as a normalisation's mean and variance."
    elif blame.kind == "input_data":
        what = (
            f"The data holds {flaw}" if flaw else f"The batch holds {blame.made}{_whereabouts(blame.values)}"
        )
        fix = (
            "Clean the data. Look for missing values, and for a division by a spread of zero where it is "
            "normalised."
        )
        if loss_is_finite:
            fix = "Replace those values first: tf.where on a result hides them from the loss only."
    elif blame.kind == "weights" or culprit is None:
        what = f"A variable held {blame.made} before the step began"
        fix = (
            "Check its initial value or checkpoint. If it was finite before, the update overflowed: "
            "lower the learning rate."
        )
    else:
        subject = f"The gradient of {culprit.type}" if culprit.pass_ == "backward" else culprit.type
        inputs = (
            f" from input{'s' * (len(blame.input_ranges) > 1)} of {', and '.join(blame.input_ranges)}"
            if blame.input_ranges
            else ""
        )
        layer = (fields.get("node") or "").partition(":")[0]
        place = f" at {location}" if location else f" in {layer}" if layer else ""
        what = f"{subject}{place} made {blame.made}{inputs}"
        what += f", where a check would have said: {blame.refusal}" if blame.refusal else ""
        fix = (
            _OVERFLOW
            if blame.overflowed
            else _FIXES.get(culprit.type, _INPUTS if blame.has_nan else _OVERFLOW)
        )
        if fix == _LOGS and culprit.pass_ == "forward" and "NaN" in blame.made:
            fix = _NEGATIVE_LOGS
        fields |= {"op": culprit.type, "pass_": culprit.pass_}
        if location and location == culprit.place.location:
            fields["expression"] = expression_of(location, culprit.type, culprit.turn)
    message = f"{what}. So on step {step} {effect}."
    if flaw and blame.kind != "input_data":  # A -Inf could be a mask's, and a huge number overflows in an op.
        message += f" The data of that step holds {flaw}."
    return Finding(
        "non_finite",
        "error",
        message,
        fix,
        cause,
        spoiled,
        first_step=step,
        **fields,
        **source_fields(location),
    )


def _whereabouts(values: Any) -> str:
    bad = ~np.isfinite(values)
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
    place = "every row" if len(rows) == len(bad) > 1 else numbered("row", rows)
    if values.ndim == 2:
        place += f" of {numbered('column', np.flatnonzero(bad.any(axis=0)))}"
    return f", in {place} (counting from 0 in the batch that the device got, not in the data set)"
