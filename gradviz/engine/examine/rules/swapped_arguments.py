"""A cross-entropy or a Poisson loss is given the prediction where the target belongs."""

from __future__ import annotations

import numpy as np

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import CROSS_ENTROPIES
from gradviz.engine.examine.step_trace import RanOp, Value
from gradviz.engine.ops import walks

_LOGARITHMS = ("Log", "Log1p", "LogSoftmax", "Softplus", *CROSS_ENTROPIES)


def judge(case: Case) -> Lead | None:
    step = case.step
    logarithms = [op for op in step.path if op.type in _LOGARITHMS and op.inputs[0].data]
    ops = set(step.loss_ops)
    of_predictions = {op.type for op in logarithms if op in ops and op.inputs[0].state}
    if step.fits or of_predictions - {"Softplus"}:  # Which may be what makes a rate positive.
        return None  # A reversed term beside a proper one is a known defence against noisy labels.
    for op in logarithms:
        value = op.inputs[0]
        labels = [one for bit, one in step.trace.batch_values.items() if value.data >> bit & 1]
        if (
            not value.state
            and not any(one in step.inputs for one in labels)
            and (_weighs_counts(op, labels) or (not of_predictions and _are_labels(value, labels)))
            and _meets_the_prediction(op, ops)
        ):
            message = (
                "The loss takes the logarithm of the targets, and weighs it by the prediction: its "
                "arguments are swapped. Its minimum is not where the prediction matches them."
            )
            fix = (
                "Pass the targets first and the prediction second, or name the arguments: y_true and "
                "y_pred, or labels and logits."
            )
            return Lead(case.finding("wrong_loss", "swapped_arguments", message, fix, op), is_lasting=True)
    return None


def _are_labels(value: Value, sources: list[Value]) -> bool:
    return (
        all(
            one.tensor.dtype.is_integer or np.isin(one.numbers, (0, 1)).all()
            for one in sources
            if one.tensor.dtype.is_numeric
        )
        and value.is_float
    )


def _weighs_counts(logarithm: RanOp, sources: list[Value]) -> bool:
    users = logarithm.outputs[0].users
    is_weighed = any(user.type == "Mul" and any(one.state for one in user.inputs) for user in users)
    numbers = (one.numbers for one in sources if one.tensor.dtype.is_numeric)
    return is_weighed and all(((array >= 0) & (array % 1 == 0)).all() for array in numbers)


def _meets_the_prediction(op: RanOp, loss_ops: set[RanOp]) -> bool:
    later = walks.reach(
        [op], lambda one: [] if one in loss_ops else [user for value in one.outputs for user in value.users]
    )
    return any(one in loss_ops for one in later)


RULE = Rule(judge, "swapped arguments of the loss", hides=SYMPTOMS)
