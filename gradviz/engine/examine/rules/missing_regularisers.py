"""Regularisers and added losses that the loss does not hold."""

from __future__ import annotations

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.case import Case, Lead

_FIX = (
    "Add them to the loss inside the tape: loss += tf.add_n(model.losses). In a TensorFlow 1 graph, add "
    "tf.losses.get_regularization_loss()."
)


def judge(case: Case) -> Lead | None:
    step, trace = case.step, case.step.trace
    if step.graph.is_fitted or not (step.graph.optimizer or step.graph.updates_weights):
        return None
    penalised, reached = 0, {value for op in step.path for value in op.outputs}
    for value in (value for value in reached if value.size == 1 and not value.data):
        penalised |= value.state
    missing = [
        variable
        for at, variable in enumerate(step.graph.state)
        if variable.is_regularised and (trace.root.state & trace.trained & ~penalised) >> at & 1
    ]
    if missing:
        names = [entry.name for entry in missing]
        message = (
            f"The regulariser of {format_names(names)} has no effect: only fit adds model.losses by itself, "
            "and this loss does not hold them."
        )
        return Lead(
            case.finding("left_out", "regularisers", message, _FIX, as_location(missing[0].line), names),
            is_lasting=True,
        )
    added = [(trace.named(name), line) for name, line in step.graph.added_losses.items()]
    # A model that is called twice lists only the losses of its last call.
    held = {tuple(line or ()) for value, line in added if value in reached}
    for value, line in added:
        if (
            value.state & trace.trained
            and tuple(line or ()) not in held
            and not (not value.data and value.state & penalised)
        ):
            message = (
                f"A regulariser or a layer's add_loss gives {format_number(value.numbers.sum())}, which has "
                "no effect: the loss does not hold it."
            )
            return Lead(
                case.finding("left_out", "regularisers", message, _FIX, as_location(line)), is_lasting=True
            )
    return None


RULE = Rule(judge, "regularisers that are never added", needs=("a script",))
