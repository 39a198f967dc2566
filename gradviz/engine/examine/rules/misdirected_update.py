"""One variable's gradient is applied to another."""

from __future__ import annotations

from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead


def judge(case: Case) -> Lead | None:
    step, trace = case.step, case.step.trace
    received: dict[int, int] = {}
    for write in step.writes:
        received[write.place] = received.get(write.place, 0) | write.value.gradients
    served = sum(1 << place for place, bits in received.items() if bits >> place & 1)
    for write in step.writes:
        givers = received[write.place] & ~served
        if (
            trace.root.state >> write.place & 1
            and not served >> write.place & 1
            and givers.bit_count() == 1
            and write.value.size > 1
        ):
            (giver,), taker = trace.names_in(givers), step.graph.state[write.place].name
            if (
                step.gradients[giver].shape != write.value.shape
                or not step.graph.state[step.places[giver]].is_trainable
            ):
                continue
            message = (
                f"The gradient of {giver} is applied to {taker}, and never to {giver}: the gradients and "
                "the variables are paired in different orders."
            )
            fix = "Give zip the very list of variables that the gradient was taken by."
            return Lead(
                case.finding("wrong_update", "wrong_variable", message, fix, write.location, [giver]),
                is_lasting=True,
            )
    return None


RULE = Rule(judge, "which variable each gradient is applied to", needs=("the update",), hides=SYMPTOMS)
