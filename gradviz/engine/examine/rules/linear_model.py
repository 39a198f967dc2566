"""Layers with no nonlinearity between them, on a task that needs one."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis import learning
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.ops import op_types

_LINEAR = (
    GLUE
    | op_types.PRODUCTS
    | op_types.SHAPE_ONLY
    | op_types.SCALINGS
    | {
        "BiasAdd",
        "AddV2",
        "Add",
        "Sub",
        "Mean",
        "AvgPool",
        "ConcatV2",
        "Transpose",
        "GatherV2",
        "SelectV2",
        "Pad",
    }
)
_UNEXPLAINED = 0.25  # A model that leaves less is linear for a reason.


def judge(case: Case) -> Lead | None:
    step, baseline = case.step, case.baselines.get("")
    ends = set(step.loss_ops)
    model = [
        op for op in step.path if op not in ends and any(value.state and value.data for value in op.outputs)
    ]
    products = [op for op in model if op.type in op_types.PRODUCTS]
    if (
        baseline is None
        or learning.gain(baseline) > 1 - _UNEXPLAINED
        or any(op.type not in _LINEAR for op in model)
    ):
        return None
    if any(
        op.type in op_types.PRODUCTS | {"Mul"} and all(value.data and value.state for value in op.inputs)
        for op in model
    ):
        return None
    fed = {op for last in products for op in step.trace.leading_to(last.inputs)}
    hidden = [
        layer
        for layer in step.layers.all
        if layer.variables
        and all(
            tensor.op in fed and tensor.op and tensor.op.type in op_types.PRODUCTS | {"BiasAdd", "AddV2"}
            for tensor in layer.outputs
        )
    ]
    ops = [value.op for layer in hidden for value in layer.outputs if value.op and value.op.is_top_level]
    if not ops:
        return None
    message = (
        f"No activation follows {format_names([layer.name for layer in hidden])}, so all the layers "
        f"together are one linear map. That scores {format_number(baseline['loss'])}, against "
        f"{format_number(baseline['constant'])} for a constant guess."
    )
    finding = case.finding(
        "left_out",
        "no_nonlinearity",
        message,
        'Give the hidden layers an activation, such as "relu".',
        hidden[0].location,
        hidden[0].variables,
    )
    change = TrialChange(
        "a ReLU after each hidden layer",
        "a ReLU after each hidden layer",
        added_ops={op.node: "Relu" for op in ops},
    )
    return Lead(replace(finding, first_step=0), [change], must_gain=0.3)


RULE = Rule(judge, "a missing nonlinearity", needs=("a rest", "many steps", "real data"))
