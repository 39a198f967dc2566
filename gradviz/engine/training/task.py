"""Brings a model, its data and its losses together, and refuses what does not fit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_names, format_shape
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data import fitting, npz, synthetic
from gradviz.engine.data.ports import Output
from gradviz.engine.data.source import ArraySource, DataSource
from gradviz.engine.describe.forward import Forward
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.training.losses import Term, describe_terms, make_term, plan_losses, setting


@dataclass
class Task:
    forward: Forward
    outputs: list[Output]
    terms: list[Term]
    source: DataSource
    batch_size: int
    data_label: str
    is_synthetic: bool
    notes: list[str] = field(default_factory=list)


def make_task(loaded: LoadedModel, options: TrainOptions) -> Task:
    forward, asked_for = Forward(loaded.model), options.batch_size
    options = replace(options, batch_size=forward.fixed_batch_size or asked_for)
    if options.data is not None:
        task = _with_arrays(loaded, forward, options, npz.read_npz(Path(options.data)), options.data)
    elif loaded.arrays is not None:
        task = _with_arrays(loaded, forward, options, loaded.arrays, "the example's own")
    else:
        task = _with_synthetic_data(loaded, forward, options)
    if task.batch_size != (forward.fixed_batch_size or task.batch_size):
        raise InputError(f"The model takes batches of {options.batch_size}, but the data has fewer examples.")
    if options.batch_size != asked_for:
        task.notes.append(f"The model fixes the batch size at {options.batch_size}.")
    if not task.terms:
        task.notes.append(
            "The model was compiled without a loss: training on the losses that it adds itself."
        )
    elif options.loss is None and not loaded.compiled.loss:
        chosen = describe_terms(task.terms, task.outputs)
        task.notes.append(f"No loss is stored or given: using {chosen}, which fits the outputs.")
    if options.loss is not None or not loaded.compiled.loss:
        task.notes += [
            f"'{term.output.name}' does not end in a softmax or sigmoid, so {term.name} takes it as logits."
            for term in task.terms
            if setting(term, "from_logits")
        ]
    return task


def choose_terms(loaded: LoadedModel, options: TrainOptions, outputs: list[Output]) -> list[Term]:
    """Return the losses that are used when there are no targets to go by."""
    plan = plan_losses(loaded, options.loss, outputs)
    return [
        make_term(loaded, outputs, place, spec, options.loss is not None, None)
        for place, spec in plan.items()
    ]


def _with_synthetic_data(loaded: LoadedModel, forward: Forward, options: TrainOptions) -> Task:
    ports, outputs = forward.trace(forward.inputs, options.batch_size)
    terms = choose_terms(loaded, options, outputs)
    shapes = [port.shape or () for port in ports]
    shapes += [term.output.shape[:-1] if term.target == "labels" else term.output.shape for term in terms]
    examples = synthetic.count_examples(shapes, options.batch_size)
    random = np.random.default_rng(options.seed)
    inputs = [synthetic.make_input(port, examples, random) for port in ports]
    targets = [synthetic.make_target(inputs, term.output, term.target, random) for term in terms]
    source = ArraySource(inputs, targets, options.batch_size, options.seed, options.shuffle)
    notes = ["No --data was given: training on synthetic data. The gradients on your real data will differ."]
    notes += [
        f"The input '{port.name}' has sizes left open: using {format_shape(port.shape)}."
        for stored, port in zip(forward.inputs, ports, strict=True)
        if stored.shape != port.shape
    ]
    label = f"synthetic, {format_count(examples, 'example')}"
    return Task(forward, outputs, terms, source, source.batch_size, label, True, notes)


def _with_arrays(
    loaded: LoadedModel, forward: Forward, options: TrainOptions, arrays: dict[str, Array], label: str
) -> Task:
    input_names = npz.match_arrays(
        list(arrays), [port.name for port in forward.inputs], npz.INPUT_NAMES, "input"
    )
    npz.check_lengths({name: arrays[name] for name in input_names})
    inputs = [
        fitting.fit_input(name, arrays[name], port)
        for name, port in zip(input_names, forward.inputs, strict=True)
    ]
    sized = [replace(port, shape=array.shape[1:]) for port, array in zip(forward.inputs, inputs, strict=True)]
    ports, outputs = forward.trace(sized, min(options.batch_size, len(inputs[0])))
    for name, array, port in zip(input_names, inputs, ports, strict=True):
        fitting.check_tokens(name, array, port)

    plan = plan_losses(loaded, options.loss, outputs)
    free_names = [name for name in arrays if name not in input_names]
    target_names = npz.match_arrays(
        free_names, [outputs[place].name for place in plan], npz.TARGET_NAMES, "output"
    )
    npz.check_lengths({name: arrays[name] for name in input_names + target_names})
    terms, targets = [], []
    for name, (place, spec) in zip(target_names, plan.items(), strict=True):
        term = make_term(loaded, outputs, place, spec, options.loss is not None, arrays[name])
        terms.append(term)
        targets.append(
            fitting.fit_target(name, arrays[name], term.output, term.target, setting(term, "ignore_class"))
        )

    source = ArraySource(inputs, targets, options.batch_size, options.seed, options.shuffle)
    count = format_count(source.examples, "example")
    notes = [
        f"The array '{name}' holds bytes up to {array.max()}, which are fed without scaling."
        for name, array, port in zip(input_names, inputs, ports, strict=True)
        if array.dtype == np.uint8 and "float" in port.dtype and port.tokens is None and array.max() > 1
    ]
    if unused := [f"'{name}'" for name in free_names if name not in target_names]:
        notes.append(f"Not used from the data: {format_names(unused)}.")
    if source.batch_size < options.batch_size:
        notes.append(f"The data has only {count}, so that is the batch size.")
    return Task(forward, outputs, terms, source, source.batch_size, f"{label}, {count}", False, notes)
