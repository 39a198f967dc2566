"""The model ends in an activation whose range leaves out its targets."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import replacing
from gradviz.engine.examine.fits import GLUE

_RANGES = {
    "Sigmoid": (0, 1),
    "Softmax": (0, 1),
    "Tanh": (-1, 1),
    "Relu6": (0, 6),
    "Softsign": (-1, 1),
    "Elu": (-1, math.inf),
    **dict.fromkeys(("Relu", "Softplus", "Exp"), (0, math.inf)),
}
_SHARE_OUTSIDE = 0.1
_SHARE_OF_VARIANCE = 0.1  # That no weights could ever explain.
_FEWEST_TARGETS = 8


def judge(case: Case) -> Lead | None:
    for fit in case.step.fits:
        last = next(value for value in fit.op.inputs if value.state).before(GLUE).op
        if (
            fit.kind != "distance"
            or last is None
            or last.type not in _RANGES
            or fit.target.size < _FEWEST_TARGETS
        ):
            continue
        (low, high), targets = _RANGES[last.type], fit.target.numbers
        beyond = targets - np.clip(targets, low, high)
        if (share := np.mean(beyond != 0)) >= _SHARE_OUTSIDE and np.mean(
            beyond**2
        ) > _SHARE_OF_VARIANCE * targets.var():
            bounds = f"from {low} to {high}" if high < math.inf else f"from {low} up"
            message = (
                f"The model ends in {case.describe(last)}, which gives values {bounds}. The targets lie "
                f"from {format_number(targets.min())} to {format_number(targets.max())}, so {share:.0%} of "
                "them are out of its reach."
            )
            name = last.type.lower()
            fix = f"Remove the last {name}, or scale the targets into its range."
            changes = replacing(last, "Identity", f"without the last {name}", f"the last {name} removed")
            return Lead(case.finding("wrong_loss", "unreachable_targets", message, fix, last), changes)
    return None


RULE = Rule(judge, "targets beyond the output's range", needs=("real data",), hides=SYMPTOMS)
