"""Brings a model, its data and its losses together, and refuses what does not fit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_shape
from gradviz.core.options import TrainOptions
from gradviz.engine.data import synthetic
from gradviz.engine.data.feed import Feed
from gradviz.engine.data.opening import open_arrays, open_data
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
        task = _with_data(loaded, forward, options, open_data(options, forward.inputs))
    elif loaded.arrays is not None:
        feed = open_arrays(loaded.arrays, "the example's own", options, forward.inputs)
        task = _with_data(loaded, forward, options, feed)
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


def _with_data(loaded: LoadedModel, forward: Forward, options: TrainOptions, feed: Feed) -> Task:
    ports, outputs = forward.trace(feed.ports, feed.batch_size)
    plan = plan_losses(loaded, options.loss, outputs)
    targets = feed.match_targets([outputs[place] for place in plan])
    terms = [
        make_term(loaded, outputs, place, spec, options.loss is not None, array)
        for array, (place, spec) in zip(targets, plan.items(), strict=True)
    ]
    source = feed.source(ports, [(term.target, setting(term, "ignore_class")) for term in terms])
    return Task(forward, outputs, terms, source, feed.batch_size, feed.label, False, feed.notes)
