"""Loads a model and plans its run: on a tape for Keras, in a Session for a stored graph."""

from __future__ import annotations

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.load import load_model
from gradviz.engine.ops.devices import place
from gradviz.engine.training.graph_plan import GraphPlan
from gradviz.engine.training.plan import Plan


def make_plan(options: TrainOptions, training: bool = True) -> Plan | GraphPlan:
    """Without `training`, the model runs as for inference, and is differentiated by its input."""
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
