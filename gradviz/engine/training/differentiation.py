"""Decides what is differentiated, and by what."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.options import TrainOptions
from gradviz.core.selection import select
from gradviz.core.variables import Variable
from gradviz.engine.model.tensors import LOSS


@dataclass
class Differentiation:
    objective: str | None  # A tensor's name as the user gave it. None is the loss.
    variables: set[str]  # These are optimized.
    tensors: list[str]  # These are only differentiated by.
    notes: list[str] = field(default_factory=list)


def choose_objective(options: TrainOptions, by_inputs: bool, outputs: Sequence[str]) -> str | None:
    """`by_inputs` says that no variable is at stake, so that the natural question is about an output."""
    if options.objective is not None:
        if options.loss is not None and options.objective != LOSS:
            raise InputError("--loss and --objective both say what to differentiate. Pass one of them.")
        return None if options.objective == LOSS else options.objective
    if not by_inputs or options.loss is not None:
        return None
    if not outputs:
        raise InputError("The model has no output of floats. Name a tensor with --objective.")
    return outputs[0]


def choose_aim(
    options: TrainOptions,
    objective: str | None,
    variables: Sequence[Variable],
    float_inputs: Sequence[str],
    model: str,
) -> Differentiation:
    """With no variables to choose from, the inputs take their place."""
    if options.wrt:
        known = {variable.name: variable for variable in variables}
        named = [name for spelled in options.wrt if (name := spelled.removesuffix(":0")) in known]
        if frozen := [name for name in named if not known[name].trainable]:
            raise InputError(f"--wrt: {format_names(frozen)} is not trainable.")
        selected = (
            choose_variables(variables, options, model) if options.select or options.variables else set()
        )
        tensors = [name for name in dict.fromkeys(options.wrt) if name.removesuffix(":0") not in known]
        return Differentiation(objective, {*named, *selected}, tensors)
    if variables:
        return Differentiation(objective, choose_variables(variables, options, model), [])
    if not float_inputs:
        raise InputError("The model has neither variables nor an input of floats. Name a tensor with --wrt.")
    note = (
        f"No variable is trained: differentiating {objective or 'the loss'} by {format_names(float_inputs)}."
    )
    return Differentiation(objective, set(), list(float_inputs), [note])


def choose_variables(variables: Sequence[Variable], options: TrainOptions, model: str = "") -> set[str]:
    names = [variable.name for variable in variables]
    trainable = {variable.name for variable in variables if variable.trainable}
    if not trainable:
        why = "all its layers are frozen" if names else "it has no weights"
        raise InputError(f"The model has no trainable variables: {why}.")
    if options.variables is None:
        chosen = select(names, options.select, options.match, model)
    elif unknown := sorted(set(options.variables) - set(names)):
        raise InputError(f"The model has no variable {format_names(unknown)}.")
    else:
        chosen = options.variables
    if not chosen:
        raise InputError("No variable is selected for training.")
    if not trainable.intersection(chosen):
        raise InputError(
            f"The selection holds only variables that are not trainable: {format_names(chosen)}."
        )
    return trainable.intersection(chosen)
