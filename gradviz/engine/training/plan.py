"""Everything that a run needs, built and checked before its recording exists."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names, format_number
from gradviz.core.options import TrainOptions
from gradviz.core.selection import select
from gradviz.core.variables import Variable
from gradviz.engine.describe.keras_model import name_variables
from gradviz.engine.devices import place
from gradviz.engine.loaders.load import load_model
from gradviz.engine.training.backend import TapeBackend
from gradviz.engine.training.losses import as_compiled, describe_terms
from gradviz.engine.training.optimizers import plan_optimizer, with_loss_scaling
from gradviz.engine.training.outputs import check_outputs, save_model
from gradviz.engine.training.task import make_task


class Plan:
    def __init__(self, options: TrainOptions) -> None:
        check_outputs(options)
        self._options = options
        self.placement = place(options.device)
        self.loaded = load_model(options, self.placement)
        with self.placement.scope():
            self.task = make_task(self.loaded, options)
            self.variables = name_variables(self.loaded.model)  # After a trace, which may build the model.
            chosen = choose_variables([variable for variable, _ in self.variables], options)
            self._trained = [weight for variable, weight in self.variables if variable.name in chosen]
            self._optimizer_plan = plan_optimizer(self.loaded, options)
            plain_optimizer = self._optimizer_plan.build()
            optimizer = with_loss_scaling(self.loaded, plain_optimizer)
            self.backend = TapeBackend(self.task, optimizer, self._trained, self.placement, options)
            self.backend.check(self.task.source.batch(0))
        self.notes = [*self.task.notes, *self._optimizer_plan.notes]
        if optimizer is not plain_optimizer:
            self.notes.append("The model computes in float16: using dynamic loss scaling.")
        if self.placement.strategy and self.placement.replicas == 1:
            self.notes.append("There is only one device to mirror the model on.")
        if hooks := _own_training_methods(self.loaded.model):
            self.notes.append(
                f"The model's own {hooks} is not used here. To see it at work, use 'gradviz run'."
            )

    def settings(self) -> dict[str, str]:
        """Return what is really used, for people to read."""
        options, task = self._options, self.task
        clip_kind, bound = self._optimizer_plan.clipping
        trainable = sum(variable.trainable for variable, _ in self.variables)
        settings = {
            "Format": self.loaded.format,
            "Data": task.data_label,
            "Loss": describe_terms(task.terms, task.outputs) or "the model's own",
            "Optimizer": self._optimizer_plan.name,
            "Learning rate": self._optimizer_plan.describe_rate(),
            "Clipping": f"{clip_kind.replace('_', ' ')} {format_number(bound)}"
            if clip_kind and bound
            else "none",
            "Batch size": str(task.batch_size),
            "Seed": str(options.seed),
            "Trained variables": f"{len(self._trained)} of {trainable}",
        }
        switches = {"None as zero": options.none_as_zero, "XLA": options.xla, "In order": not options.shuffle}
        return settings | {label: "yes" for label, is_on in switches.items() if is_on}

    def save(self, path: Path) -> None:
        """Save the model, compiled with this run's loss and a fresh copy of its optimizer."""
        model, terms = self.loaded.model, self.task.terms
        losses = {term.output.name: as_compiled(term) for term in terms}
        weights = {term.output.name: term.weight for term in terms}
        arguments: dict[str, Any] = {"loss": losses or None, "loss_weights": weights or None}
        if len(self.task.outputs) == 1 and terms:
            weight = terms[0].weight
            arguments = {"loss": losses.popitem()[1], "loss_weights": None if weight == 1 else [weight]}
        with self.placement.scope():
            model.compile(optimizer=self._optimizer_plan.build(), **arguments)
            model.optimizer.build(model.trainable_variables)  # Keras expects its variables in the file.
            save_model(model, path)


def choose_variables(variables: Sequence[Variable], options: TrainOptions) -> set[str]:
    names = [variable.name for variable in variables]
    trainable = {variable.name for variable in variables if variable.trainable}
    if not trainable:
        why = "all its layers are frozen" if names else "it has no weights"
        raise InputError(f"The model has no trainable variables: {why}.")
    if options.variables is None:
        chosen = select(names, options.select, options.match)
    elif unknown := sorted(set(options.variables) - set(names)):
        raise InputError(f"The model has no variable {format_names(unknown)}.")
    else:
        chosen = options.variables
    if not chosen:
        raise InputError("No variable is selected for training.")
    if not trainable.intersection(chosen):
        raise InputError(
            f"The selection holds only variables that are not trainable: {format_names(chosen)}."
        )
    return trainable.intersection(chosen)


def _own_training_methods(model: Any) -> str:
    methods = (getattr(model, name, None) for name in ("train_step", "compute_loss"))
    own = [one for one in methods if one and one.__module__.partition(".")[0] not in ("keras", "tf_keras")]
    return " or ".join(method.__name__ for method in own)
