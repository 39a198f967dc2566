"""A cross-entropy that expects probabilities is given logits, or a ReLU's output."""

from __future__ import annotations

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange, replacing
from gradviz.engine.examine.fits import CROSS_ENTROPIES, GLUE
from gradviz.engine.examine.recomputation import Recomputation
from gradviz.engine.ops import op_types

_UNBOUNDED = op_types.PRODUCTS | {"BiasAdd", "Relu", "LeakyRelu", "Elu", "Selu", "Tanh"}


def judge(case: Case) -> Lead | None:
    for fit in case.step.fits:
        between = {op.type for op in Recomputation(case.step.trace, fit.prediction, fit.op.outputs[0]).ops}
        source, targets = fit.prediction.before(GLUE).op, fit.target.numbers
        is_a_class = fit.op.type in CROSS_ENTROPIES or (
            fit.kind == "probabilities" and 0 <= targets.min() <= targets.max() <= 1
        )
        numbers = fit.prediction.numbers
        if source and source.type in op_types.PRODUCTS and all(value.data for value in source.inputs):
            continue  # A mixture of probabilities.
        is_clipped = bool(between & {"Minimum", "ClipByValue"})
        if (
            source
            and source.type in _UNBOUNDED
            and is_a_class
            and "Log" in between
            and (is_clipped or numbers.min() < 0)
        ):
            wanted = (
                "softmax" if fit.prediction.shape[-1] > 1 and len(fit.prediction.shape) > 1 else "sigmoid"
            )
            message = (
                "The cross-entropy takes the logarithm of probabilities, but it is given "
                f"{case.describe(source)}, with values from {format_number(numbers.min())} to "
                f"{format_number(numbers.max())}. What lies outside 0 to 1, or at 0, gets no gradient."
            )
            fix = f"End the model in a {wanted}, or in no activation and pass from_logits=True to the loss."
            is_activation = source.type in op_types.ACTIVATIONS
            changes = (
                replacing(source, wanted.capitalize(), f"a {wanted} output", f"a {wanted} output")
                if is_activation
                else [
                    TrialChange(
                        f"a {wanted} output",
                        f"a {wanted} output",
                        added_ops={source.node: wanted.capitalize()},
                    )
                ]
                * source.is_top_level
            )
            return Lead(
                case.finding("wrong_loss", "not_probabilities", message, fix, source),
                changes,
                is_lasting=True,
            )
    return None


RULE = Rule(judge, "logits where probabilities are due", hides=SYMPTOMS)
