"""The input cancels itself on its way forward, so that every example gets the same answer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.step_trace import Value

NORMALISE_OVER_MORE = (
    "Normalise over an axis with more than one feature or position, or remove this normalisation."
)
_CANCELLING = ("Add", "AddV2", "Sub", "RealDiv")
_GONE, _SAME_ANSWER = 1e-5, 1e-3  # Of the spread of what came in, and of the targets'.


def judge(case: Case) -> Lead | None:
    for fit in case.step.fits[:1]:
        if not _spread(fit.prediction) < _SAME_ANSWER * _spread(fit.target):
            return None
        for op in reversed(case.step.trace.leading_to([fit.prediction])):
            is_between_data = op.type in _CANCELLING and all(value.data for value in op.inputs)
            if is_between_data and _spread(op.outputs[0]) < _GONE * min(map(_spread, op.inputs)):
                message = (
                    f"The input cancels itself at {case.describe(op)}, as when a single feature is "
                    "normalised. From there on every example has the same values, and the same answer."
                )
                names = [name for symptom in case.symptoms[:1] for name in symptom.variables]
                finding = case.finding("zero_gradient", "flat_op", message, NORMALISE_OVER_MORE, op, names)
                return Lead(replace(finding, first_step=0))
    return None


def _spread(value: Value) -> float:
    """Between examples."""
    return float(np.ptp(np.atleast_1d(value.numbers), axis=0).max(initial=0))


RULE = Rule(judge, "an input that cancels itself", needs=("trouble",), hides=SYMPTOMS)
