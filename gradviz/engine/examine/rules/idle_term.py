"""A term of the loss that depends on the weights, but gives them no gradient."""

from __future__ import annotations

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.backward import backpropagate
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.step_trace import RanOp
from gradviz.engine.examine.terms import LossTerm


def judge(case: Case) -> Lead | None:
    step, found = case.step, None
    for term, gradients in step.term_gradients.items() if len(step.terms) > 1 else ():
        if gradients or not term.state & step.trace.trained or (op := _blocker(case, term)) is None:
            continue
        start = (
            f"The term {term.name} adds {format_number(step.term_loss(term))} to the loss but has no "
            "gradient, so it trains nothing"
        )
        if op.type == "StopGradient":
            fix = "Nothing, if it is meant to be a constant."
            found = Lead(
                case.finding(
                    "left_out",
                    "stopped_term",
                    f"{start}: it passes through stop_gradient.",
                    fix,
                    op,
                    severity="info",
                )
            )
        elif not op.is_taped:
            message, fix = (
                f"{start}: it is computed outside the tape, and is a constant to it.",
                "Compute it inside the tape's with block.",
            )
            return Lead(case.finding("left_out", "term_outside_tape", message, fix, op), is_lasting=True)
        else:
            message = f"{start}: it passes through {op.type}, which has none."
            fix = "Compute it from the probabilities or another smooth form, or keep it as a metric only."
            return Lead(case.finding("left_out", "term_without_gradient", message, fix, op), is_lasting=True)
    return found


def _blocker(case: Case, term: LossTerm) -> RanOp | None:
    """The op nearest to the loss that a gradient reaches, and none leaves."""
    trace = case.step.trace
    reached = backpropagate(trace, term.seeds, measures=True).norms
    for op in reversed(trace.leading_to(value for value, _ in term.seeds)):
        varying = [value for value in op.inputs if value.state & trace.trained]
        if (
            varying
            and any(value in reached for value in op.outputs)
            and not any(value in reached for value in varying)
        ):
            return varying[0].op if op.type == "Cast" and not varying[0].is_float and varying[0].op else op
    return None


RULE = Rule(judge, "terms without a gradient", hides=SYMPTOMS)
