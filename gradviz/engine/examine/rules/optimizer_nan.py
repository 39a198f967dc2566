"""The update makes NaN or Inf of finite gradients."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gradviz.core.formatting import format_names
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.step_trace import Value
from gradviz.engine.ops import op_types


def judge(case: Case) -> Lead | None:
    step, trace = case.step, case.step.trace
    spoiled = [
        name
        for name, at in step.places.items()
        if at in step.changes and not np.isfinite(step.changes[at]).all()
    ]
    if not spoiled or not step.has_finite_gradients:
        return None
    written = [write.value for write in step.writes if step.graph.state[write.place].name in spoiled]
    forward = set(step.path)
    op = next((op for op in trace.leading_to(written) if op not in forward and _is_bad(op.outputs)), None)
    if op is None or _is_bad(op.inputs):
        return None
    dtype = op.outputs[0].tensor.dtype.name
    message = (
        f"The gradients of step {step.number:,} are finite, but {op.type} in the update makes NaN or Inf of "
        f"them, in {format_names(spoiled)}."
    )
    fix = "Lower the learning rate, clip the gradients, and keep the weights in float32."
    if (op.type in op_types.DIVISIONS | {"Rsqrt"} and (op.inputs[-1].numbers == 0).any()) or (
        op.type.startswith("Resource") and dtype == "float16"
    ):
        message += f" It divides by zero: the optimizer's epsilon is 0 in {dtype}."
        fix = (
            "Keep the weights in float32, with the mixed_float16 policy. Or raise epsilon to 1e-4."
            if dtype == "float16"
            else "Give the optimizer an epsilon above zero, such as 1e-7."
        )
    finding = case.finding(
        "non_finite",
        "optimizer",
        message,
        fix,
        as_location(step.graph.optimizer_line) or op.location,
        spoiled,
        "error",
    )
    return Lead(replace(finding, op=op.type), is_lasting=True)


def _is_bad(values: list[Value]) -> bool:
    return any(value.is_float and not np.isfinite(value.numbers).all() for value in values)


RULE = Rule(judge, "NaNs that the optimizer makes", needs=("the update",), hides=("non_finite", *SYMPTOMS))
