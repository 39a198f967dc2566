"""The state and the tensors of a Keras model's training."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.statistics import Array
from gradviz.engine.data.source import Batch
from gradviz.engine.debugging.access import random_types
from gradviz.engine.debugging.example_losses import with_their_sum
from gradviz.engine.debugging.snapshots import State
from gradviz.engine.ops.walks import functions_of
from gradviz.engine.private import tf_private
from gradviz.engine.training.plan import Plan


class TapeAccess:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._loss = plan.backend.traced_loss
        # What the loss captures includes each replica's statistics and the layers' random seeds.
        captured = [tensor for tensor in self._loss.captured_inputs if tensor.dtype == tf.resource]
        handles = [*captured, *(handle for _, weight in plan.variables for handle in _handles(weight))]
        self._model = {
            id(handle): handle for handle in handles if tf_private.resource_dtype(handle) is not None
        }
        self._listed: tuple[Any, dict[Any, tuple[Any, Any]]] | None = None
        self._tapped: Any = None

    @cached_property
    def random_ops(self) -> list[str]:
        definition = self._loss.graph.as_graph_def()
        return random_types(definition.node, functions_of(definition))

    @property
    def clips_as_shown(self) -> bool:
        optimizer = getattr(self._plan.backend.optimizer, "inner_optimizer", self._plan.backend.optimizer)
        return self._plan.placement.replicas == 1 and not getattr(optimizer, "gradient_accumulation_steps", 0)

    def state(self) -> State:
        """Reading copies nothing. The next update then writes to new memory."""
        return {
            key: tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
            for key, (handle, dtype) in self._variables().items()
        }

    def load(self, state: State) -> None:
        for key, (handle, dtype) in self._variables().items():
            if key in state:
                tf.raw_ops.AssignVariableOp(resource=handle, value=tf.convert_to_tensor(state[key], dtype))

    def weight(self, state: State, weight: Any) -> Array:
        return np.asarray(state[id(_handles(weight)[0])])

    def step(self, batch: Batch) -> Any:
        """Where it can, this is the very function that runs without a breakpoint, so no bit differs."""
        backend = self._plan.backend
        if self.random_ops or self._plan.placement.strategy:
            return self._named(backend.step_for_gradients(batch))
        backend.step(batch)
        return None

    def gradients(self, batch: Batch, kept: Any | None) -> tuple[dict[str, list[Any]], float, bool]:
        scale = self._plan.backend.scale_of_gradients()
        if kept is not None:
            return kept, scale, True
        if self._plan.placement.strategy:
            raise InputError("On mirrored devices, gradients are kept only at a pause.")
        return self._named([self._plan.backend.gradients(*batch)]), scale, not self.random_ops

    def example_losses(self, batch: Batch) -> dict[str, Array]:
        if self._plan.placement.strategy:
            raise InputError("Each example's loss cannot be read on mirrored devices.")
        losses = tf.function(self._plan.backend.example_losses)(
            *tf.nest.map_structure(tf.constant, tuple(batch))
        )
        return with_their_sum({name: np.asarray(loss) for name, loss in losses.items()})

    def activation_names(self) -> list[str]:
        return self._traced_activations()[0]

    def activations(self, batch: Batch, kept: Any | None, name: str) -> tuple[dict[str, Any], bool]:
        scale = self._plan.backend.loss_scale()
        names, function = self._traced_activations()
        pairs = function(*tf.nest.map_structure(tf.constant, tuple(batch)))
        unscaled = [
            (value, None if gradient is None else _widened(gradient) / scale) for value, gradient in pairs
        ]
        return dict(zip(names, unscaled, strict=True)), not self.random_ops

    def _traced_activations(self) -> tuple[list[str], Any]:
        if self._plan.placement.strategy:
            raise InputError("Activations cannot be read on mirrored devices.")
        backend = self._plan.backend
        if self._tapped is None or self._tapped[0] is not backend:
            self._tapped = backend, *backend.trace_activations(*self._loss.structured_input_signature[0])
        return self._tapped[1], self._tapped[2]

    def _named(self, replicas: list[list[Any]]) -> dict[str, list[Any]]:
        names = [
            variable.name
            for variable, _ in self._plan.variables
            if variable.name in self._plan.differentiation.variables
        ]
        return {
            name: [replica[at] for replica in replicas if replica[at] is not None]
            for at, name in enumerate(names)
        }

    def _variables(self) -> dict[Any, tuple[Any, Any]]:
        optimizer = self._plan.backend.optimizer
        if self._listed is None or self._listed[0] is not optimizer:
            handles: dict[Any, Any] = {**self._model, **self._of_optimizer(optimizer)}
            self._listed = (
                optimizer,
                {key: (handle, tf_private.resource_dtype(handle)) for key, handle in handles.items()},
            )
        return self._listed[1]

    def _of_optimizer(self, optimizer: Any) -> dict[Any, Any]:
        """Names can repeat, but a later optimizer is built on the same variables in order, and then more."""
        if optimizer is None:
            return {}
        variables = list(optimizer.variables() if callable(optimizer.variables) else optimizer.variables)
        if not hasattr(optimizer, "scale_loss"):  # tf_keras lists neither a loss scale nor Nadam's product.
            parts = tf.train.TrackableView(optimizer).descendants()
            variables += [part for part in parts if isinstance(part, tf.Variable)]
        found, counts = {}, Counter[str]()
        for variable in {id(variable): variable for variable in variables}.values():
            if len(variable.shape) or not variable.name.partition(":")[0].endswith(
                "learning_rate"
            ):  # A setting.
                for handle in _handles(variable):
                    counts[variable.name] += 1
                    found[variable.name, counts[variable.name]] = handle
        return {key: handle for key, handle in found.items() if id(handle) not in self._model}


def _handles(variable: Any) -> list[Any]:
    inner = variable if isinstance(variable, tf.Variable) else variable.value
    replicas = inner.values if isinstance(inner, tf.distribute.DistributedValues) else [inner]
    return [plain.handle for replica in replicas if (plain := tf_private.plain_variable(replica)) is not None]


def _widened(tensor: Any) -> Any:
    return tensor if tensor.dtype == tf.float64 else tf.cast(tensor, tf.float32)
