"""Brings a model, its data and its losses together, and refuses what does not fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_count, format_shape
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.engine.data import synthetic
from gradviz.engine.data.feed import Feed
from gradviz.engine.data.opening import open_arrays, open_data, unused_options
from gradviz.engine.data.reading import Arrays
from gradviz.engine.data.source import ArraySource, Batch, DataSource
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.model.ports import Input, Output
from gradviz.engine.training.losses import OutputLoss, describe_terms, make_term, plan_losses, setting

SYNTHETIC_NOTE = (
    "No --data was given: training on synthetic data. The gradients on your real data will differ."
)


@dataclass
class Task:
    forward: Any  # A `Forward`, or its like for a stored graph.
    ports: list[Input]
    outputs: list[Output]
    terms: list[OutputLoss]
    source: DataSource
    batch_size: int
    data_label: str
    is_synthetic: bool
    notes: list[str] = field(default_factory=list)
    feed: Feed | None = None  # Unless the data is synthetic.


class KerasLosses:
    """Compares the outputs with targets, by the losses that are given, stored or fitting."""

    def __init__(self, loaded: LoadedModel, options: TrainOptions) -> None:
        self._loaded, self._given = loaded, options.loss

    def wanted(self, outputs: list[Output]) -> list[Output]:
        return [outputs[place] for place in plan_losses(self._loaded, self._given, outputs)]

    def terms(self, outputs: list[Output], targets: Sequence[Array] | None = None) -> list[OutputLoss]:
        plan = plan_losses(self._loaded, self._given, outputs)
        return [
            make_term(
                self._loaded, outputs, place, spec, self._given is not None, targets[at] if targets else None
            )
            for at, (place, spec) in enumerate(plan.items())
        ]

    def notes(self, outputs: list[Output], terms: list[OutputLoss]) -> list[str]:
        if not terms:
            return ["The model was compiled without a loss: training on the losses that it adds itself."]
        if self._given is None and self._loaded.compiled.loss:
            return [
                f"The stored loss {term.name} takes probabilities, but '{term.output.name}' does not seem to "
                "end in a softmax or sigmoid. If it gives logits, compile with from_logits=True."
                for term in terms
                if setting(term, "from_logits") is False and term.output.activation is None
            ]
        chosen = (
            f"No loss is stored or given: using {describe_terms(terms, outputs)}, which fits the outputs."
        )
        return [chosen] * (self._given is None) + [
            f"'{term.output.name}' does not end in a softmax or sigmoid, so {term.name} takes it as logits."
            for term in terms
            if setting(term, "from_logits")
        ]


class GivenTargets:
    """The targets that a graph's own loss takes. An objective that is a plain tensor takes none."""

    def __init__(self, terms: list[OutputLoss]) -> None:
        self._terms = terms

    def wanted(self, outputs: list[Output]) -> list[Output]:
        return [term.output for term in self._terms]

    def terms(self, outputs: list[Output], targets: Sequence[Array] | None = None) -> list[OutputLoss]:
        return self._terms

    def notes(self, outputs: list[Output], terms: list[OutputLoss]) -> list[str]:
        return []


Goal = KerasLosses | GivenTargets


@dataclass(frozen=True)
class _Repeated:
    """Fills a batch of a fixed size with fewer examples, such as one picture."""

    source: DataSource
    size: int

    def batch(self, step: int) -> Batch:
        inputs, targets = (
            [np.resize(array, (self.size, *array.shape[1:])) if array.ndim else array for array in part]
            for part in self.source.batch(step)
        )
        return Batch(inputs, targets)


def make_task(
    forward: Any,
    goal: Goal,
    options: TrainOptions,
    arrays: dict[str, Array] | None,
    take_settings: Callable[[Arrays], Arrays] = lambda arrays: arrays,
    training: bool = True,
) -> Task:
    asked_for = options.batch_size
    options = replace(options, batch_size=forward.fixed_batch_size or asked_for)
    if options.data is not None:
        feed = open_data(options, forward.inputs)
        feed.arrays = take_settings(feed.arrays)
        task = _with_data(forward, goal, feed)
    elif arrays is not None:
        task = _with_data(forward, goal, open_arrays(arrays, "the model's own", options, forward.inputs))
    else:
        task = _with_synthetic_data(forward, goal, options)
    if options.data is None:
        task.notes += unused_options(options, None)
    if task.batch_size != (forward.fixed_batch_size or task.batch_size):
        if training:
            raise InputError(
                f"The model takes batches of {options.batch_size}, but the data has fewer examples."
            )
        task = replace(task, source=_Repeated(task.source, options.batch_size), batch_size=options.batch_size)
    if options.batch_size != asked_for:
        task.notes.append(f"The model fixes the batch size at {options.batch_size}.")
    task.notes += goal.notes(task.outputs, task.terms)
    return task


def _with_synthetic_data(forward: Any, goal: Goal, options: TrainOptions) -> Task:
    ports, outputs = forward.trace(forward.inputs, options.batch_size)
    terms = goal.terms(outputs)
    shapes = [port.shape or () for port in ports]
    shapes += [term.output.shape[:-1] if term.target == "labels" else term.output.shape for term in terms]
    examples = synthetic.count_examples(shapes, options.batch_size)
    random = np.random.default_rng(options.seed)
    inputs = [synthetic.make_input(port, examples, random) for port in ports]
    targets = [synthetic.make_target(inputs, term.output, term.target, random) for term in terms]
    source = ArraySource(inputs, targets, options.batch_size, options.seed, options.shuffle)
    notes = [SYNTHETIC_NOTE]
    notes += [
        f"The input '{port.name}' has sizes left open: using {format_shape(port.shape)}."
        for stored, port in zip(forward.inputs, ports, strict=True)
        if stored.shape != port.shape
    ]
    label = f"synthetic, {format_count(examples, 'example')}"
    return Task(forward, ports, outputs, terms, source, source.batch_size, label, True, notes)


def _with_data(forward: Any, goal: Goal, feed: Feed) -> Task:
    ports, outputs = forward.trace(feed.ports, forward.fixed_batch_size or feed.batch_size)
    terms = goal.terms(outputs, feed.match_targets(goal.wanted(outputs)))
    if isinstance(goal, KerasLosses):  # A graph's own loss has no place for them.
        feed.match_weights([term.output for term in terms])
    source = feed.source(ports, [(term.target, setting(term, "ignore_class")) for term in terms])
    return Task(forward, ports, outputs, terms, source, feed.batch_size, feed.label, False, feed.notes, feed)
