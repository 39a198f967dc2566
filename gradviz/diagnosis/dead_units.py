"""Layers whose units no longer fire, and so pass no gradient."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, Severity
from gradviz.core.formatting import format_names, format_number
from gradviz.core.statistics import Array, Status
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.layers import Layer
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.window import Window, median, quantile

# Dropout and tiny batches silence many units too, but different ones each time. So the lower the share,
# the less it may vary between batches.
_DEAD, _DEAD_SPREAD = 0.8, 0.02
_NEARLY_ALL, _NEARLY_ALL_SPREAD = 0.9, 0.1
_CONVERGED, _GOOD_PROGRESS = 0.5, 0.75
_LARGE_BIAS = 0.5
_LEAST_RISE = 0.2


def judge(evidence: Evidence) -> Finding | None:
    late, layers = evidence.late, evidence.layers
    samples = late.samples(series.ZERO_FRACTION)
    # A batch with no gradient at all, as when a margin is met, says nothing of single units.
    flowing = samples[(samples < 1).any(axis=1)]
    if len(flowing) == 0 and (evidence.progress > _CONVERGED or late.loss == 0):
        return None
    samples = flowing if len(flowing) else samples
    if len(samples) == 0:
        return None
    shares = quantile(samples, 0)
    spread = quantile(samples, 0.75) - shares if len(samples) > 1 else np.ones_like(shares)
    silent = late.is_zero | (shares >= _NEARLY_ALL) & (spread <= _NEARLY_ALL_SPREAD)
    if evidence.has_spiked:
        silent |= (shares >= _DEAD) & (spread <= _NEARLY_ALL_SPREAD)
    elif evidence.progress < _GOOD_PROGRESS and len(samples) > 2:
        silent |= (shares >= _DEAD) & (spread <= _DEAD_SPREAD)
    dead: list[Layer] = []
    for index, layer in reversed(list(enumerate(layers))):
        if not (evidence.unexplained[layer.kernel] and silent[layer.columns].all()):
            continue
        later = layers[index + 1 :]
        # Before a dead layer that passes nothing back, any layer is silent, whatever its units do.
        is_cut_off = bool(dead) and _passes_nothing(later[0], shares)
        if is_cut_off and evidence.ever(series.STATUS, Status.OK)[layer.kernel]:
            continue
        if _is_dead(evidence, layer, later, shares):
            dead.insert(0, layer)
    return _finding(evidence, dead, shares) if dead else None


def _is_dead(evidence: Evidence, layer: Layer, later: list[Layer], shares: Array) -> bool:
    late = evidence.late
    share = shares[layer.columns].min()
    if not late.weights[layer.kernel] > 0 or (layer.bias is None and not late.is_zero[layer.kernel]):
        return False
    # Dropout or a mask silences the same share on the first step as later.
    first_shares = _first_shares(evidence)
    at_first = first_shares[layer.columns].min()
    has_large_bias = _bias_size(evidence, late, layer) >= _LARGE_BIAS
    if share < 1 and share - at_first < _LEAST_RISE and not has_large_bias:
        return False
    once_lived = evidence.ever(series.STATUS, Status.OK)[layer.kernel]
    if late.is_zero[layer.kernel] and not once_lived:
        if not has_large_bias:
            return False
        if not later:
            return True
    if not _puts_out_zero(evidence, layer, later, shares):
        return False
    if not late.is_zero.all() or not once_lived:
        return True
    # If even the output has no gradient, it was cut after the model, unless units were seen to be off before.
    return bool(at_first > 0) and _puts_out_zero(evidence, layer, later, first_shares)


def _puts_out_zero(evidence: Evidence, layer: Layer, later: list[Layer], shares: Array) -> bool:
    """A dead unit puts out zero, so the weights that read it get no gradient. A saturated one does not."""
    share = shares[layer.columns].min()
    if any(shares[column] >= share - 1e-6 for column in _normalisation(evidence, layer, "gamma")):
        return True
    readers = [reader for reader in later[:2] if reader.inputs % layer.units == 0]
    if readers and len(later) > 1 and _passes_nothing(later[0], shares):
        # Its weights have no gradient whatever they read. Zeros would show in what it hands on.
        return _puts_out_zero(evidence, later[0], later[1:], shares)
    for reader in readers:
        own = 0 if reader.bias is None else shares[reader.bias]  # Its own silent units add zeros too.
        if shares[reader.kernel] >= 1 - (1 - share) * (1 - own) - 1e-6:
            return True
    return False


def _passes_nothing(layer: Layer, shares: Array) -> bool:
    return bool(shares[layer.columns].min() >= 1)


def _first_shares(evidence: Evidence) -> Array:
    return quantile(evidence.first[series.ZERO_FRACTION], 0)


def _bias_size(evidence: Evidence, window: Window, layer: Layer) -> float:
    """The root mean square of the layer's bias, or of the shift of a normalisation that follows it."""
    shifts = [*layer.columns[1:], *_normalisation(evidence, layer, "beta")]
    return float(max(window.weights[shifts], default=0) / np.sqrt(layer.units))


def _normalisation(evidence: Evidence, layer: Layer, name: str) -> list[int]:
    variables, after = evidence.stream.variables, max(layer.columns) + 1
    return [
        after + index
        for index, variable in enumerate(variables[after : after + 2])
        if variable.name.endswith(name)
    ]


def _finding(evidence: Evidence, dead: list[Layer], shares: Array) -> Finding:
    late = evidence.late
    worst = max(reversed(dead), key=lambda layer: shares[layer.columns].min())
    history = evidence.history(series.ZERO_FRACTION)
    bias = _bias_size(evidence, evidence.first, worst)
    # Few units may fire in one small batch. The layer then dies where the rest of them fall silent.
    starts_sparse = _first_shares(evidence)[worst.columns[-1]] >= _DEAD and not bias >= _LARGE_BIAS
    alive = history.low[:, worst.columns[-1]] < (shares[worst.columns[-1]] if starts_sparse else _DEAD)
    later = history.steps[
        ~np.isnan(history.low[:, worst.kernel]) & (np.cumsum(alive) == alive.sum()) & ~alive
    ]
    first_step = int(later[0]) if len(later) else late.start
    if late.is_zero[worst.kernel]:
        first_step = min(first_step, evidence.silent_since([worst.kernel]))
    counts = [
        f"{round(shares[layer.columns].min() * layer.units)} of {layer.units} in {evidence.layer_name(layer)}"
        for layer in dead
    ]
    message = f"Units are dead: {format_names(counts)} get no gradient in the batches sampled on {late}."
    if first_step == 0 and bias >= _LARGE_BIAS:
        cause = "initialisation"
        message += f" They were dead from the first step, with biases of size {format_number(bias)}."
        fix = "Start the biases at zero and standardise the inputs, or use LeakyReLU, which cannot die."
    elif first_step == 0:
        cause = "initialisation"
        message += " They were dead from the first step."
        fix = "Standardise the inputs and start from He's weights, or use LeakyReLU, which cannot die."
    else:
        cause = "large_updates"
        rate = median(evidence.window(first_step - 8, first_step + 1)[series.LEARNING_RATE])
        at_rate = f", at a learning rate of {format_number(rate)}" if np.isfinite(rate) else ""
        message += f" They died by step {first_step:,}{at_rate}."
        fix = "Lower the learning rate tenfold or warm it up, standardise the inputs, or use LeakyReLU."
    own = [column for layer in dead for column in layer.columns]
    behind = [column for column in where(late.is_zero & evidence.unexplained) if column not in own]
    severity: Severity = "error" if late.is_zero[worst.kernel] else "warning"
    return evidence.finding(
        "dead_units",
        severity,
        cause,
        message + evidence.loss_story,
        fix,
        own + behind,
        first_step,
        worst.kernel,
    )


RULE = Rule(judge, "dead units", needs=("many steps",), hides=("zero_gradient", "vanishing"))
