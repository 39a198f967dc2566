"""A softmax along the batch, where the classes lie along the last axis."""

from __future__ import annotations

import numpy as np

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import GLUE


def judge(case: Case) -> Lead | None:
    """TensorFlow moves the chosen axis to the end and back. A square matrix may be a contrastive loss's."""
    for fit in (fit for fit in case.step.fits if fit.kind == "probabilities"):
        shape, source = fit.prediction.shape, fit.prediction.before(GLUE | {"Transpose"})
        is_turned = len(set(shape)) == len(shape) == 2 and source.shape == shape[::-1]
        if not (is_turned and source.op and source.op.type == "Softmax" and fit.target.shape == shape):
            continue
        if np.allclose(fit.target.numbers.sum(axis=-1), 1):
            message = (
                f"The softmax is taken over {shape[0]} examples, not over the {shape[1]} classes. "
                "So an example's answer depends on the others, and is no probability."
            )
            fix = "Take it over the last axis: axis=-1."
            return Lead(
                case.finding("wrong_loss", "softmax_over_examples", message, fix, source.op), is_lasting=True
            )
    return None


RULE = Rule(judge, "the softmax's axis", hides=SYMPTOMS)
