"""Gradients that grow without bound, or that depth has made huge from the start."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, Severity
from gradviz.core.formatting import format_number
from gradviz.core.norms import total_norm_of_known
from gradviz.diagnosis import learning
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.diagnosis.window import Window, median, quantile

_END_STEPS = 5
_END_STEPS_WHILE_RUNNING = 20
# How much the gradient and the loss must both have grown: from the opening steps, or from the very first.
_GROWTH, _LOSS_GROWTH = 20, 100
_LEAP, _LOSS_LEAP = 1e4, 1e6
_SMALLEST_NORM = 100  # A loss that starts near zero, as a critic's does, grows many times over harmlessly.
_CERTAIN_GROWTH, _WILD_UPDATE = 1e3, 0.1
_OVERSHOOT = 1.9  # An update of twice the weights flips their sign and enlarges them.
_THROWN = 10
_NEW_HIGH = 1.5
_HIGHS, _HIGHS_IF_ADAPTIVE = 2, 3  # Adam's momentum can carry one overshoot through a second step.
_AMPLIFICATION = 1e3
_HUGE, _HUGE_IF_DEEP, _DEEP_LAYERS = 1e8, 1e5, 6
_GOOD_FIT = 0.5  # The share of the best constant guess's loss that the model saves.
_GROWTH_UNDER_CLIPPING, _TIMES_THE_BOUND = 100, 10
_SMALLER_STEPS = "Lower the learning rate tenfold and scale the inputs and targets to about 1"
_SMALLER_WEIGHTS = (
    "Start from smaller weights (Glorot, He, or orthogonal for a recurrent kernel), standardise the inputs, "
    "and clip the gradients, for example with global_clipnorm=1."
)


def judge(evidence: Evidence) -> Finding | None:
    if not evidence.final and evidence.steps < _END_STEPS_WHILE_RUNNING + _END_STEPS:
        return None
    count = min(_END_STEPS, evidence.steps // 2) if evidence.final else _END_STEPS_WHILE_RUNNING
    end = evidence.window(evidence.steps - max(1, count), evidence.steps)
    if not _is_descent(evidence):
        return None
    return _diverged(evidence, end) or _too_steep(evidence) or _held_by_clipping(evidence)


def before_overflow(evidence: Evidence) -> Finding | None:
    """The evidence ends where a NaN or Inf appears. Only a run-up of several steps is its root."""
    if evidence.steps < 2 or not _is_descent(evidence):
        return None
    return _diverged(evidence, evidence.window(evidence.steps - 1, evidence.steps), overflows=True)


def _is_descent(evidence: Evidence) -> bool:
    """Ascent on one input raises its objective and its gradient on purpose, but does not overshoot."""
    if evidence.optimizer:
        return True
    if len(evidence.stream.variables) > 1:
        return bool(np.isfinite(evidence.opening.loss))
    return bool((evidence.late.movement > _OVERSHOOT).any())


def _diverged(evidence: Evidence, end: Window, overflows: bool = False) -> Finding | None:
    share = 0.5 if evidence.final else 0  # While it runs, every one of the last steps must agree.
    norm, loss = (float(quantile(values, share)) for values in (end.total_norms, end[series.LOSS]))
    starts = [(evidence.first, _LEAP, _LOSS_LEAP), (evidence.opening, _GROWTH, _LOSS_GROWTH)]
    for start, growth, loss_growth in starts:
        first_norm = median(start.total_norms)
        # With no loss to confirm it, the gradient must grow as much as the loss would have.
        confirmed = (
            loss > loss_growth * abs(start.loss) if np.isfinite(loss) else norm > _LOSS_LEAP * first_norm
        )
        # Longer episodes or sequences raise a summed loss too, but with calm updates.
        is_wild = norm > _CERTAIN_GROWTH * first_norm or (evidence.late.movement > _WILD_UPDATE).any()
        if not (norm > growth * first_norm > 0 and norm > _SMALLEST_NORM and confirmed and is_wild):
            continue
        # Plain descent does not come back from such a leap: its next step is as large as the gradient.
        is_lost = overflows or (start is evidence.first and _is_plain_descent(evidence))
        if is_lost or evidence.is_long_enough or _keeps_climbing(evidence, end):
            return _divergence(evidence, start, end, overflows)
    return None


def _is_plain_descent(evidence: Evidence) -> bool:
    """Clipping bounds a step, and a hand-written update may be any rule."""
    return bool(evidence.optimizer) and not evidence.is_adaptive and "clip_kind" not in evidence.stream.info


def _keeps_climbing(evidence: Evidence, end: Window) -> bool:
    """A short run may end inside an overshoot. Divergence sets one new high after another."""
    whole = evidence.window(0, evidence.steps)
    values = np.abs(whole[series.LOSS]) if np.isfinite(end.loss) else whole.total_norms
    highs = 1 + np.flatnonzero(values[1:] > _NEW_HIGH * np.fmax.accumulate(values)[:-1])
    needed = _HIGHS_IF_ADAPTIVE if evidence.is_adaptive else _HIGHS
    return len(highs) >= needed and bool(highs[-1] >= end.start)


def _divergence(evidence: Evidence, start: Window, end: Window, overflows: bool) -> Finding | None:
    first_norm, history = median(start.total_norms), evidence.history(series.GRAD_NORM)
    calm = where(np.fmax.reduce(history.high, axis=1) < 3 * first_norm)
    first_step = min(int(history.steps[calm[-1]]) + history.bin_steps if calm else 0, evidence.steps - 1)
    if overflows and evidence.steps - first_step < 2:
        return None
    grown = where(end.norms > _GROWTH**0.5 * start.norms) or where(end.norms > 0)
    message = (
        f"Training diverges: the norm of the gradient of {evidence.names(grown)} grew from "
        f"{format_number(median(total_norm_of_known(start[series.GRAD_NORM][:, grown])))} on {start} to "
        f"{format_number(median(total_norm_of_known(end[series.GRAD_NORM][:, grown])))} on {end}"
    )
    if np.isfinite(end.loss):
        message += f", and the loss from {format_number(start.loss)} to {format_number(end.loss)}"
    if np.isfinite(rate := median(end[series.LEARNING_RATE])):
        message += f", at a learning rate of {format_number(rate)}"
    message += ". The next step overflows." if overflows else "."
    fix = f"{_SMALLER_STEPS}, or clip the gradients. Check too that the update subtracts the gradient."
    return evidence.finding("exploding", "error", "divergence", message, fix, grown, first_step, "optimizer")


def _too_steep(evidence: Evidence) -> Finding | None:
    layers, late, first = evidence.layers, evidence.late, evidence.first
    if len(layers) < 2 or not evidence.is_long_enough:
        return None
    if (baseline := evidence.stream.info.get("baseline")) and learning.gain(baseline) > _GOOD_FIT:
        return None  # Large units make large gradients, and do no harm.
    kernels = [layer.kernel for layer in layers]
    # Plain descent on such a gradient throws the weights into saturation, after which all is calm.
    thrown = (first.movement[kernels] > _THROWN).any()
    for window in (late, first) if thrown else (late,):
        norms, loss = window.norms, max(1.0, abs(np.nan_to_num(window.loss)))
        steepest = max(kernels, key=lambda column: np.nan_to_num(norms[column]))
        norm, last = norms[steepest], norms[kernels[-1]]
        effect = norm * min(
            1, window.weights[steepest]
        )  # A tiny parameter has a large gradient by its units.
        if effect > _AMPLIFICATION * loss and norm > _AMPLIFICATION * last > 0:
            return _steep_finding(
                evidence,
                "error" if thrown else "warning",
                f"The gradient grows on its way back: on {window} its norm is {format_number(last)} for "
                f"{evidence.names(kernels[-1:])}, but {format_number(norm)} for "
                f"{evidence.names([steepest])}.",
                where(norms > norm / _AMPLIFICATION),
                steepest,
            )
    is_deep = len(layers) >= _DEEP_LAYERS or any(
        "recurrent" in variable.name for variable in evidence.stream.variables
    )
    limit = _HUGE_IF_DEEP if is_deep else _HUGE
    opening, norm = evidence.opening, median(evidence.opening.total_norms)
    # Huge targets make a huge loss too, but then the loss hardly depends on the weights.
    from_weights = np.nansum(opening.norms * opening.weights) > abs(opening.loss)
    if not (norm > limit and from_weights and median(late.total_norms) > limit / 100):
        return None
    return _steep_finding(
        evidence,
        "warning",
        f"The gradient is huge from the start: its norm is {format_number(norm)} on {opening}, and "
        f"{format_number(median(late.total_norms))} on {late}.",
        where(opening.norms > norm / _AMPLIFICATION**2),
        max(kernels, key=lambda column: np.nan_to_num(opening.norms[column])),
    )


def _steep_finding(
    evidence: Evidence, severity: Severity, what: str, columns: list[int], worst: int
) -> Finding:
    message = what + evidence.loss_story
    return evidence.finding(
        "exploding", severity, "large_weights", message, _SMALLER_WEIGHTS, columns, 0, worst
    )


def _held_by_clipping(evidence: Evidence) -> Finding | None:
    late, opening = evidence.late, evidence.opening
    if not evidence.is_long_enough or evidence.is_adaptive or "clip_kind" not in evidence.stream.info:
        return None
    before, norm = median(opening.total_norms), median(late.total_norms)
    bound = median(late[series.CLIP_BOUND])
    if not (0 < before < bound and norm > max(_GROWTH_UNDER_CLIPPING * before, _TIMES_THE_BOUND * bound)):
        return None
    history = evidence.history(series.GRAD_NORM)
    return evidence.finding(
        "exploding",
        "warning",
        "held_by_clipping",
        f"The gradient's norm grew from {format_number(before)} at the start to {format_number(norm)} on "
        f"{late}. Only clipping at {format_number(bound)} holds it.{evidence.loss_story}",
        f"{_SMALLER_STEPS}, so that clipping is needed only now and then.",
        where(late.norms > _TIMES_THE_BOUND * opening.norms),
        int(history.steps[np.argmax((history.high > bound).any(axis=1))]),
        "optimizer",
    )


RULE = Rule(
    judge, "exploding gradients", needs=("a descent",), hides=SYMPTOMS
)  # It kills units and trips clipping.
