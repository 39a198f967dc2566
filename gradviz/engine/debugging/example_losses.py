"""Each example's share of a step's loss."""

from __future__ import annotations

import numpy as np

from gradviz.core.statistics import Array
from gradviz.engine.examine.backward import backpropagate
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.step_trace import Value
from gradviz.engine.examine.terms import Summand

EXAMPLE_LOSSES = "Their mean is the term's value."
_ALL = "all terms"


def example_losses(step: ExaminedStep) -> dict[str, Array]:
    """By term, for those that are a sum or mean over examples. Replicas' examples follow each other."""
    found: dict[str, Array] = {}
    for term in step.terms:
        parts = [part for summand in term.summands if (part := _by_example(step, summand)) is not None]
        if parts and len(parts) == len(term.summands):
            per_replica = len(parts) // step.graph.replicas
            losses = (
                np.concatenate(
                    [sum(parts[at : at + per_replica]) for at in range(0, len(parts), per_replica)]
                )
                if per_replica
                else parts[0]
            )
            found[term.name] = losses * len(losses) * step.unit
    return with_their_sum(found)


def with_their_sum(found: dict[str, Array]) -> dict[str, Array]:
    """It comes first, where several terms are of the same examples."""
    alike = len(found) > 1 and len({len(losses) for losses in found.values()}) == 1
    return {_ALL: np.sum(list(found.values()), axis=0)} | found if alike else found


def _by_example(step: ExaminedStep, summand: Summand) -> Array | None:
    """From the value nearest to the loss that still has a row for each."""
    count = step.trace.batch_size
    values: list[Value] = [summand.top, *(op.outputs[0] for op in summand.chain), summand.core]
    rows = next(
        (value for value in values if value.data and count and value.shape and value.shape[0] % count == 0),
        None,
    )
    if rows is None or count is None:
        return None
    seed = backpropagate(
        step.trace, [(summand.top, summand.seed)], keeps=lambda value: value is rows
    ).kept.get(rows)
    return (
        None
        if seed is None
        else np.asarray((rows.numbers * np.asarray(seed, np.float64)).reshape(count, -1).sum(axis=1))
    )
