"""Targets so large that the output has not got near them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis import learning
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead

_LARGE = 100
_FAR = 2  # Times the constant's loss.


def judge(case: Case) -> Lead | None:
    for fit in (
        case.step.fits
        if case.trend and case.trend.steps >= learning.FEWEST_STEPS and not case.symptoms
        else ()
    ):
        baseline, targets, predictions = (
            case.baselines.get(fit.term.name),
            fit.target.numbers,
            fit.prediction.numbers,
        )
        size, reached = (math.sqrt(np.mean(numbers**2)) for numbers in (targets, predictions))
        if (
            fit.kind == "distance"
            and baseline
            and size > _LARGE
            and reached < size / 2
            and (baseline["loss"] > _FAR * baseline["constant"] or reached < size / 20)
        ):
            message = (
                f"The targets are not scaled: their RMS is {format_number(size)}, and after "
                f"{case.step.number:,} steps the output's is only {format_number(reached)}. The training is "
                "spent on growing the weights."
            )
            fix = "Standardise the targets, and undo that on the predictions."
            return Lead(
                replace(case.finding("bad_scale", "unscaled_targets", message, fix, fit.op), first_step=0)
            )
    return None


RULE = Rule(judge, "the targets' scale", needs=("trouble", "real data"))
