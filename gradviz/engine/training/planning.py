"""Loads a model and plans its run: on a tape for Keras, in a Session for a stored graph."""

from __future__ import annotations

from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions, split_function
from gradviz.engine.loaders.formats import Container, identify
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.load import load_model
from gradviz.engine.ops.devices import place
from gradviz.engine.training.captured_plan import CapturedPlan
from gradviz.engine.training.graph_plan import GraphPlan
from gradviz.engine.training.plan import Plan

AnyPlan = Plan | GraphPlan | CapturedPlan


def captured_step_in(options: TrainOptions) -> Path | None:
    """The file, if that is what the options open."""
    if options.model is None or split_function(options.model)[1] is not None:
        return None
    return Path(options.model) if identify(Path(options.model)) is Container.CAPTURED_STEP else None


def make_plan(options: TrainOptions) -> AnyPlan:
    if (path := captured_step_in(options)) is None:
        return plan_model(options)
    with as_input_error(f"Cannot use the step in {path}"):
        return CapturedPlan(path, options, place(options.device))


def plan_model(options: TrainOptions, training: bool = True) -> Plan | GraphPlan:
    """Without `training`, the model runs as for inference, and is differentiated by its input."""
    if captured_step_in(options):
        raise InputError("This needs a model, and a captured step is none.")
    placement = place(options.device)
    loaded = load_model(options, placement)
    if isinstance(loaded, GraphModel):
        with as_input_error(f"Cannot use the graph in {loaded.title}"):
            return GraphPlan(loaded, options, placement, training)
    for flag, value in (
        ("--signature", options.signature),
        ("--train-op", options.train_op),
        ("--feed", options.feeds),
    ):
        if value:
            raise InputError(f"{flag} is for stored graphs, but {loaded.title} is a Keras model.")
    return Plan(loaded, options, placement, training)
