"""The training step: an ordinary tape and optimizer, as a user would write them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.options import TrainOptions
from gradviz.engine.data.source import Batch
from gradviz.engine.model.keras_model import is_overwritten
from gradviz.engine.model.tensors import objective_tensor, source_tensor
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.private.keras_private import prepare_for_replicas
from gradviz.engine.private.tf_private import plain_variable
from gradviz.engine.training.differentiation import Differentiation
from gradviz.engine.training.losses import OutputLoss, with_weights
from gradviz.engine.training.task import Task


class TapeBackend:
    """Create it and call it inside the placement's scope."""

    def __init__(
        self,
        task: Task,
        optimizer: Any,
        variables: Sequence[Any],
        differentiation: Differentiation,
        placement: ChosenDevices,
        options: TrainOptions,
    ) -> None:
        """The optimizer is built already, on these variables at least."""
        self._task = task
        self.optimizer = optimizer
        self._variables = list(variables)
        self._differentiation = differentiation
        self._placement = placement
        self._options = options
        self._shares = [term.weight / self._times_counted(term.loss) for term in task.terms]
        self._step = tf.function(self._plain_step, jit_compile=options.xla)
        # These are traced only if the debugger needs them.
        self._step_for_gradients = tf.function(self._step_on_replicas, jit_compile=options.xla)
        self.gradients = tf.function(self.compute, jit_compile=options.xla)
        self._look = tf.function(self._by_tensors)
        self.traced_loss: Any = None  # From `check`.

    def check(self, batch: Batch) -> None:
        """Refuse what cannot be trained, by tracing alone: no weight changes."""
        if self._task.batch_size % self._placement.replicas:
            raise InputError(
                f"A batch of {self._task.batch_size} cannot be split evenly over {self._placement.replicas} "
                "devices. Pass another --batch-size."
            )
        if self._options.xla and self._placement.strategy:
            raise InputError("--xla and --device mirrored cannot be combined.")
        if self._differentiation.tensors and self._placement.strategy:
            raise InputError("Gradients by tensors and --device mirrored cannot be combined.")
        with as_input_error("The loss does not fit the model's outputs and the targets"):
            self.traced_loss = tf.function(
                self._replicated_loss if self._placement.strategy else self.loss
            ).get_concrete_function(*batch)
        if self._options.xla:
            with as_input_error("XLA cannot compile this model", "Leave out --xla."):
                tensors = tf.nest.map_structure(tf.constant, tuple(batch))
                tf.function(self.compute, jit_compile=True).experimental_get_compiler_ir(*tensors)()

    def step(self, batch: Batch) -> None:
        self._step(*batch)

    def step_for_gradients(self, batch: Batch) -> list[list[Any]]:
        """Run a step, and return each replica's gradients, as `compute` gives them."""
        return list(self._step_for_gradients(*batch))

    def loss_scale(self) -> float:
        return float(self._scaled(tf.constant(1.0)))

    def scale_of_gradients(self) -> float:
        """The loss scale that is still in the results of `compute`."""
        return self.loss_scale() if hasattr(self.optimizer, "scale_loss") else 1.0

    def trace_activations(self, *specs: Any) -> tuple[list[str], Any]:
        """Return the layers' names, and a function of a batch that gives each one's result and gradient."""
        names: list[str] = []

        def pairs(inputs: Sequence[Any], targets: Sequence[Any]) -> list[tuple[Any, Any]]:
            tensors = self._task.forward.tensors(inputs)
            floats = {name: tensor for name, tensor in tensors.items() if tensor.dtype.is_floating}
            names[:] = floats
            gradients = tf.gradients(self._scaled(self._objective(tensors, targets)), list(floats.values()))
            dense = [None if gradient is None else tf.convert_to_tensor(gradient) for gradient in gradients]
            return list(zip(floats.values(), dense, strict=True))

        return names, tf.function(pairs).get_concrete_function(*specs)

    def example_losses(self, inputs: Sequence[Any], targets: Sequence[Any]) -> dict[str, Any]:
        """By output. An example's share is the loss's slope by its weight, with any mask or logits."""
        outputs, found = self._task.forward(inputs), {}
        for term, target, weights in with_weights(self._task.terms, targets):
            target, output = _as_target(target, term), outputs[term.place]
            unreduced = term.loss.call(tf.cast(target, output.dtype), output)
            if not unreduced.shape.rank or term.loss.reduction == "mean_with_sample_weight":
                continue
            factors = weighted = tf.ones(tf.shape(unreduced))
            if weights is not None:
                missing = (1,) * (unreduced.shape.rank - weights.shape.rank)
                weighted = factors * tf.reshape(
                    tf.cast(weights, tf.float32), (*weights.shape[: unreduced.shape.rank], *missing)
                )
            (slopes,) = tf.gradients(_widen(term.loss(target, output, weighted)) * term.weight, [factors])
            count = tf.shape(slopes)[0]
            found[term.output.name] = tf.reduce_sum(tf.reshape(slopes, (count, -1)), 1) * tf.cast(
                count, tf.float32
            )
        return found

    def look(self, batch: Batch) -> tuple[Any, Any]:
        """Return the objective and its gradient by the first tensor, or None. Nothing is updated."""
        value, gradient = self._look(*batch)
        return value.numpy(), None if gradient is None else gradient.numpy()

    def loss(self, inputs: Sequence[Any], targets: Sequence[Any]) -> Any:
        """Return this replica's part of the loss: the parts add up to the loss of the whole batch."""
        return self._evaluate(inputs, targets)[0]

    def _evaluate(self, inputs: Sequence[Any], targets: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Return the objective, and the tensors that it is differentiated by."""
        if not (self._differentiation.objective or self._differentiation.tensors):
            return self._total(self._task.forward(inputs), targets), []
        tensors = self._task.forward.tensors(inputs)
        sources = [source_tensor(name, tensors)[1] for name in self._differentiation.tensors]
        return self._objective(tensors, targets), sources

    def _objective(self, tensors: dict[str, Any], targets: Sequence[Any]) -> Any:
        if self._differentiation.objective:
            return objective_tensor(self._differentiation.objective, tensors, [])
        return self._total([tensors[output.name] for output in self._task.outputs], targets)

    def _scaled(self, loss: Any) -> Any:
        if hasattr(self.optimizer, "scale_loss"):
            return self.optimizer.scale_loss(loss)
        return self.optimizer.get_scaled_loss(loss) if hasattr(self.optimizer, "get_scaled_loss") else loss

    def _by_tensors(self, inputs: Sequence[Any], targets: Sequence[Any]) -> tuple[Any, Any]:
        loss, sources = self._evaluate(inputs, targets)
        gradient = tf.gradients(loss, sources[:1])[0]
        return loss, None if gradient is None else tf.convert_to_tensor(gradient)

    def _total(self, outputs: Sequence[Any], targets: Sequence[Any]) -> Any:
        weighted = with_weights(self._task.terms, targets)
        parts = [
            _widen(term.loss(_as_target(target, term), outputs[term.place], weights)) * share
            for (term, target, weights), share in zip(weighted, self._shares, strict=True)
        ]
        parts += [_widen(extra) / self._placement.replicas for extra in self._task.forward.model.losses]
        widest = max((part.dtype for part in parts), key=lambda dtype: dtype.size)
        return tf.add_n([tf.cast(part, widest) for part in parts])

    def compute(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        """Return the gradients in the form that the optimizer takes."""
        optimizer = self.optimizer
        unscales_itself = hasattr(optimizer, "scale_loss")  # Keras 3 does; tf_keras leaves it to the caller.
        with tf.GradientTape() as tape:
            loss, sources = self._evaluate(inputs, targets)
            loss = self._scaled(loss)
        if sources:  # A tape cannot start to watch a tensor once it has been used.
            gradients = tf.gradients(loss, [*map(plain_variable, self._variables), *sources])
            gradients = gradients[: len(self._variables)]
        else:
            gradients = tape.gradient(loss, self._variables)
        if not unscales_itself and hasattr(optimizer, "get_unscaled_gradients"):
            gradients = optimizer.get_unscaled_gradients(gradients)
        return list(gradients)

    def apply(self, gradients: Sequence[Any]) -> None:
        pairs = [
            (tf.zeros(variable.shape, variable.dtype) if gradient is None else gradient, variable)
            for gradient, variable in zip(gradients, self._variables, strict=True)
            if gradient is not None or (self._options.none_as_zero and not is_overwritten(variable))
        ]
        if pairs:  # An optimizer raises if all are None, and seeing that is the point of such a run.
            self.optimizer.apply_gradients(pairs)

    def _one_step(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        gradients = self.compute(inputs, targets)
        self.apply(gradients)
        return gradients

    def _step_on_replicas(self, inputs: Sequence[Any], targets: Sequence[Any]) -> Sequence[list[Any]]:
        strategy = self._placement.strategy
        if strategy is None:
            return [self._one_step(inputs, targets)]
        return list(
            strategy.experimental_local_results(strategy.run(self._one_step, self._split(inputs, targets)))
        )

    def _plain_step(self, inputs: Sequence[Any], targets: Sequence[Any]) -> None:
        self._step_on_replicas(inputs, targets)

    def _replicated_loss(self, inputs: Sequence[Any], targets: Sequence[Any]) -> None:
        self._placement.strategy.run(self.loss, self._split(inputs, targets))

    def _split(self, *batch: Sequence[Any]) -> Any:
        size = self._task.batch_size // self._placement.replicas

        def take(context: Any) -> Any:
            start = context.replica_id_in_sync_group * size
            return tf.nest.map_structure(lambda tensor: tensor[start : start + size], batch)

        return self._placement.strategy.experimental_distribute_values_from_function(take)

    def _times_counted(self, loss: Any) -> int:
        """How often summing over the replicas counts a loss."""
        if (
            self._placement.strategy is None
            or prepare_for_replicas(loss)
            or loss.reduction in ("sum", "none", None)
        ):
            return 1
        return self._placement.replicas


def _as_target(target: Any, term: OutputLoss) -> Any:
    if term.takes_a_column and target.shape.rank == 1:
        target = target[:, None]
    return target if target.dtype == tf.float64 else tf.cast(target, tf.float32)


def _widen(loss: Any) -> Any:
    """Return a scalar of at least 32 bits."""
    loss = tf.convert_to_tensor(loss)
    return tf.reduce_sum(loss if loss.dtype == tf.float64 else tf.cast(loss, tf.float32))
