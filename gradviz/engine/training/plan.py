"""Everything that a run of a Keras model needs, built and checked before its recording exists."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import Array
from gradviz.core.tuning import Tuning
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.model.forward import Forward
from gradviz.engine.model.keras_model import graph_of, is_overwritten, name_variables
from gradviz.engine.model.tensors import objective_tensor, source_tensor
from gradviz.engine.ops.devices import ChosenDevices
from gradviz.engine.training.backend import TapeBackend
from gradviz.engine.training.code import keras_code
from gradviz.engine.training.differentiation import choose_aim, choose_objective
from gradviz.engine.training.losses import as_compiled, describe_terms
from gradviz.engine.training.optimizers import (
    AnyOptimizerPlan,
    SplitOptimizerPlan,
    plan_optimizer,
    with_loss_scaling,
)
from gradviz.engine.training.settings import describe_settings
from gradviz.engine.training.task import GivenTargets, KerasLosses, make_task

_MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")


class Plan:
    suffix = ".keras"  # Of the file that it is saved to, unless the user chooses.

    def __init__(
        self, loaded: LoadedModel, options: TrainOptions, placement: ChosenDevices, training: bool
    ) -> None:
        if options.save is not None:
            self.check_saving(Path(options.save))
        self.options, self.loaded, self.placement = options, loaded, placement
        self.name = loaded.model.name
        self.notes = list(loaded.notes)
        with placement.scope():
            forward = Forward(loaded.model, training)
            # A model that is not built yet has no variables so far.
            by_inputs = not training or (loaded.model.built and not name_variables(loaded.model))
            objective = choose_objective(options, by_inputs, forward.output_names() if by_inputs else [])
            goal = GivenTargets([]) if objective else KerasLosses(loaded, options)
            self.task = make_task(forward, goal, options, loaded.arrays, training=training)
            self.variables = name_variables(loaded.model)  # After a trace, which may build the model.
            floats = [port.name for port in forward.inputs if "float" in port.dtype]
            offered = [variable for variable, _ in self.variables if training]
            self.differentiation = choose_aim(options, objective, offered, floats, self.name)
            trained = [
                weight
                for variable, weight in self.variables
                if variable.name in self.differentiation.variables
            ]
            trained = self._with_overwritten(trained)
            self.tensor_names = [""] * len(trained) + self._check_tensors(forward)
            self._optimizer_plan = plan_optimizer(loaded, options) if trained else None
            self._ever_trained = trained
            optimizer = self._optimizer_plan and self._build(self._optimizer_plan, trained)
            self.backend = TapeBackend(
                self.task, optimizer, trained, self.differentiation, placement, options
            )
            self.backend.check(self.task.source.batch(0))
        self.graph = graph_of(loaded.model, self.variables)
        self.notes += self._optimizer_plan.notes if self._optimizer_plan else ()
        if self._scales_loss:
            self.notes.append("The model computes in float16: using dynamic loss scaling.")
        self.notes += [*self.task.notes, *self.differentiation.notes]
        if placement.strategy and placement.replicas == 1:
            self.notes.append("There is only one device to mirror the model on.")
        if hooks := _own_training_methods(loaded.model):
            self.notes.append(
                f"The model's own {hooks} is not used here. To see it at work, use 'gradviz run'."
            )

    def settings(self) -> dict[str, str]:
        loss = describe_terms(self.task.terms, self.task.outputs) or "the model's own"
        settings = describe_settings(
            self.loaded.format,
            loss,
            self._optimizer_plan,
            self.task,
            self.differentiation,
            self.variables,
            self.options,
        )
        if isinstance(self._optimizer_plan, SplitOptimizerPlan):
            settings["Clipping"] = self._optimizer_plan.describe_clipping()
        return settings

    def tuning(self) -> Tuning | None:
        if (plan := self._optimizer_plan) is None:
            return None
        names = {
            id(weight): variable.name
            for variable, weight in self.variables
            if variable.name in self.differentiation.variables
        }
        every = list(enumerate(self.loaded.model.trainable_variables))
        stepped = names | {
            id(weight): variable.name for variable, weight in self.variables if is_overwritten(weight)
        }
        chosen = {at: stepped[id(weight)] for at, weight in every if id(weight) in stepped}
        code = keras_code(
            self.loaded.keras,
            plan,
            chosen if len(chosen) < len(every) else None,
            self._scales_loss,
            self.options.none_as_zero,
        )
        if self.differentiation.objective:
            objective = self.differentiation.objective
            code = f"# The run differentiates {objective!r}: put that in place of the loss.\n{code}"
        kind, bound = plan.clipping
        return Tuning(plan.describe_rate(), kind, bound, list(names.values()), code)

    def retune(self, options: TrainOptions, names: set[str]) -> None:
        """Make a new step, with a fresh optimizer. Call it in the placement's scope."""
        trained = self._with_overwritten(
            [weight for variable, weight in self.variables if variable.name in names]
        )
        # Those that were trained before keep their places, by which the optimizer's state is carried over.
        ever = list({id(weight): weight for weight in (*self._ever_trained, *trained)}.values())
        plan = plan_optimizer(self.loaded, options) if trained else None
        optimizer, differentiation = (
            plan and self._build(plan, ever),
            replace(self.differentiation, variables=names),
        )
        self.backend = TapeBackend(self.task, optimizer, trained, differentiation, self.placement, options)
        self.options, self.differentiation, self._optimizer_plan, self._ever_trained = (
            options,
            differentiation,
            plan,
            ever,
        )

    def _with_overwritten(self, trained: list[Any]) -> list[Any]:
        """The optimizer also keeps a float8 model's scales up to date, whichever variables it trains."""
        return trained and [*trained, *filter(is_overwritten, self.loaded.model.trainable_variables)]

    def _check_tensors(self, forward: Forward) -> list[str]:
        """Return the sources' names. They are tried outside AutoGraph, which rewrites messages."""
        if not (self.differentiation.objective or self.differentiation.tensors):
            return []
        graph, tensors = forward.trace_tensors(self.task.ports, self.task.batch_size)
        with graph.as_default():
            names = [source_tensor(tensor, tensors)[0] for tensor in self.differentiation.tensors]
            if self.differentiation.objective:
                objective_tensor(self.differentiation.objective, tensors, self.differentiation.notes)
        return names

    @property
    def _scales_loss(self) -> bool:
        return hasattr(self.backend.optimizer, "inner_optimizer")

    def _build(self, plan: AnyOptimizerPlan, weights: list[Any]) -> Any:
        optimizer = with_loss_scaling(self.loaded, plan.build())
        optimizer.build(weights)
        return optimizer

    def weights(self) -> list[Array]:
        return [np.asarray(weight) for weight in self.loaded.model.get_weights()]

    def check_saving(self, path: Path) -> None:
        if path.suffix not in _MODEL_SUFFIXES:
            raise InputError(
                f"Cannot save to {path}: it must end in .keras or .h5, which chooses the format."
            )

    def save(self, path: Path) -> None:
        """Save the model, compiled with this run's loss and a fresh optimizer."""
        model, terms = self.loaded.model, self.task.terms
        losses = {term.output.name: as_compiled(term) for term in terms}
        weights = {term.output.name: term.weight for term in terms}
        arguments: dict[str, Any] = {"loss": losses or None, "loss_weights": weights or None}
        if len(self.task.outputs) == 1 and terms:
            weight = terms[0].weight
            arguments = {"loss": losses.popitem()[1], "loss_weights": None if weight == 1 else [weight]}
        with self.placement.scope():
            if self._optimizer_plan is not None:
                model.compile(optimizer=self._optimizer_plan.build(), **arguments)
                model.optimizer.build(model.trainable_variables)  # Keras expects its variables in the file.
            # Beside the target and then renamed, so that a failure leaves an older file whole.
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as scratch:
                written = Path(scratch) / f"model{path.suffix}"
                model.save(str(written))
                written.replace(path)


def _own_training_methods(model: Any) -> str:
    methods = (getattr(model, name, None) for name in ("train_step", "compute_loss"))
    own = [
        method
        for method in methods
        if method and method.__module__.partition(".")[0] not in ("keras", "tf_keras")
    ]
    return " or ".join(method.__name__ for method in own)
