"""A policy gradient whose advantage is not held constant, so that it also trains the critic."""

from __future__ import annotations

from itertools import permutations

from gradviz.core.formatting import format_names, format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.examined_step import total_norm
from gradviz.engine.examine.fits import CROSS_ENTROPIES, GLUE
from gradviz.engine.examine.step_trace import Value

_LOG_PROBABILITIES = ("Log", "LogSoftmax", *CROSS_ENTROPIES)
_ON_THE_WAY = GLUE | {"Neg", "Sum", "GatherV2", "GatherNd", "StridedSlice"}


def judge(case: Case) -> Lead | None:
    step = case.step
    for op in step.loss_ops:
        for chance, weight in permutations(op.inputs) if op.type == "Mul" else ():
            critic = weight.state & step.trace.trained & ~chance.state
            if (
                critic
                and chance.state
                and _is_a_log_probability(chance)
                and weight.before(GLUE | {"Neg", "RealDiv"}).made_by == "Sub"
                and weight in step.backward.norms
            ):
                names = [name for name in step.trace.names_in(critic) if name in step.gradients]
                terms = [
                    term
                    for term in step.term_gradients
                    if op in step.trace.leading_to(value for value, _ in term.seeds)
                ]
                pulls = {
                    term: {name: gradient for name, gradient in gradients.items() if name in names}
                    for term, gradients in step.term_gradients.items()
                }
                own = [term for term in pulls if term not in terms and pulls[term]]
                if terms and own and pulls[terms[0]]:
                    message = (
                        f"The term {terms[0].name} multiplies a log-probability by an advantage that is not "
                        f"held constant. So it also pulls on {format_names(names, 3)}, against "
                        f"{own[0].name}: there its gradient has the norm "
                        f"{format_number(total_norm(pulls[terms[0]]))}, and the other's "
                        f"{format_number(total_norm(pulls[own[0]]))}."
                    )
                    fix = "Wrap the advantage in tf.stop_gradient where it weighs the log-probability."
                    return Lead(
                        case.finding("wrong_gradient", "advantage_not_constant", message, fix, op, names),
                        is_lasting=True,
                    )
    return None


def _is_a_log_probability(value: Value) -> bool:
    """Also one that a one-hot vector picks."""
    value = value.before(_ON_THE_WAY)
    picked = (
        [tensor for tensor in value.op.inputs if tensor.state]
        if value.op and value.op.type == "Mul"
        else [value]
    )
    return len(picked) == 1 and picked[0].before(_ON_THE_WAY).made_by in _LOG_PROBABILITIES


RULE = Rule(judge, "advantages that are not held constant", hides=SYMPTOMS)
