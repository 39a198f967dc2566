"""The quantities of an examined step."""

from gradviz.engine.examine.quantities import (
    activation_dead_fraction,
    activation_grad_norm,
    activation_mean,
    activation_rms,
    activation_saturated_fraction,
    activation_variation,
    rows_used_fraction,
    term_cosine,
    term_grad_norm,
    term_loss,
    time_step_grad_norm,
)

OF_A_STEP = (
    term_loss.QUANTITY,
    term_grad_norm.QUANTITY,
    term_cosine.QUANTITY,
    activation_rms.QUANTITY,
    activation_mean.QUANTITY,
    activation_dead_fraction.QUANTITY,
    activation_saturated_fraction.QUANTITY,
    activation_variation.QUANTITY,
    activation_grad_norm.QUANTITY,
    time_step_grad_norm.QUANTITY,
    rows_used_fraction.QUANTITY,
)
