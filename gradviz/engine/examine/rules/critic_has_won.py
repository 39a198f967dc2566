"""A generator whose gradient has vanished, because its critic is never wrong."""

from __future__ import annotations

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.ops import op_types

_GONE, _FADING = 0.01, 0.2


def judge(case: Case) -> Lead | None:
    trend, step = case.trend, case.step
    if trend is None or not trend.gradient_share < _FADING:
        return None
    fixed = step.trace.root.state & ~step.trace.trained
    is_judged = any(
        fit_op.inputs[0].state & step.trace.trained
        and any(tensor.state & fixed and not tensor.data for tensor in fit_op.inputs)
        for fit_op in step.path
        if fit_op.type in op_types.PRODUCTS
    )
    for rival in case.rivals if is_judged else ():
        # If the critic had won before this model's first step, log(1 - D) was next to 0 all along.
        is_flat = -_GONE * rival.opening < trend.late <= 0 and any("Log" in op.type for op in step.path)
        if 0 <= rival.late < _GONE * rival.opening and (trend.gradient_share < _GONE or is_flat):
            message = (
                f"The critic has won: its loss fell from {format_number(rival.opening)} to "
                f"{format_number(rival.late)}, and this model's gradient to {trend.gradient_share:.2%} of "
                "its first size."
            )
            fix = (
                "Minimise -log D(G(z)) instead of log(1 - D(G(z))), and give the critic a lower rate or "
                "fewer steps."
            )
            return Lead(
                case.finding("vanishing", "critic_has_won", message, fix, step.terms[0].location, step.places)
            )
    return None


RULE = Rule(
    judge,
    "a critic that has won",
    needs=("a rest", "many steps"),
    hides=("vanishing", "zero_gradient", "not_updated"),
)
