"""A softmax or sigmoid feeds an op that expects logits."""

from __future__ import annotations

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import replacing
from gradviz.engine.examine.fits import CROSS_ENTROPIES, GLUE

_SQUASHES = ("Softmax", "Sigmoid")


def judge(case: Case) -> Lead | None:
    step = case.step
    takers = [
        (op, op.inputs[0]) for op in step.loss_ops if op.type in (*CROSS_ENTROPIES, *_SQUASHES, "LogSoftmax")
    ]
    takers += [(fit.op, fit.prediction) for fit in step.fits if fit.kind == "binary logits"]
    for taker, value in takers:
        first = value.before(GLUE).op
        if first and first.type in _SQUASHES and value.shape[-1:] != (1,) * (first.type == "Softmax"):
            second = (
                case.describe(taker)
                if taker.type in _SQUASHES
                else "a loss that expects logits, and applies its own"
            )
            message = (
                f"The output of {case.describe(first)} goes into {second}. Values between 0 and 1 are poor "
                "logits: the model can never be sure of a class, and its gradients are weak."
            )
            name = first.type.lower()
            fix = (
                f"Remove this {name} and give the loss the raw logits, or use a loss that takes "
                "probabilities (from_logits=False)."
            )
            changes = replacing(first, "Identity", f"without the first {name}", f"the first {name} removed")
            return Lead(
                case.finding("wrong_loss", "squashed_twice", message, fix, first), changes, is_lasting=True
            )
    return None


RULE = Rule(judge, "a softmax or sigmoid applied twice", hides=SYMPTOMS)
