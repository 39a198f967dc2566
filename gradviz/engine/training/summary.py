"""Describes a model before any training."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.graph import Graph
from gradviz.core.model import Defaults, ModelSummary, Placeholder, TensorChoice
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.load import load_model
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.loaders.stored_graph import StoredGraph
from gradviz.engine.model import graph_ports
from gradviz.engine.model.forward import Forward, input_layers
from gradviz.engine.model.keras_model import graph_of, name_variables, named_layers
from gradviz.engine.model.layer_ops import layer_spans, with_ops
from gradviz.engine.model.ports import Input
from gradviz.engine.model.tensors import LOSS
from gradviz.engine.ops.devices import ChosenDevices, device_choices, place
from gradviz.engine.ops.tensors import static_shape
from gradviz.engine.training.captured_plan import CapturedPlan
from gradviz.engine.training.graph_optimizers import GRAPH_OPTIMIZERS, GraphOptimizer
from gradviz.engine.training.graph_plan import choose_train_op, own_loss
from gradviz.engine.training.losses import describe_terms
from gradviz.engine.training.optimizers import plan_optimizer
from gradviz.engine.training.planning import captured_step_in
from gradviz.engine.training.task import KerasLosses


def summarise(options: TrainOptions) -> ModelSummary:
    if path := captured_step_in(options):
        with as_input_error(f"Cannot use the step in {path}"):
            return _of_captured_step(
                CapturedPlan(path, TrainOptions(trust=options.trust), place(options.device))
            )
    placement = place(options.device)
    loaded = load_model(options, placement)
    if isinstance(loaded, GraphModel):
        with as_input_error(f"Cannot use the graph in {loaded.title}"):
            return _of_graph(loaded, options, placement)
    return _of_keras_model(loaded, placement)


def _of_captured_step(plan: CapturedPlan) -> ModelSummary:
    return ModelSummary(
        plan.loaded.title,
        plan.loaded.format,
        tuple(variable for variable, _ in plan.variables),
        plan.graph,
        Defaults("the script's", plan.optimizer_name, plan.rate, *plan.clipping),
        plan.placement.device,
        tuple(choice for choice in device_choices() if choice != "mirrored"),
        tuple(plan.notes),
        optimizers=GRAPH_OPTIMIZERS,
        model=plan.name,
    )


def _of_graph(loaded: GraphModel, options: TrainOptions, placement: ChosenDevices) -> ModelSummary:
    stored = StoredGraph(loaded)
    variables = tuple(variable for variable, _ in stored.variables)
    trains = any(variable.trainable for variable in variables)
    train_op = choose_train_op(stored, options.train_op)
    optimizer = GraphOptimizer(train_op, TrainOptions())
    placeholders = tuple(
        Placeholder(name, (), tensor.dtype.name, float(graph_ports.setting_value(tensor, trains) or 0))
        if graph_ports.is_setting(tensor)
        else Placeholder(name, graph_ports.input_shape(tensor), tensor.dtype.name)
        for name, tensor in stored.inputs.items()
    )
    defaults = Defaults(
        "",
        optimizer.name,
        optimizer.rate,
        objective=own_loss(stored, train_op) if trains else next(iter(stored.outputs), None),
        wrt=() if trains else tuple(stored.float_inputs),
        signature=loaded.signature,
        train_op=train_op.name if train_op else None,
    )
    notes = list(loaded.notes)
    if trains and loaded.checkpoint is None:
        notes.append("The file holds no weights: training starts from the graph's own initializers.")
    return ModelSummary(
        loaded.title,
        loaded.format,
        variables,
        stored.graph,
        defaults,
        placement.device,
        tuple(choice for choice in device_choices() if choice != "mirrored"),
        tuple(notes),
        stored.choices(),
        placeholders,
        tuple(loaded.signatures),
        tuple(op.name for op in stored.train_ops),
        GRAPH_OPTIMIZERS,
        loaded.title,
    )


def _of_keras_model(loaded: LoadedModel, placement: ChosenDevices) -> ModelSummary:
    """A model whose loss or optimizer cannot be rebuilt can still be looked at, and trained with others."""
    silent, notes = TrainOptions(), list(loaded.notes)
    defaults = Defaults("", "", None)
    tensors: tuple[TensorChoice, ...] = ()
    graph = None
    with placement.scope():
        forward = Forward(loaded.model)
        try:
            plan = plan_optimizer(loaded, silent)
            defaults = Defaults("", plan.name, plan.fixed_rate, *plan.clipping)
        except InputError as error:
            notes.append(str(error))
        try:
            ports, outputs = forward.trace(forward.inputs, silent.batch_size)
            graph, traced = _trace_layers(forward, ports)
            tensors = _layer_choices(forward, traced, [output.name for output in outputs])
            terms = KerasLosses(loaded, silent).terms(outputs)
            defaults = replace(defaults, loss=describe_terms(terms, outputs))
        except InputError as error:
            notes.append(str(error))
    named = name_variables(loaded.model)
    placeholders = tuple(
        Placeholder(port.name, None if port.shape is None else (None, *port.shape), port.dtype)
        for port in forward.inputs
    )
    if not named:
        objective = next((tensor.name for tensor in tensors if tensor.role == "output"), None)
        defaults = replace(defaults, objective=objective, wrt=_float_inputs(placeholders))
    return ModelSummary(
        loaded.title,
        loaded.format,
        tuple(variable for variable, _ in named),
        graph or graph_of(loaded.model, named),
        defaults,
        placement.device,
        device_choices(),
        tuple(notes),
        tensors,
        placeholders,
        model=str(loaded.model.name),
    )


def _trace_layers(forward: Forward, ports: list[Input]) -> tuple[Graph, dict[str, Any]]:
    """Return the layers with their ops, and the tensors by name. Open sizes stay open if they can."""
    with layer_spans(forward.model) as spans:
        try:
            _, tensors = forward.trace_tensors(forward.inputs, None)
        except InputError:
            _, tensors = forward.trace_tensors(ports, TrainOptions.batch_size)
    named = name_variables(forward.model)
    layers = graph_of(forward.model, named)
    inputs = {node: tensors[name] for name, node in _input_nodes(forward).items()}
    results = [tensor for tensor in tensors.values() if tf.is_symbolic_tensor(tensor)]
    return with_ops(layers, forward.model, named, spans, inputs, results), tensors


def _input_nodes(forward: Forward) -> dict[str, str]:
    """An input goes by its key in a dict, which need not be its layer's name."""
    names = [port.name for port in forward.inputs]
    return dict(zip(names, input_layers(forward.model) or names, strict=True))


def _layer_choices(forward: Forward, tensors: dict[str, Any], outputs: list[str]) -> tuple[TensorChoice, ...]:
    layers = named_layers(forward.model)
    inputs = _input_nodes(forward)
    nodes = {id(tensor): name for name, tensor in tensors.items() if name in layers}
    choices = [TensorChoice(LOSS, "loss", None, ())]
    for name, tensor in tensors.items():
        if tensor.dtype.is_floating:
            layer, shape = name.partition(":")[0], static_shape(tensor)
            choices.append(
                TensorChoice(
                    name,
                    "input" if name in inputs else "output" if name in outputs else "layer",
                    inputs.get(name) or (layer if layer in layers else nodes.get(id(tensor))),
                    shape and (None, *shape[1:]),
                )
            )
    return tuple(choices)


def _float_inputs(placeholders: tuple[Placeholder, ...]) -> tuple[str, ...]:
    return tuple(
        placeholder.name
        for placeholder in placeholders
        if "float" in placeholder.dtype and placeholder.value is None
    )
