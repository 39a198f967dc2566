"""A number from outside the step's ops is added to the loss, as when a term is computed in NumPy."""

from __future__ import annotations

from functools import reduce
from operator import or_

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead

_ADDITIONS = ("Add", "AddV2", "AddN")
_MATTERS = 0.01  # Of the loss.


def judge(case: Case) -> Lead | None:
    """A literal is the same on every step. What changes was computed, and was meant to be trained."""
    step, first = case.step, case.first
    summands = [summand for term in step.terms for summand in term.summands]
    additions = [
        op
        for summand in summands
        for op in (*(op for op, _ in summand.sums), *summand.chain)
        if op.type in _ADDITIONS
    ]
    places = {value: at for at, value in step.trace.given.items()}
    # Part of a likelihood may depend on the targets alone. An array that nothing else uses is NumPy's.
    fitted = reduce(or_, (summand.core.data for summand in summands if summand.core.state), 0)
    loss = sum(map(step.term_loss, step.terms))
    for op in dict.fromkeys(additions) if first.graph.signature == step.graph.signature else ():
        for value in (
            tensor
            for tensor in op.inputs
            if tensor.size == op.outputs[0].size == 1 and not (tensor.state or tensor.data & fitted)
        ):
            behind = (tensor for op in step.trace.leading_to([value]) for tensor in op.inputs)
            now, sources = (
                value.numbers.item(),
                [places[earlier] for earlier in (value, *behind) if earlier in places],
            )
            has_changed = not all(
                np.array_equal(first.batches[0][at], step.captured.batches[0][at]) for at in sources
            )
            if has_changed and abs(now) > _MATTERS * abs(loss):
                message = (
                    f"A term of {format_number(now)} is added to the loss of {format_number(loss)}, and has "
                    "no gradient: it comes in as a constant. It was computed with NumPy or Python, or "
                    "outside the tape."
                )
                fix = "Compute it with TensorFlow ops, inside the tape's with block."
                return Lead(case.finding("left_out", "constant_term", message, fix, op), is_lasting=True)
    return None


RULE = Rule(judge, "terms that are constants", needs=("a script",))
