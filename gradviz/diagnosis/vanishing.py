"""Layers whose gradient is too small to learn from."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_number
from gradviz.core.statistics import Array
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.window import Window, fall, median, quantile

# Shares of the strongest variable's gradient.
_STARVED, _STARVED_IF_STILL = 1e-4, 1e-3
_STILL, _FROZEN = 1e-4, 1e-6  # A step's change, as a share of the weights.
_FLAT = 1e-5  # The share of the loss that doubling a layer's weights would change.
_STILL_LEARNING, _CONVERGED = 0.2, 0.9
_SATURATED = 0.8
_FIX = (
    "Use ReLU or GELU with He initialisation, or tanh with Glorot's, in place of sigmoids or small initial "
    "weights. In a deep stack, add skip connections or normalisation."
)


def is_starved_from_start(evidence: Evidence) -> bool:
    """Such layers drift until their units die, so dead units are then a consequence."""
    norms = evidence.first.norms
    return bool(evidence.layers) and bool(
        0 < norms[evidence.layers[0].kernel] < _STARVED * quantile(norms, 1)
    )


def judge(evidence: Evidence) -> Finding | None:
    late = evidence.late
    layers = [layer for layer in evidence.layers if late.norms[layer.kernel] >= 0]
    if not layers or not evidence.unexplained[layers[0].kernel]:
        return None
    kernels = np.array([layer.kernel for layer in layers])
    halfway = evidence.window(late.start, late.start + len(late) // 3)
    end = evidence.window(late.stop - len(late) // 3, late.stop)
    is_learning = fall(halfway.loss, end.loss) > _STILL_LEARNING
    # The upper quartile, so that a layer that only some batches use is not taken for a starved one.
    norms = quantile(end[series.GRAD_NORM], 0.75)
    # Once the last layers have fitted a constant their gradient fades too, and only the start tells.
    effect = (norms * late.weights)[kernels[0]]
    is_stuck = not is_learning and effect < _FLAT * abs(late.loss) and late.movement[kernels[0]] < _STILL
    has_levelled = is_stuck and norms[kernels[0]] >= _STARVED * quantile(norms, 1)
    is_lost = norms[kernels[0]] == 0 or has_levelled
    if is_lost and is_starved_from_start(evidence) and evidence.progress < _CONVERGED:
        norms = evidence.first.norms
        return _fading(evidence, evidence.first, (norms > 0) & (norms < _STARVED * quantile(norms, 1)))
    if late.is_zero[kernels[0]]:
        return _saturated(evidence, is_learning)
    shares, movement = norms / quantile(norms, 1), late.movement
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
        return _fading(evidence, end, starved)
    return _saturated(evidence, is_learning) or _flat(evidence, kernels)


def _fading(evidence: Evidence, window: Window, starved: Array) -> Finding:
    layers, norms = [layer for layer in evidence.layers if starved[layer.kernel]], window.norms
    strongest = int(np.argmax(np.nan_to_num(norms)))
    weakest = min((layer.kernel for layer in layers), key=lambda column: norms[column])
    message = (
        f"The gradient fades on its way back: on {window} its norm is {format_number(norms[strongest])} for "
        f"{evidence.names([strongest])}, but {format_number(norms[weakest])} for "
        f"{evidence.names([weakest])}. Starved layers: {len(layers)} of {len(evidence.layers)}."
    )
    return _finding(
        evidence, "depth", message, _FIX, [column for layer in layers for column in layer.columns], weakest
    )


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
    effect = max(quantile((window.norms * window.weights)[kernels], 1) for window in (late, evidence.opening))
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
    first_step = 0 if is_starved_from_start(evidence) else int(history.steps[np.argmax(low)])
    if cause == "saturation" and evidence.late.is_zero[worst]:
        first_step = evidence.silent_since([worst])
    return evidence.finding(
        "vanishing", "warning", cause, message + evidence.loss_story, fix, columns, first_step, worst
    )


RULE = Rule(judge, "vanishing gradients", needs=("many steps",))
