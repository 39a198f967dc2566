"""Inputs far from unit scale go straight into the weights, and the model learns poorly."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.examine.saturation import MOSTLY, flat_share, unscaled_input


def judge(case: Case) -> Lead | None:
    step = case.step
    if (found := unscaled_input(step)) is None:
        return None
    op, value, sizes = found
    others = (
        f", while the smallest has {format_number(sizes.min())}" if sizes.max() > 100 * sizes.min() else ""
    )
    layer = step.layers.of(op) or next(
        filter(None, (step.layers.holding(tensor.place) for tensor in op.inputs if tensor.place >= 0)), None
    )
    flat = flat_share(layer.outputs[0]) if layer else 0
    message = (
        f"The inputs of {layer.name if layer else op.type} are not scaled: column {sizes.argmax()} has an "
        f"RMS of {format_number(sizes.max())}{others}. Initial weights and learning rates are made for "
        "about 1."
    )
    message += f" {flat:.0%} of that layer's outputs are saturated." * (flat > MOSTLY)
    fix = (
        "Standardise the inputs: subtract each column's mean and divide by its spread, as a Normalization "
        "layer does."
    )
    source = value.before(GLUE | {"Unpack", "Transpose", "StridedSlice"})
    places = [at for at, value in step.trace.given.items() if value is source and value.is_float]
    changes = [
        TrialChange("standardised inputs", "standardised inputs", standardised_input=at) for at in places
    ]
    location = op.location or (layer.location if layer else None)
    finding = case.finding("bad_scale", "unscaled_inputs", message, fix, location)
    if like := next(iter(case.symptoms), None):  # Released kinds stay.
        finding = replace(
            finding,
            kind=like.kind,
            severity=like.severity,
            variables=like.variables,
            message=f"{like.message} {message}",
        )
    is_plain = flat > MOSTLY or (case.is_stalled and not case.symptoms)
    return Lead(replace(finding, first_step=0), changes, case.gain_to_show, stands_untested=is_plain)


RULE = Rule(judge, "the inputs' scale", needs=("a poor fit", "real data"), hides=SYMPTOMS)
