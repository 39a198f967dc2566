"""Everything that a run of a stored graph needs, built and checked before its recording exists."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.core.tuning import Tuning
from gradviz.engine.loaders.frameworks import fresh_keras
from gradviz.engine.loaders.graph_model import GraphModel
from gradviz.engine.loaders.graph_session import SessionMaker
from gradviz.engine.loaders.model import Compiled, LoadedModel
from gradviz.engine.loaders.stored_graph import StoredGraph, TrainOp
from gradviz.engine.model.graph_ports import is_setting, needed_inputs
from gradviz.engine.model.tensors import (
    LOSS,
    find_name,
    nearest,
    objective_tensor,
    source_tensor,
    split_channel,
)
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.ops.tensors import tensor_name
from gradviz.engine.ops.walks import downstream, executed, source_before
from gradviz.engine.training.code import graph_code
from gradviz.engine.training.differentiation import choose_aim, choose_objective
from gradviz.engine.training.graph_backend import SessionBackend
from gradviz.engine.training.graph_feeds import GraphFeeds, array_names
from gradviz.engine.training.graph_optimizers import GraphOptimizer
from gradviz.engine.training.graph_saving import check_saving, read_changes, save_graph
from gradviz.engine.training.losses import describe_terms, with_weights
from gradviz.engine.training.settings import describe_settings
from gradviz.engine.training.task import GivenTargets, Goal, KerasLosses, Task, make_task


class GraphPlan:
    suffix = ""  # It is saved as a folder.

    def __init__(
        self, loaded: GraphModel, options: TrainOptions, placement: ChosenDevices, training: bool
    ) -> None:
        if placement.strategy or options.xla:
            raise InputError("A stored graph runs on one device, without XLA. Leave out --xla and mirrored.")
        if options.save is not None:
            check_saving(loaded, Path(options.save))
        self.options, self.loaded, self.placement = options, loaded, placement
        self._stored = stored = StoredGraph(loaded)
        self.name, self.graph, self.variables = loaded.title, stored.graph, stored.variables
        self.notes = list(loaded.notes)
        train_op = choose_train_op(stored, options.train_op)
        offered = [variable for variable, _ in self.variables if training and variable.trainable]
        objective = self._choose_objective(train_op, by_inputs=not offered)
        tensors = dict(stored.tensors)
        with loaded.graph.as_default(), loaded.graph.device(placement.device_name):
            ends = [objective_tensor(objective, tensors, [])] if objective else list(self._outputs().values())
            needed = needed_inputs(ends, loaded.inputs.values())
            floats = [
                name
                for name, tensor in stored.float_inputs.items()
                if any(tensor is other for other in needed)
            ]
            floats = floats or [tensor_name(tensor) for tensor in needed if _is_float_input(tensor, needed)]
            self.differentiation = choose_aim(
                options,
                objective,
                [variable for variable, _ in self.variables] if offered else [],
                floats,
                self.name,
            )
            sources = dict(source_tensor(name, tensors) for name in self.differentiation.tensors)
            outputs = {} if objective else {name: tensors[name] for name in self._outputs()}
            ends = (
                [objective_tensor(objective, tensors, self.differentiation.notes)]
                if objective
                else list(outputs.values())
            )
        weights = [
            weight for variable, weight in self.variables if variable.name in self.differentiation.variables
        ]
        self.tensor_names = [""] * len(weights) + list(sources)

        def connect(cuts: list[tf.Tensor]) -> tuple[GraphFeeds, list[tf.Operation], SessionMaker]:
            feeds = GraphFeeds(stored, ends, outputs, options, bool(weights), cuts)
            side_effects = self._side_effects(feeds.fed) if weights else []
            maker = SessionMaker(loaded, [*ends, *side_effects], feeds.fed, options.trust)
            self.task = self._make_task(feeds, maker, ends, bool(objective), training)
            return feeds, side_effects, maker

        try:
            feeds, side_effects, maker = connect([])
        except InputError:  # As for the bytes of a sound file, which cannot be made up.
            if not (cuts := self._sources_to_feed(ends)):
                raise
            feeds, side_effects, maker = connect(cuts)
            names = format_names([tensor_name(cut) for cut in cuts])
            self.notes.append(f"Feeding {names} directly: what leads there cannot run on this data.")
        self.ports_behind = {name: feeds.name_of(tensor) for name, tensor in stored.float_inputs.items()}
        loss, targets = (ends[0], feeds.labels) if objective else self._keras_loss(ends)
        self.fed, self._train_op = [*feeds.fed, *targets], train_op
        self._optimizer = GraphOptimizer(train_op, options) if weights else None
        self.backend = SessionBackend(
            loss,
            weights,
            list(sources.values()),
            side_effects,
            self._optimizer,
            lambda batch: feeds.feed(batch, targets),
            lambda: maker.open(placement),
            placement.device_name,
        )
        self.notes += [*maker.notes, *self.task.notes, *feeds.notes, *self.differentiation.notes]
        self.notes += self._optimizer.notes if self._optimizer else []

    def settings(self) -> dict[str, str]:
        loss = describe_terms(self.task.terms, self.task.outputs)
        return describe_settings(
            self.loaded.format,
            loss,
            self._optimizer,
            self.task,
            self.differentiation,
            self.variables,
            self.options,
        )

    def tuning(self) -> Tuning | None:
        if (optimizer := self._optimizer) is None:
            return None
        trained = {
            variable.name: weight
            for variable, weight in self.variables
            if variable.name in self.differentiation.variables
        }
        is_all = len(trained) == sum(variable.trainable for variable, _ in self.variables)
        code = graph_code(optimizer, None if is_all else list(trained), self.options)
        return Tuning(optimizer.describe_rate(), *optimizer.clipping, list(trained), code)

    def retune(self, options: TrainOptions, names: set[str]) -> None:
        """Make a new step, in a new Session that starts from the file's values."""
        weights = [weight for variable, weight in self.variables if variable.name in names]
        optimizer = GraphOptimizer(self._train_op, options) if weights else None
        old, backend = self.backend, replace(self.backend, weights=weights, optimizer=optimizer, session=None)
        backend.prepare()
        self.options, self.differentiation = options, replace(self.differentiation, variables=names)
        self.backend, self._optimizer = backend, optimizer
        if old.session is not None:
            old.session.close()

    def layer_tensors(self) -> dict[str, Any]:
        return {choice.name: self._stored.tensors[choice.name] for choice in self._stored.choices()}

    def weights(self) -> list[Array]:
        return [
            np.asarray(values)
            for _, values in read_changes(self.loaded, self.variables, self.backend.session)
        ]

    def check_saving(self, path: Path) -> None:
        check_saving(self.loaded, path)

    def save(self, path: Path) -> None:
        save_graph(self.loaded, read_changes(self.loaded, self.variables, self.backend.session), path)

    def _choose_objective(self, train_op: TrainOp | None, by_inputs: bool) -> str | None:
        options, stored = self.options, self._stored
        if options.objective == LOSS and LOSS in stored.model.nodes:
            return LOSS
        objective = choose_objective(options, by_inputs, list(stored.outputs))
        if objective is None and options.loss is None and (objective := own_loss(stored, train_op)):
            others = [name for loss in stored.losses if (name := tensor_name(loss)) != objective]
            choices = f" --objective also takes {format_names(others)}." if others else ""
            self.notes.append(f"Using the graph's own loss, {objective}.{choices}")
        return objective

    def _outputs(self) -> dict[str, Any]:
        outputs = {name: tensor for name, tensor in self._stored.outputs.items() if tensor.shape.rank != 0}
        if not outputs:
            raise InputError("The graph has no output for a loss. Name a tensor with --objective.")
        return outputs

    def _sources_to_feed(self, ends: list[tf.Tensor]) -> list[tf.Tensor]:
        """The earliest of the computed tensors to differentiate by. Data must have an array of their name."""
        tensors, data, ops = self._stored.tensors, self.options.data, executed(ends, ())
        names = (split_channel(name, tensors)[0] for name in self.differentiation.tensors)
        sources = [tensors[find_name(name, tensors, "--wrt")] for name in names]
        later = downstream(sources)
        cuts = [source for source in sources if source.op.inputs and source.op in ops - later]
        return [cut for cut in cuts if data is None or tensor_name(cut) in array_names(data)]

    def _side_effects(self, fed: list[Any]) -> list[Any]:
        """The graph's update ops, if they need nothing more to be fed."""
        names = {tensor.name for tensor in fed}
        updates = self.loaded.collection("update_ops")
        return [
            update for update in updates if {tensor.name for tensor in needed_inputs([update], fed)} <= names
        ]

    def _make_task(
        self, feeds: GraphFeeds, maker: SessionMaker, ends: list[Any], is_own: bool, training: bool
    ) -> Task:
        loaded, options = self.loaded, self.options
        if not feeds.inputs:
            raise InputError(
                f"{loaded.title} takes no batch of inputs for this objective, so there is nothing to feed."
            )
        if is_own:
            goal: Goal = GivenTargets(feeds.terms)
        else:
            keras = fresh_keras(3, options.seed)
            goal = KerasLosses(
                LoadedModel(loaded.title, loaded.source, loaded.format, keras, None, Compiled()), options
            )
        # A trial, so that its changes to the state are lost. Entering it would make readers build ops there.
        with contextlib.closing(maker.open(self.placement)) as session:
            feeds.run = lambda fetches, given: session.run((fetches, ends), given)[0]
            return make_task(feeds, goal, options, None, feeds.take_settings, training)

    def _keras_loss(self, outputs: list[Any]) -> tuple[Any, list[Any]]:
        """Return the loss, and the placeholders for its targets."""
        parts, size = [], self.task.batch_size
        with (
            self.loaded.graph.as_default(),
            tf.device(self.placement.device_name),
            as_input_error("The loss does not fit the model's outputs"),
        ):
            examples = self.task.source.batch(0).targets
            targets = [
                tf.compat.v1.placeholder(tf.float32, example.shape, "gradviz_target") for example in examples
            ]
            for term, target, weights in with_weights(self.task.terms, targets):
                output = tf.ensure_shape(outputs[term.place], (size, *term.output.shape))
                parts.append(tf.cast(term.loss(target, _with_logits(output), weights), tf.float32))
            return tf.add_n(parts), targets


def choose_train_op(stored: StoredGraph, name: str | None) -> TrainOp | None:
    known = {op.name: op for op in stored.train_ops}
    if name is not None and name not in known:
        raise InputError(
            f"The graph has no train op '{name}'. {nearest(name, known) if known else ''}".strip()
        )
    return known[name] if name else next(iter(known.values()), None)


def own_loss(stored: StoredGraph, train_op: TrainOp | None) -> str | None:
    losses = [train_op.loss] if train_op and train_op.loss is not None else stored.losses
    return tensor_name(losses[0]) if losses else None


def _is_float_input(tensor: Any, needed: list[Any]) -> bool:
    return tensor.dtype.is_floating and not is_setting(tensor) and any(tensor is other for other in needed)


def _with_logits(output: Any) -> Any:
    """Keras takes the logits from a softmax or sigmoid that it is given directly, which is more exact."""
    inner = source_before(output, ("Identity", "EnsureShape"))
    return inner if inner.op.type in ("Softmax", "Sigmoid") and inner.shape[1:].is_fully_defined() else output
