"""Inputs far from unit scale go straight into the weights, and the model does not learn."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.ops import op_types

_LARGE, _SMALL = 30, 3e-3


def judge(case: Case) -> Lead | None:
    step = case.step
    for op in (op for op in step.path if op.type in op_types.PRODUCTS and not op.is_backward):
        for value in (
            one for one in op.inputs if one.data and not one.state and one.is_float and len(one.shape) > 1
        ):
            sizes = np.sqrt(np.mean(value.numbers.reshape(-1, value.shape[-1]) ** 2, axis=0))
            if not (sizes.max() > _LARGE or 0 < sizes.max() < _SMALL):
                continue
            others = (
                f", while the smallest has {format_number(sizes.min())}"
                if sizes.max() > 100 * sizes.min()
                else ""
            )
            layer = step.layers.of(op)
            message = (
                f"The inputs of {layer.name if layer else op.type} are not scaled: column {sizes.argmax()} "
                f"has an RMS of {format_number(sizes.max())}{others}. Initial weights and learning rates "
                "are made for about 1."
            )
            fix = (
                "Standardise the inputs: subtract each column's mean and divide by its spread, as a "
                "Normalization layer does."
            )
            source = value.before(GLUE | {"Unpack", "Transpose", "StridedSlice"})
            places = [
                at
                for at, one in step.trace.batch_values.items()
                if one is source and one.is_float and at < len(step.graph.inputs)
            ]
            changes = [
                TrialChange("standardised inputs", "standardised inputs", standardised_input=at)
                for at in places
            ]
            like = next((one for one in case.symptoms if one.kind in ("dead_units", "exploding")), None)
            finding = case.finding(
                like.kind if like else "bad_scale",
                "unscaled_inputs",
                f"{like.message} {message}" if like else message,
                fix,
                op.location,
                like.variables if like else (),
            )
            return Lead(
                replace(finding, first_step=0),
                changes,
                must_gain=0.1,
                stands_untested=not case.symptoms and case.is_stalled,
            )
    return None


RULE = Rule(judge, "the inputs' scale", needs=("trouble", "real data"), hides=SYMPTOMS)
