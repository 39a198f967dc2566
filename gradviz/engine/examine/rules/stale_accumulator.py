"""Gradients are summed in variables that are not set to zero after the update."""

from __future__ import annotations

import math

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.core.locations import Location
from gradviz.core.statistics import Array
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.diagnosis.stale_sums import RESET_THE_SUMS
from gradviz.engine.capture.eager_graph import EAGER_INPUT
from gradviz.engine.capture.program import port_of
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.examined_step import cosine
from gradviz.engine.examine.step_trace import Write
from gradviz.engine.ops import reductions


def judge(case: Case) -> Lead | None:
    step, trace = case.step, case.step.trace
    if not case.follows_an_update:
        return None
    places = [write.place for write in step.writes]
    sums = [
        write for write in step.writes if places.count(write.place) == 1 and _adds_a_gradient(case, write)
    ]
    bits = sum(1 << write.place for write in sums)
    updates = [write.value for write in step.writes if trace.trained >> write.place & 1]
    # Sums that the update does not use are the program's own statistics.
    if updates and not any(value.state & bits for value in updates):
        return None
    held = [(step.captured.state[write.place], write.location) for write in sums] or _summed_in_tensors(case)
    stale = [(array, location) for array, location in held if np.any(array)]
    if not stale:
        return None
    norm = math.hypot(*(reductions.norm(array) for array, _ in stale))
    message = (
        f"The weights were updated on step {step.number - 1:,}, but the accumulators still hold gradients "
        f"of norm {format_number(norm)} on step {step.number:,}. They are never reset, so each update "
        "applies all earlier gradients again."
    )
    return Lead(
        case.finding("wrong_update", "accumulator_not_reset", message, RESET_THE_SUMS, stale[0][1]),
        is_lasting=True,
    )


def _summed_in_tensors(case: Case) -> list[tuple[Array, Location | None]]:
    """An eager loop may keep its sums in a Python list. They are then among the step's inputs."""
    graph, batch = case.step.graph, case.step.captured.batches[0]
    gradients = {port_of(names[0]) for names in graph.gradients.values() if len(names) == 1}
    inputs = {
        port_of(name): batch[at] for at, name in enumerate(graph.inputs) if graph.input_ops[at] == EAGER_INPUT
    }
    sums = (
        instruction
        for instruction in case.step.trace.program.main.instructions.values()
        if instruction.type == "AddV2" and gradients.intersection(instruction.inputs)
    )
    return [
        (inputs[port], graph.location_of(addition.key))
        for addition in sums
        for port in addition.inputs
        if port in inputs and inputs[port].ndim
    ]


def _adds_a_gradient(case: Case, write: Write) -> bool:
    """An optimizer's slots decay, or add up squares."""
    op, trace = write.value.op, case.step.trace
    if (
        op is None
        or op.type not in ("AddV2", "Add")
        or write.before not in op.inputs
        or trace.root.state >> write.place & 1
    ):
        return False
    added = next((value for value in op.inputs if value is not write.before), write.value)
    if added.gradients.bit_count() != 1 or added.state >> write.place & 1:
        return False
    (name,) = trace.names_in(added.gradients)
    gradient = case.step.gradients[name]
    return (
        added.size == gradient.size
        and cosine({name: added.numbers.reshape(gradient.shape)}, {name: gradient}) > 0.999
        and added.made_by != "Square"
    )


RULE = Rule(
    judge, "accumulators that are never reset", needs=("the update",), hides=("wrong_update", *SYMPTOMS)
)
