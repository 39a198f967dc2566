"""Gradients that exist, but are exactly zero on every step."""

from __future__ import annotations

from gradviz.core import statistics as series
from gradviz.core.findings import Finding, Severity
from gradviz.core.statistics import Status
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import Rule

_CONVERGED = 0.5
_FLAT_OP = "Look after this layer for an op that is flat where it is used, such as a clip, a sign or a mask."


def judge(evidence: Evidence) -> Finding | None:
    late, variables = evidence.late, evidence.stream.variables
    zero = late.is_zero & evidence.unexplained
    had_gradient = evidence.ever(series.STATUS, Status.OK)
    if evidence.progress > _CONVERGED or late.loss == 0:
        zero &= ~had_gradient  # An exact minimum, or a margin that is met.
    if (
        len(evidence.recording.streams) > 1
    ):  # Beside training, an input's gradient is only a part of the loss.
        zero[[variable.is_tensor for variable in variables]] = False
    columns = where(zero)
    if not columns:
        return None
    since = evidence.silent_since(columns)
    when = f"on every step from {since:,} on" if since else f"on all {evidence.steps:,} steps"
    message = f"The gradient of {evidence.names(columns)} is exactly zero {when}."
    kernels = [layer.kernel for layer in evidence.layers if zero[layer.kernel]]
    cancelled = {layer.bias for layer in evidence.layers if not late.is_zero[layer.kernel]}
    learning = {variables[column].scope for column in where(late.norms > 0)} - {""}
    cancelled |= {
        column
        for column in columns
        if variables[column].name.endswith("beta") and variables[column].scope in learning
    }
    empty = [column for column in kernels if late.weights[column] == 0]
    severity: Severity = "error" if late.is_zero.all() or empty else "warning"
    blame: int | str = (kernels or columns)[-1]
    if cancelled.issuperset(columns):
        severity, cause = "info", "cancelled"
        message += " That is normal for a bias that cancels out of the loss."
        fix = "Nothing, or drop it with use_bias=False."
    elif empty:
        cause, blame = "zero_weights", empty[0]
        message += f" The weights of {evidence.names(empty)} are all zero, so nothing passes through them."
        fix = "Start the weight matrices from random values (Glorot or He). Only biases may start at zero."
    elif since:
        cause = "saturation"
        message += " The updates drove the model to where it is flat." + evidence.loss_story
        fix = "Lower the learning rate, scale the inputs, and compute the loss from logits."
    else:
        cause, fix = "flat_op", _FLAT_OP
        if late.is_zero.all():
            blame = "gradient"
    return evidence.finding("zero_gradient", severity, cause, message, fix, columns, since, blame)


RULE = Rule(judge, "zero gradients", needs=("many steps",), hides=("vanishing",))
