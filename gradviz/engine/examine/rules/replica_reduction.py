"""Under a strategy, a loss that is a multiple of the mean over the global batch."""

from __future__ import annotations

from gradviz.core.formatting import format_number, format_shape
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange
from gradviz.engine.ops import op_types


def judge(case: Case) -> Lead | None:
    step, replicas = case.step, case.step.graph.replicas
    for fit in step.fits[:1] if replicas > 1 and not step.graph.is_fitted else ():
        summand = fit.summand
        reductions_made = [op for op in summand.chain if op.type in ("Sum", "Mean")]
        mean = float(summand.core.numbers.mean())
        factor = summand.amount * step.unit * replicas / mean if mean else 1
        if factor < 1.5 or not reductions_made:
            continue
        op = reductions_made[0]
        if op.type == "Mean" or not any(link.type in op_types.SCALINGS for link in summand.chain):
            why = (
                f"Each of the {replicas} replicas takes its own {op.type.lower()}, and their gradients are "
                "added up"
            )
        elif len(op.inputs[0].shape) > 1:
            why = (
                f"The errors have the shape {format_shape(op.inputs[0].shape)}, and only the first axis is "
                "divided by"
            )
        else:
            why = "The sum is divided by less than the global batch's size"
        message = (
            f"{why}. So the loss and its gradient are {format_number(round(factor, 2))} times the mean over "
            "the global batch."
        )
        fix = (
            "Reduce the errors to one number per example first, then pass them to tf.nn.compute_average_loss."
        )
        finding = case.finding("wrong_loss", "replica_reduction", message, fix, op)
        if case.is_in_trouble:
            return Lead(finding, is_lasting=True)
        # The program may make up for it, in its rate or its update. And Adam does not mind.
        times = format_number(round(factor, 2))
        change = TrialChange(
            f"gradient divided by {times}", "that mean's gradient", gradient_factor=1 / factor
        )
        return Lead(finding, [change], case.gain_to_show, is_worth_knowing=True, is_lasting=True)
    return None


RULE = Rule(judge, "the loss's reduction across replicas", hides=SYMPTOMS)
