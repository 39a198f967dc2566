"""Gradients that are too small for float16, with no loss scale."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.ops import reductions

_LOST = 0.2  # Of the gradient's norm.


def judge(case: Case) -> Lead | None:
    step = case.step
    is_first = step.captured is case.first
    if step.scale != 1 or not (is_first or case.is_in_trouble):
        return None  # Near its minimum, every model's gradient is small.
    for gradient in step.backward.kept.values():
        exact = np.asarray(gradient, np.float64)
        rounded, size = exact.astype(np.float16).astype(np.float64), reductions.norm(exact)
        if size > 0 and np.isfinite(rounded).all() and reductions.norm(exact - rounded) > _LOST * size:
            message = (
                "The gradient underflows as it enters float16: its elements are about "
                f"{format_number(size / math.sqrt(exact.size))}, and "
                f"{np.mean(rounded[exact != 0] == 0):.0%} of them become 0. No loss scale is applied."
            )
            fix = (
                "Wrap the optimizer in keras.optimizers.LossScaleOptimizer and call its scale_loss, or use "
                "mixed_bfloat16."
            )
            return Lead(
                case.finding("wrong_gradient", "float16_underflow", message, fix, case.optimizer_line),
                is_lasting=is_first,
            )
    return None


RULE = Rule(judge, "underflow in float16", hides=SYMPTOMS)
