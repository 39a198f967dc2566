"""BatchNorm runs in inference mode, on statistics that were never learned."""

from __future__ import annotations

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import GLUE
from gradviz.engine.examine.step_trace import RanOp, Value

_FAR_MEAN, _FAR_SPREAD = 2, 4


def judge(case: Case) -> Lead | None:
    step, found = case.step, None
    written = {write.place for write in step.writes}
    for op in step.path:
        variance = _moving_variance(op)
        if variance is None or variance.place in written or not (variance.numbers == 1).all():
            continue
        entry, layer = step.graph.state[variance.place], step.layers.holding(variance.place)
        is_trained = layer is not None and any(name in step.places for name in layer.variables)
        if (
            entry.is_trainable
            or layer is None
            or not entry.name.rpartition("/")[2].startswith(("moving", "running", "pop"))
        ):
            continue
        given = next(
            (
                tensor
                for user in step.path
                if step.layers.of(user) is layer
                for tensor in user.inputs
                if tensor.data
            ),
            None,
        )
        if given is None or not (is_trained or case.is_in_trouble):
            continue
        columns = given.numbers.reshape(-1, given.shape[-1])
        mean, spread = np.abs(columns.mean(axis=0)).max(), float(np.sqrt(columns.var(axis=0).mean()))
        is_harmful = (
            case.is_in_trouble
            or mean > _FAR_MEAN * max(1, spread)
            or not 1 / _FAR_SPREAD**2 < spread < _FAR_SPREAD
        )
        message = (
            f"{layer.name} runs in inference mode, and its moving statistics are still 0 and 1, so it "
            f"normalises nothing. Its inputs have means of up to {format_number(mean)} and a spread of "
            f"{format_number(spread)}."
        )
        fix = (
            "Call the model with training=True while training. In a TensorFlow 1 graph, also run the "
            "UPDATE_OPS."
        )
        lead = Lead(
            case.finding(
                "left_out",
                "unlearned_statistics",
                message,
                fix,
                layer.location,
                [entry.name],
                "warning" if is_harmful else "info",
            )
        )
        if is_harmful:
            return lead
        found = found or lead
    return found


def _moving_variance(op: RanOp) -> Value | None:
    if (
        op.type.startswith("FusedBatchNorm")
        and not op.pure.attributes.get("is_training", True)
        and "Grad" not in op.type
    ):
        value = op.inputs[4].before(GLUE)
    elif op.type in ("Rsqrt", "Sqrt") and op.inputs[0].made_by in ("AddV2", "Add"):
        value = op.inputs[0].before(GLUE | {"AddV2", "Add"})
    else:
        return None
    return value if value.place >= 0 else None


RULE = Rule(judge, "BatchNorm's statistics", needs=("the update", "real data"), hides=SYMPTOMS)
