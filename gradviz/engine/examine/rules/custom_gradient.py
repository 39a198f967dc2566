"""A custom gradient that finite differences contradict."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.backward import backpropagate, custom_input_gradients
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.recomputation import Recomputation
from gradviz.engine.examine.step_trace import Value
from gradviz.engine.examine.terms import weighted_sum
from gradviz.engine.ops import reductions
from gradviz.engine.private.tf_private import Tensor

_TOLERANCE = 0.1
_STRIDE = 1e-2  # Of the input's norm.


def judge(case: Case) -> Lead | None:
    trace = case.step.trace
    customs = [
        gradient
        for gradient in case.step.graph.custom_gradients
        if gradient.line and len(gradient.outputs) == 1 and trace.has(gradient.outputs[0])
    ]
    outputs = {trace.named(custom.outputs[0]) for custom in customs}
    upstream = (
        backpropagate(trace, [(trace.root, case.step.seed)], keeps=outputs.__contains__).kept
        if customs
        else {}
    )
    for custom in customs[:16]:
        output = trace.named(custom.outputs[0])
        for value, claimed in (
            custom_input_gradients(trace, custom, [upstream[output]]) if output in upstream else ()
        ):
            if value.state & trace.trained and (
                slopes := _contradiction(case, value, output, upstream[output], claimed)
            ):
                message = (
                    f"The custom gradient at {as_location(custom.line)} is not the gradient of its "
                    f"function. Along one direction it claims a slope of {format_number(slopes[0])}, where "
                    f"finite differences measure {format_number(slopes[1])}."
                )
                fix = (
                    "Derive it again, and look for a missing transpose, sign or factor of upstream. Or "
                    "remove @tf.custom_gradient: these ops have a gradient."
                )
                return Lead(
                    case.finding("wrong_gradient", "custom_gradient", message, fix, as_location(custom.line)),
                    is_lasting=True,
                )
    return None


def _contradiction(
    case: Case, value: Value, output: Value, upstream: Tensor, claimed: Tensor
) -> tuple[float, float] | None:
    """A function that has no slope of its own, or changes nothing, has a custom gradient on purpose."""
    trace, given = case.step.trace, value.numbers
    run = Recomputation(trace, value, output)
    derived = backpropagate(
        trace, [(output, upstream)], keeps=lambda other: other is value, heeds_custom=False
    ).kept.get(value)
    if (
        derived is None
        or isinstance(claimed, tf.IndexedSlices)
        or (given.shape == output.shape and np.array_equal(given, output.numbers))
    ):
        return None
    true, claim = np.asarray(derived, np.float64), np.asarray(claimed, np.float64).reshape(given.shape)
    size, apart = reductions.norm(true), reductions.norm(true - claim)
    if not 0 < _TOLERANCE * size < apart < math.inf or any(
        op.type in ("Round", "Floor", "Sign", "Rint") for op in run.ops
    ):
        return None
    direction, stride = (
        (true - claim) / apart,
        _STRIDE * max(reductions.norm(given), 1e-3) / math.sqrt(given.size),
    )
    high, low = (
        weighted_sum(run(tf.constant(given + sign * stride * direction, value.tensor.dtype)), upstream)
        for sign in (1, -1)
    )
    measured, claimed_slope = (high - low) / (2 * stride), float(np.sum(claim * direction))
    is_confirmed = abs(measured - float(np.sum(true * direction))) < 0.25 * apart
    return (claimed_slope / case.step.scale, measured / case.step.scale) if is_confirmed else None


RULE = Rule(judge, "custom gradients", hides=SYMPTOMS)
