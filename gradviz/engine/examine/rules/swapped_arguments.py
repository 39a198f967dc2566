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
        labels = [given for bit, given in step.trace.batch_values.items() if value.data >> bit & 1]
        if (
            not value.state
            and not any(label in step.inputs for label in labels)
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
            source.tensor.dtype.is_integer or np.isin(source.numbers, (0, 1)).all()
            for source in sources
            if source.tensor.dtype.is_numeric
        )
        and value.is_float
    )


def _weighs_counts(logarithm: RanOp, sources: list[Value]) -> bool:
    users = logarithm.outputs[0].users
    is_weighed = any(user.type == "Mul" and any(tensor.state for tensor in user.inputs) for user in users)
    numbers = (source.numbers for source in sources if source.tensor.dtype.is_numeric)
    return is_weighed and all(((array >= 0) & (array % 1 == 0)).all() for array in numbers)


def _meets_the_prediction(op: RanOp, loss_ops: set[RanOp]) -> bool:
    later = walks.reach(
        [op],
        lambda reached: (
            [] if reached in loss_ops else [user for value in reached.outputs for user in value.users]
        ),
    )
    return any(later_op in loss_ops for later_op in later)


RULE = Rule(judge, "swapped arguments of the loss", hides=SYMPTOMS)
