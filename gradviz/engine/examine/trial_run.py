"""Trains a copy of a captured step with a change, in a Session on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.capture.captured_step import CapturedStep
from gradviz.engine.capture.imported_step import ImportedStep, times
from gradviz.engine.examine.change import TrialChange, WeightedTensors
from gradviz.engine.examine.trial_data import Batch
from gradviz.engine.ops import walks

_RATE_OF_OTHERS = 0.01  # For variables that the program has no optimizer for.


class TrialRun:
    """One serves all changes that have the same ops: those differ only in what is fed."""

    def __init__(self, start: CapturedStep, change: TrialChange) -> None:
        self._start = _edited(start, change)
        imported = self._imported = ImportedStep(self._start)
        step = self._start.graph
        with imported.graph.as_default():
            self._loss = tf.reduce_mean(imported.tensor(step.loss or step.target or ""))
            self._factor, self._bound = (tf.compat.v1.placeholder(tf.float32, ()) for _ in range(2))
            gradients = self._gradients(change)
            scale = imported.tensor(step.scale) if isinstance(step.scale, str) else step.scale or 1.0
            parts = [
                tf.cast(getattr(gradient, "values", gradient), tf.float32) for gradient in gradients.values()
            ]
            self._norm = tf.linalg.global_norm(parts) / tf.cast(scale, tf.float32)
            factor = self._factor * tf.where(self._norm > self._bound, self._bound / self._norm, 1.0)
            replaced: dict[str, Any] = {}
            for name, gradient in gradients.items():
                replaced |= imported.in_place_of(step.gradients[name], times(gradient, factor))
            others = [imported.state[place] for place in change.also_trained]
            theirs = tf.compat.v1.gradients(self._loss, others) if others else []
            with tf.control_dependencies(
                [self._loss, self._norm, *(getattr(other, "values", other) for other in theirs)]
            ):
                ready = tf.constant(True)
            self._updates, find, _ = imported.add_updates(step.updates, replaced, ready)
            if others:
                with tf.control_dependencies([ready]):
                    optimizer = tf.compat.v1.train.AdamOptimizer(_RATE_OF_OTHERS)
                    self._updates.append(optimizer.apply_gradients(zip(theirs, others, strict=True)))
            self._rates = [*map(find, step.rates)]
            self._initializer = tf.compat.v1.global_variables_initializer()
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
        self._session = tf.compat.v1.Session(graph=imported.graph, config=config)

    def train(
        self,
        change: TrialChange,
        batches: list[Batch],
        rates: Sequence[float],
        steps: int,
        goes_on: Callable[[int], bool],
    ) -> tuple[list[float], list[float]]:
        """From the start. Return each step's scored loss and gradient norm. `rates` are the recorded ones."""
        start, place = dict(self._imported.start), self._start.graph.rate_variable
        settings = {self._factor: change.gradient_factor, self._bound: change.clip_norm or math.inf}
        if change.rate is not None and place is not None:
            start[list(start)[place]] = change.rate
        elif change.rate is not None:
            settings |= dict.fromkeys(self._rates, change.rate)
        # A variable may take over the memory that it is fed.
        self._session.run(self._initializer, {key: np.array(value) for key, value in start.items()})
        tensors, factors = self._scored(change.scored)
        losses, norms = [], []
        for step in range(steps):
            if not goes_on(step):
                break
            # A callback's schedule sets the variable from outside the step.
            if (
                change.rate is None
                and place is not None
                and 0 < step < len(rates)
                and abs(rates[step] - rates[step - 1]) > 0
            ):
                self._session.run(self._imported.state[place].initializer, {list(start)[place]: rates[step]})
            feed = self._imported.feed(batches[step % len(batches)]) | settings
            parts, norm, _ = self._session.run([tensors, self._norm, self._updates], feed)
            losses.append(float(np.ravel(np.array(parts, np.float64)) @ factors))
            norms.append(float(norm))
        return losses, norms

    def score(self, batches: list[Batch], scored: WeightedTensors) -> float:
        tensors, factors = self._scored(scored)
        values = [self._session.run(tensors, self._imported.feed(batch)) for batch in batches]
        return float(np.mean(np.array(values, np.float64).reshape(len(batches), -1) @ factors))

    def close(self) -> None:
        self._session.close()

    def _scored(self, scored: WeightedTensors) -> tuple[list[Any], list[float]]:
        pairs = [(self._imported.tensor(name), factor) for name, factor in scored] or [(self._loss, 1.0)]
        return [tensor for tensor, _ in pairs], [factor for _, factor in pairs]

    def _gradients(self, change: TrialChange) -> dict[str, Any]:
        imported, step = self._imported, self._start.graph
        weights = {
            entry.name: variable
            for entry, variable in zip(step.state, imported.state, strict=True)
            if step.gradients.get(entry.name)
        }
        if not (change.is_rewired or change.added_to_loss):
            return {name: imported.gradient(step.gradients[name], weight) for name, weight in weights.items()}
        if step.custom_gradients or step.untaped or step.target is None:
            raise KnownLimit("its gradients cannot be derived anew")
        scale = imported.tensor(step.scale) if isinstance(step.scale, str) else step.scale or 1.0
        target = tf.reduce_sum(imported.tensor(step.target))
        for name, factor in change.added_to_loss:
            target += (
                tf.cast(tf.reduce_sum(imported.tensor(name)), target.dtype)
                * factor
                * tf.cast(scale, target.dtype)
            )
        found = tf.compat.v1.gradients(target, list(weights.values()), unconnected_gradients="zero")
        return dict(zip(weights, found, strict=True))


def _edited(step: CapturedStep, change: TrialChange) -> CapturedStep:
    if not change.is_rewired:
        return step
    definition = type(step.graph.definition).FromString(step.graph.definition.SerializeToString())
    for node in list(definition.node):
        if node.name in change.added_ops:
            inner = definition.node.add()
            inner.CopyFrom(node)
            inner.name = f"{node.name}/before_the_change"
            node.input[:] = [inner.name]
        if kind := change.added_ops.get(node.name) or change.replaced_ops.get(node.name):
            node.op, node.input[:] = (
                kind,
                [source for source in node.input if walks.node_of(source) == source.partition(":")[0]][:1],
            )
            for key in set(node.attr) - {"T"}:
                del node.attr[key]
    return replace(step, graph=replace(step.graph, definition=definition))
