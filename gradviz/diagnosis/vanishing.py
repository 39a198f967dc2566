"""Layers whose gradient is too small to learn from."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_number
from gradviz.core.statistics import Array
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.window import fall, median, quantile

# Shares of the strongest variable's gradient.
_STARVED, _STARVED_IF_STILL = 1e-4, 1e-3
_STILL, _FROZEN = 1e-4, 1e-6  # A step's change, as a share of the weights.
_FLAT = 1e-5  # The share of the loss that doubling a layer's weights would change.
_STILL_LEARNING = 0.2
_SATURATED = 0.8
_FIX = (
    "Use ReLU or GELU with He initialisation, or tanh with Glorot's, in place of sigmoids or small initial "
    "weights. In a deep stack, add skip connections or normalisation."
)


def judge(evidence: Evidence) -> Finding | None:
    late = evidence.late
    layers = [layer for layer in evidence.layers if late.norms[layer.kernel] >= 0]
    if not layers or not evidence.unexplained[layers[0].kernel] or late.is_zero[layers[0].kernel]:
        return None
    kernels = np.array([layer.kernel for layer in layers])
    halfway = evidence.window(late.start, late.start + len(late) // 3)
    end = evidence.window(late.stop - len(late) // 3, late.stop)
    is_learning = fall(halfway.loss, end.loss) > _STILL_LEARNING
    # The upper quartile, so that a layer that only some batches use is not taken for a starved one.
    norms = quantile(end[series.GRAD_NORM], 0.75)
    strongest = int(np.argmax(np.nan_to_num(norms)))
    shares, movement = norms / norms[strongest], late.movement
    starved = (shares < _STARVED) & (movement < _FROZEN)
    if not is_learning:
        starved |= (shares < _STARVED) | (shares < _STARVED_IF_STILL) & (movement < _STILL)
    if evidence.progress > _STILL_LEARNING:  # What learned at first and is quiet now has converged.
        opening = evidence.opening.norms
        starved &= opening < 10 * _STARVED_IF_STILL * quantile(opening, 1)
    # Behind a layer that starts at zero, the gradient takes a while to arrive.
    starved &= (evidence.first.norms > 0) & (norms > 0) & evidence.unexplained
    # Attention's queries and keys start out quiet too, but the layers before them do not.
    if starved[kernels[0]] or starved[kernels].sum() > max(2, len(kernels) * 0.6):
        weakest = int(min(kernels[starved[kernels]], key=lambda column: norms[column]))
        columns = [column for layer in layers if starved[layer.kernel] for column in layer.columns]
        message = (
            f"The gradient fades on its way back: on {end} its norm is {format_number(end.norms[strongest])} for "
            f"{evidence.names([strongest])}, but {format_number(end.norms[weakest])} for {evidence.names([weakest])}. "
            f"{starved[kernels].sum()} of {len(kernels)} layers get under a thousandth of the largest gradient."
        )
        return _finding(evidence, "depth", message, _FIX, columns, weakest)
    return _saturated(evidence, is_learning) or _flat(evidence, kernels)


def _saturated(evidence: Evidence, is_learning: bool) -> Finding | None:
    """Units with no gradient, although the next layer sees that they put out something."""
    late = evidence.late
    shares = quantile(late.samples(series.ZERO_FRACTION), 0)
    for layer, reader in zip(evidence.layers, evidence.layers[1:], strict=False):
        share = shares[layer.columns].min()
        is_read = reader.inputs == layer.units and shares[reader.kernel] < share - 0.2
        if layer.bias is not None and share >= _SATURATED and is_read and not is_learning:
            message = (
                f"{round(share * layer.units)} of {layer.units} units in {evidence.layer_name(layer)} are "
                f"saturated: they put out a value, but get no gradient in the batches sampled on {late}."
            )
            fix = "Standardise the inputs, start from smaller weights, or lower the learning rate."
            return _finding(evidence, "saturation", message, fix, layer.columns, layer.kernel)
    return None


def _flat(evidence: Evidence, kernels: Array) -> Finding | None:
    """No layer stands out, because all are starved."""
    late = evidence.late
    effect = max(quantile((one.norms * one.weights)[kernels], 1) for one in (late, evidence.opening))
    if not (len(kernels) > 1 and 0 < effect < _FLAT * abs(late.loss) and evidence.progress < _STILL_LEARNING):
        return None
    if not (late.movement[kernels] < _STILL).all():
        return None
    message = (
        f"Every layer's gradient is tiny: their norm is {format_number(median(late.total_norms))} on {late}."
    )
    return _finding(evidence, "flat", message, _FIX, where(late.norms > 0), int(kernels[0]))


def _finding(
    evidence: Evidence, cause: str, message: str, fix: str, columns: list[int], worst: int
) -> Finding:
    history = evidence.history(series.GRAD_NORM)
    low = history.low[:, worst] <= 10 * quantile(evidence.late[series.GRAD_NORM][:, worst], 1)
    first_step = int(history.steps[np.argmax(low)])
    return evidence.finding(
        "vanishing", "warning", cause, message + evidence.loss_story, fix, columns, first_step, worst
    )
