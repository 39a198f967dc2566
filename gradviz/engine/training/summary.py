"""Describes a model before any training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.graph import Graph
from gradviz.core.model import Defaults, ModelSummary
from gradviz.core.options import TrainOptions
from gradviz.core.variables import Variable
from gradviz.engine.describe.forward import Forward
from gradviz.engine.describe.keras_model import layer_graph, name_variables
from gradviz.engine.devices import device_choices, place
from gradviz.engine.loaders.load import load_model
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.training.losses import describe_terms
from gradviz.engine.training.optimizers import plan_optimizer
from gradviz.engine.training.task import choose_terms


def summarise(options: TrainOptions) -> ModelSummary:
    placement = place(options.device)
    loaded = load_model(options, placement)
    notes: list[str] = []
    with placement.scope():
        defaults = _defaults(loaded, notes)
    named = name_variables(loaded.model)
    return ModelSummary(
        loaded.title,
        loaded.format,
        tuple(variable for variable, _ in named),
        graph_of(loaded, named),
        defaults,
        placement.device,
        device_choices(),
        tuple(notes),
    )


def graph_of(loaded: LoadedModel, named: Sequence[tuple[Variable, Any]]) -> Graph:
    return layer_graph(loaded.model, {id(weight): variable.name for variable, weight in named})


def _defaults(loaded: LoadedModel, notes: list[str]) -> Defaults:
    """A model whose loss or optimizer cannot be rebuilt can still be looked at, and trained with others."""
    silent = TrainOptions()
    defaults = Defaults("", "", None)
    try:
        plan = plan_optimizer(loaded, silent)
        defaults = Defaults("", plan.name, plan.fixed_rate, *plan.clipping)
    except InputError as error:
        notes.append(str(error))
    try:
        forward = Forward(loaded.model)
        _, outputs = forward.trace(forward.inputs, silent.batch_size)
        defaults = replace(defaults, loss=describe_terms(choose_terms(loaded, silent, outputs), outputs))
    except InputError as error:
        notes.append(str(error))
    return defaults
