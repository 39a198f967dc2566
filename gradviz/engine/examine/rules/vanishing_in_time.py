"""A recurrent layer's gradient fades before it reaches the early time steps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis import learning
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.recurrence import recurrences

_FADED = 1e-3  # Of the largest.


def judge(case: Case) -> Lead | None:
    for found in recurrences(case.step):
        norms, count = np.array(found.norms), len(found.norms)
        reach = count - int(np.argmax(norms >= _FADED * norms.max()))
        padding = _trailing_padding(case, count)
        if not norms.max() > 0 or (reach > count // 2 and reach > padding):
            continue
        message = (
            f"The gradient vanishes through time in {found.layer}: its norm is {format_number(norms[-1])} "
            f"at the last of {count} time steps, and {format_number(norms[0])} at the first. Only the last "
            f"{reach} get a thousandth of the largest."
        )
        fix = (
            "Shorten the sequences, pool or attend over all time steps, or use a GRU or LSTM, also in both "
            "directions."
        )
        if padding > count // 4:
            message += f" In most examples the last {padding} are padding, which is not masked."
            fix = (
                "Mask the padding (mask_zero=True in the embedding, or a Masking layer), or pad at the front."
            )
        finding = case.finding(
            "vanishing",
            "through_time",
            message,
            fix,
            found.location,
            [name for name in found.variables if name in case.step.places],
        )
        # A task that needs only the last steps may stall for another reason, which a trial can show.
        return Lead(
            replace(finding, first_step=0),
            must_gain=None if padding >= reach else 0,
            stands_untested=case.is_stalled or _has_gained_nothing(case),
        )
    return None


def _has_gained_nothing(case: Case) -> bool:
    """Also where the noise leaves open whether it has stalled."""
    baseline, steps = case.baselines.get(""), case.trend.steps if case.trend else 0
    return (
        baseline is not None
        and steps >= learning.FEWEST_STEPS
        and learning.gain(baseline) < learning.WORTHWHILE
    )


def _trailing_padding(case: Case, count: int) -> int:
    for value in (tensor for tensor in case.step.inputs if tensor.shape[1:2] == (count,)):
        steps = value.numbers.reshape(value.shape[0], count, -1)
        is_padding = (steps == steps[0, -1]).all(axis=2)
        return int(np.median(np.cumprod(is_padding[:, ::-1], axis=1).sum(axis=1)))
    return 0


RULE = Rule(
    judge, "gradients that vanish through time", needs=("trouble",), hides=("vanishing", "zero_gradient")
)
