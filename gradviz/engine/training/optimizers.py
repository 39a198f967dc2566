"""Builds a fresh optimizer from the options and from what the model was compiled with."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_number
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import ClipKind
from gradviz.core.tuning import format_clipping
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.model.keras_model import all_layers
from gradviz.engine.private.keras_private import part_for

_CLIP_ARGUMENTS: dict[ClipKind, str] = {
    "value": "clipvalue",
    "norm": "clipnorm",
    "global_norm": "global_clipnorm",
}
_DEFAULT = "adam"
_MULTI = "MultiOptimizer"


@dataclass(frozen=True)
class OptimizerPlan:
    kind: Any
    arguments: dict[str, Any]
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return str(self.kind.__name__.lower())

    @property
    def fixed_rate(self) -> float | None:
        rate = self.arguments["learning_rate"]
        return None if callable(rate) else float(f"{rate:.7g}")  # Stored as float32: 0.0010000000475.

    @property
    def clipping(self) -> tuple[ClipKind, float] | tuple[None, None]:
        bounds = ((kind, self.arguments.get(argument)) for kind, argument in _CLIP_ARGUMENTS.items())
        return next(((kind, float(bound)) for kind, bound in bounds if bound), (None, None))

    def describe_rate(self) -> str:
        rate = self.arguments["learning_rate"]
        if not callable(rate):
            return format_number(rate)
        settings = (f"{key} {value}" for key, value in rate.get_config().items() if value and key != "name")
        return f"{type(rate).__name__}: {', '.join(settings)}"

    def build(self) -> Any:
        with as_input_error(f"Cannot build the optimizer {self.name}"):
            return self.kind(**self.arguments)


@dataclass(frozen=True)
class SplitOptimizerPlan:
    """Keras's `MultiOptimizer`, which picks each variable's optimizer by a pattern on its path."""

    keras: ModuleType
    default: OptimizerPlan
    by_pattern: dict[str, OptimizerPlan]
    loss_scale_factor: float | None
    notes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self._describe(lambda part: part.name)

    @property
    def fixed_rate(self) -> float | None:
        is_shared = all(part.fixed_rate == self.default.fixed_rate for part in self.by_pattern.values())
        return self.default.fixed_rate if is_shared else None

    @property
    def clipping(self) -> tuple[ClipKind, float] | tuple[None, None]:
        """That which all parts share."""
        is_shared = all(part.clipping == self.default.clipping for part in self.by_pattern.values())
        return self.default.clipping if is_shared else (None, None)

    def describe_rate(self) -> str:
        return self._describe(OptimizerPlan.describe_rate)

    def describe_clipping(self) -> str:
        return self._describe(lambda part: format_clipping(*part.clipping))

    def build(self) -> Any:
        parts = {pattern: part.build() for pattern, part in self.by_pattern.items()}
        choose = self.keras.optimizers.OptimizerMap(self.default.build(), parts)
        optimizer = self.keras.optimizers.MultiOptimizer(choose, self.loss_scale_factor)
        # Not a subclass, which a saved model would name.
        optimizer.apply = partial(_apply_by_parts, optimizer)
        return optimizer

    def _describe(self, describe: Callable[[OptimizerPlan], str]) -> str:
        usual = describe(self.default)
        texts = {pattern: describe(part) for pattern, part in self.by_pattern.items()}
        return "; ".join(
            [usual, *(f"{text} for {pattern}" for pattern, text in texts.items() if text != usual)]
        )


AnyOptimizerPlan = OptimizerPlan | SplitOptimizerPlan


def plan_optimizer(loaded: LoadedModel, options: TrainOptions) -> AnyOptimizerPlan:
    problem = loaded.compiled.optimizer_problem
    if problem and options.optimizer is None:
        raise InputError(f"The optimizer in {loaded.title} {problem} Or choose another with --optimizer.")
    with as_input_error(f"Cannot read the optimizer in {loaded.title}", "Choose another with --optimizer."):
        name, stored = _stored(None if problem else loaded.compiled.optimizer)
        if name == _MULTI:
            return _plan_split(loaded, options, stored)
    return _plan_one(loaded, options, name, stored)


def _plan_split(loaded: LoadedModel, options: TrainOptions, stored: dict[str, Any]) -> AnyOptimizerPlan:
    """The options hold for every part. Another optimizer takes the place of them all."""
    keras, weights = loaded.keras, loaded.model.trainable_variables
    choose = keras.saving.deserialize_keras_object(stored["optimizer_map"], loaded.custom_objects)
    if isinstance(choose, keras.optimizers.OptimizerMap):
        default, by_pattern = choose.default_optimizer, dict(choose)
    else:  # A function, from --code.
        default, by_pattern = (
            choose(weights[0]),
            {re.escape(weight.path): choose(weight) for weight in weights},
        )
        by_pattern = _joined({pattern: part for pattern, part in by_pattern.items() if part is not default})

    def plan(part: object) -> OptimizerPlan:
        return _plan_one(loaded, options, *_stored(keras.saving.serialize_keras_object(part)))

    if options.optimizer is not None:
        return plan(default)
    parts = {pattern: plan(part) for pattern, part in by_pattern.items()}
    notes = tuple(
        f"The stored {_MULTI}'s pattern {pattern} matches no variable, such as {weights[0].path}."
        for pattern in parts
        if weights
        and not any(re.fullmatch(pattern, weight.path) or pattern == weight.path for weight in weights)
    )
    if options.clip_kind == "global_norm":
        notes += (f"Each part of the {_MULTI} clips by the global norm of its own variables.",)
    return SplitOptimizerPlan(keras, plan(default), parts, stored.get("loss_scale_factor"), notes)


def _joined(by_pattern: dict[str, object]) -> dict[str, object]:
    """One pattern for each optimizer, since variables that share one are clipped together."""
    patterns: dict[object, list[str]] = {}
    for pattern, part in by_pattern.items():
        patterns.setdefault(part, []).append(pattern)
    return {"|".join(group): part for part, group in patterns.items()}


def _plan_one(
    loaded: LoadedModel, options: TrainOptions, stored_name: str | None, stored: dict[str, Any]
) -> OptimizerPlan:
    with as_input_error(f"Cannot read the optimizer in {loaded.title}"):
        kind = _find_class(loaded, options.optimizer or stored_name or _DEFAULT)
        is_stored_kind = stored_name is not None and stored_name.lower() == kind.__name__.lower()
        # The rate and the clipping carry over to another optimizer. Its other settings would not make sense.
        kept = _argument_names(kind) if is_stored_kind else set(_CLIP_ARGUMENTS.values())
        arguments = {key: value for key, value in stored.items() if key in kept and value is not None}
        arguments["learning_rate"] = _learning_rate(loaded, options, stored, kind)
    if options.clip_kind or options.no_clip:
        arguments = {key: value for key, value in arguments.items() if key not in _CLIP_ARGUMENTS.values()}
    if options.clip_kind:
        arguments[_CLIP_ARGUMENTS[options.clip_kind]] = options.clip_bound
    chosen = stored_name is None and options.optimizer is None
    return OptimizerPlan(kind, arguments, (f"No optimizer is stored or given: using {_DEFAULT}.",) * chosen)


def with_loss_scaling(loaded: LoadedModel, optimizer: Any) -> Any:
    """Wrap the optimizer if the model computes in float16 on wider weights."""
    for layer in all_layers(loaded.model):
        if layer.compute_dtype == "float16" and layer.variable_dtype != "float16":
            return loaded.keras.mixed_precision.LossScaleOptimizer(optimizer)
    return optimizer


def _apply_by_parts(optimizer: Any, grads: Sequence[Any], trainable_variables: Sequence[Any]) -> None:
    """A `MultiOptimizer` insists on a gradient for each of its variables, but its parts do not."""
    shares: dict[Any, list[tuple[Any, Any]]] = {}
    for gradient, variable in zip(grads, trainable_variables, strict=True):
        shares.setdefault(part_for(optimizer, variable), []).append((gradient, variable))
    for part, share in shares.items():
        part.apply_gradients(share)


def _stored(config: Any) -> tuple[str | None, dict[str, Any]]:
    if not isinstance(config, dict):
        return config, {}
    name, settings = config["class_name"].rpartition(">")[2], config.get("config") or {}
    if name.startswith("LossScaleOptimizer"):
        return _stored(settings.get("inner_optimizer") or settings.get("optimizer"))
    return name, settings


def _find_class(loaded: LoadedModel, name: str) -> Any:
    base = loaded.keras.optimizers.Optimizer
    classes = {
        kind.__name__.lower(): kind
        for kind in [*vars(loaded.keras.optimizers).values(), *loaded.custom_objects.values()]
        if inspect.isclass(kind)
        and issubclass(kind, base)
        and kind is not base
        and "LossScale" not in kind.__name__
        and kind.__name__ != _MULTI
    }
    if name.lower() not in classes:
        raise InputError(
            f"Keras has no optimizer '{name}'. Pass --optimizer with one of: {', '.join(sorted(classes))}."
        )
    return classes[name.lower()]


def _argument_names(kind: Any) -> set[str]:
    """Older versions stored settings that are gone. `jit_compile` suits the machine that saved the file."""
    names = {name for base in kind.__mro__ for name in inspect.signature(base.__init__).parameters}
    return (names | set(_CLIP_ARGUMENTS.values())) - {"self", "args", "kwargs", "name", "jit_compile"}


def _learning_rate(loaded: LoadedModel, options: TrainOptions, stored: dict[str, Any], kind: Any) -> Any:
    schedules = loaded.keras.optimizers.schedules
    rate = options.learning_rate
    if rate is None:
        rate = stored.get("learning_rate", stored.get("lr"))
    if rate is None:
        own_default = getattr(inspect.signature(kind).parameters.get("learning_rate"), "default", None)
        rate = own_default if isinstance(own_default, float) else 0.001
    if isinstance(rate, dict):
        schedule = schedules.deserialize(rate, custom_objects=loaded.custom_objects)
        if options.decay_rate is None:
            return schedule
        rate = schedule(0)
    rate = float(rate)
    if options.decay_rate is not None:
        steps = options.decay_steps or options.steps
        return schedules.ExponentialDecay(rate, steps, options.decay_rate, options.staircase)
    if stored.get("decay") and options.learning_rate is None:  # What `decay` meant before Keras 2.11.
        return schedules.InverseTimeDecay(rate, 1, stored["decay"])
    return rate
