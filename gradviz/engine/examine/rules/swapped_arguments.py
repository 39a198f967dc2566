"""A cross-entropy is given the prediction where the target belongs."""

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
    if step.fits or any(op.inputs[0].state for op in logarithms if op in ops):
        return None  # A reversed term beside a proper one is a known defence against noisy labels.
    for op in logarithms:
        value = op.inputs[0]
        labels = [one for bit, one in step.trace.batch_values.items() if value.data >> bit & 1]
        if (
            not value.state
            and not any(one in step.inputs for one in labels)
            and _are_labels(value, labels)
            and _meets_the_prediction(op, ops)
        ):
            message = (
                "The cross-entropy takes the logarithm of the targets, and weighs it by the prediction: its "
                "arguments are swapped. That loss barely pulls on an example that the model gets wrong."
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


def _meets_the_prediction(op: RanOp, loss_ops: set[RanOp]) -> bool:
    later = walks.reach(
        [op], lambda one: [] if one in loss_ops else [user for value in one.outputs for user in value.users]
    )
    return any(one in loss_ops for one in later)


RULE = Rule(judge, "swapped arguments of the loss", hides=SYMPTOMS)
