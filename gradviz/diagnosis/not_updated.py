"""Variables that get a gradient, but never change."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, Severity
from gradviz.core.formatting import format_number
from gradviz.core.norms import total_norm
from gradviz.core.statistics import Array, Status
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.window import median, quantile

_RESOLUTION = 1e-5  # An update this share of the weights cannot be lost to float32's rounding.
_LOST = 1e-8
_FEWEST_IDLE_STEPS = 30
_ANY_STATUS = sum(Status)


def _trained_names(evidence: Evidence) -> set[str]:
    trained = evidence.has_moved | evidence.ever(series.APPLIED)
    return {evidence.stream.variables[column].name for column in where(trained)}


def judge(evidence: Evidence) -> Finding | None:
    late = evidence.late
    trainable = np.array(
        [variable.trainable and not variable.is_tensor for variable in evidence.stream.variables]
    )
    has_gradient = (late[series.STATUS] == Status.OK).any(axis=0) & trainable & evidence.unexplained
    applied = evidence.ever(series.APPLIED)
    if (has_gradient & applied).any() and (found := _no_rate(evidence, has_gradient & applied)):
        return found
    # A Session does not even compute a gradient that no update needs.
    pruned = ~evidence.ever(series.STATUS, _ANY_STATUS) & trainable & applied.any()
    idle = (has_gradient | pruned) & ~applied
    return _not_applied(evidence, idle, evidence.peers) if idle.any() else None


def _not_applied(evidence: Evidence, unapplied: Array, streams: Sequence[Evidence]) -> Finding | None:
    late = evidence.late
    idle = unapplied & ~evidence.has_moved & np.isfinite(late.weights)
    if not evidence.optimizer and evidence.has_moved.any():
        # A hand-written update that is too small to show is not a missing one.
        rates = late[series.UPDATE_NORM] / late[series.GRAD_NORM]
        idle &= ~(median(rates[rates > 0]) * late.norms < _RESOLUTION * late.weights)
        idle &= late.norms > _RESOLUTION * quantile(evidence.opening.norms, 1)
    columns = where(idle)
    if not columns:
        return None
    trained = {name for stream in streams for name in _trained_names(stream)}
    elsewhere = [evidence.stream.variables[column].name in trained for column in columns]
    trains = evidence.optimizer or evidence.has_moved.any()
    if not (trains or _was_meant_to_train(evidence, columns, any(elsewhere), bool(trained))):
        return None
    norm = float(total_norm(late.norms[columns]))
    severity: Severity = "error" if trains and np.isfinite(norm) else "warning"
    state = f"has a norm of {format_number(norm)}" if np.isfinite(norm) else "is in the graph"
    how = "no optimizer is given it" if evidence.optimizer else "nothing applies it"
    message = (
        f"The gradient of {evidence.names(columns)} {state}, but {how}: the weights did not change in "
        f"{evidence.steps:,} steps."
    )
    if all(elsewhere):
        severity = "info"
        message += " They are trained in another place."
    fix = (
        "Differentiate and update the same list of variables: zip stops silently where the shorter one ends."
        if trains
        else "Call apply_gradients, or update in place with assign_sub. In a Session, run the update op."
    )
    return evidence.finding("not_updated", severity, "not_applied", message, fix, columns, 0, "gradient")


def _was_meant_to_train(evidence: Evidence, columns: list[int], elsewhere: bool, others_train: bool) -> bool:
    """A stream that changes nothing may only be looking, or be part of a penalty, or still accumulating."""
    if elsewhere or not evidence.final or evidence.steps < _FEWEST_IDLE_STEPS:
        return False
    is_a_model = any(layer.bias in columns for layer in evidence.layers if layer.bias is not None)
    return bool(np.isfinite(evidence.late.loss)) and (is_a_model or (len(columns) > 1 and not others_train))


def _no_rate(evidence: Evidence, applied: Array) -> Finding | None:
    late, columns = evidence.late, where(applied)
    rate = float(quantile(late[series.LEARNING_RATE], 1))
    subject = f"The optimizer is given the gradient of {evidence.names(columns)}"
    if rate == 0:
        rates = evidence.history(series.LEARNING_RATE)
        positive = where(rates.high[:, 0] > 0)
        since = int(rates.steps[positive[-1]]) + rates.bin_steps if positive else 0
        when = f"from step {since:,} on" if since else "on every step"
        message = f"{subject}, but its learning rate is 0 {when}."
        fix = (
            "Make the schedule as long as the run, or end it above zero. It counts steps, not epochs."
            if since
            else "Set a learning rate above zero. Look for an integer division or cast where it is computed."
        )
        severity: Severity = "warning" if since else "error"
        return evidence.finding(
            "not_updated", severity, "zero_rate", message, fix, columns, since, "optimizer"
        )
    # A variable that starts at zero shows even the smallest change, so it does not count.
    started = applied & (evidence.first.weights > 0)
    if not (rate > 0 and started.any() and (late.movement[started] < _LOST).all()):
        return None
    weights = evidence.history(series.WEIGHT_NORM)
    high, low = np.fmax.reduce(weights.high, axis=0), np.fmin.reduce(weights.low, axis=0)
    if not (high - low <= _LOST * high)[started].all() or evidence.progress > 0.5:
        return None
    if not quantile((late.norms * late.weights)[started], 1) > 1e-3 * abs(late.loss):
        return None  # It is the gradient that is small, as in a converged model.
    message = (
        f"{subject}, but at a learning rate of {format_number(rate)} the updates are lost to rounding: "
        f"the weights did not change in {evidence.steps:,} steps."
    )
    fix = "Raise the learning rate, and keep the variables in float32."
    return evidence.finding("not_updated", "warning", "tiny_rate", message, fix, columns, 0, "optimizer")


RULE = Rule(judge, "variables that never change", needs=("many steps",))
