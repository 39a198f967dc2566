"""Chooses each output's loss: the one given, else the one stored, else one that fits."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gradviz.core.errors import InputError
from gradviz.core.failures import as_input_error
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.engine.data.fitting import looks_like_labels
from gradviz.engine.loaders.model import LoadedModel
from gradviz.engine.model.ports import Output, Target

_WRAPPER = "FunctionLoss"
_ALIASES = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_logarithmic_error",
    "kld": "kl_divergence",
    "kullbackleiblerdivergence": "kl_divergence",
    "bce": "binary_crossentropy",
    "huberloss": "huber",
}
_TARGETS: tuple[tuple[str, Target], ...] = (
    ("^sparse", "labels"),
    ("^categorical|divergence", "one_hot"),
    ("^binary|hinge|dice|tversky", "binary"),
    ("poisson|logarithmic", "non_negative"),
    ("^mean|huber|cos", "values"),
)


@dataclass(frozen=True)
class OutputLoss:
    """One output's part of the total loss."""

    place: int  # Among the model's flat outputs.
    output: Output
    name: str
    loss: Any  # A Keras `Loss`, or None where a stored graph computes the loss itself.
    target: Target
    weight: float
    takes_a_column: bool = False  # Targets of one axis get a second, or they would be broadcast.


def plan_losses(loaded: LoadedModel, given: str | None, outputs: Sequence[Output]) -> dict[int, Any]:
    """Return the name or configuration of each loss, by output. None means: yet to be chosen."""
    stored, problem = loaded.compiled.loss, loaded.compiled.loss_problem
    if given is not None:
        spec: Any = given
        if "=" in given:
            spec = {
                name.strip(): loss.strip()
                for name, _, loss in (part.partition("=") for part in given.split(","))
            }
    elif problem:
        raise InputError(f"The loss in {loaded.title} {problem} Or choose another with --loss.")
    elif stored:
        spec = stored
    else:  # Compiled without a loss, a model adds its own, as a variational autoencoder does.
        adds_its_own = loaded.compiled.optimizer is not None and loaded.model.losses
        return {} if adds_its_own else dict.fromkeys(range(len(outputs)))
    return {
        place: given for place, given in enumerate(_per_output(spec, outputs, "loss")) if given is not None
    }


def make_term(
    loaded: LoadedModel, outputs: Sequence[Output], place: int, spec: Any, given: bool, targets: Array | None
) -> OutputLoss:
    output = outputs[place]
    # A stored loss is used as it is, mistakes included: finding those is what the user came for.
    adapt = given or spec is None
    loss = _build(loaded, spec or _fitting_loss(output, targets), adapt and output.activation is None)
    function = getattr(loss, "fn", None)
    built_in = (function or type(loss)).__module__.partition(".")[0] in ("keras", "tf_keras")
    name = function.__name__ if inspect.isfunction(function) else _snake_case(type(loss).__name__)
    kinds = (target for pattern, target in _TARGETS if built_in and re.search(pattern, name))
    weight = _per_output(loaded.compiled.loss_weights, outputs, "loss weight")[place]
    with as_input_error(f"The loss weight of '{output.name}' is no number"):
        weight = 1.0 if weight is None else float(weight)
    # Keras 2 gives every loss a column.
    takes_a_column = output.shape == (1,) or (loaded.keras.__name__ == "tf_keras" and output.shape != ())
    return OutputLoss(
        place, output, name, loss, next(kinds, "unknown"), weight, takes_a_column and not built_in
    )


def with_weights(
    terms: Sequence[OutputLoss], targets: Sequence[Any]
) -> Iterator[tuple[OutputLoss, Any, Any]]:
    """Each term with its targets and its sample weights, or None, from a batch's `targets`."""
    weights = targets[len(terms) :] or [None] * len(terms)
    return zip(terms, targets[: len(terms)], weights, strict=True)


def describe_terms(terms: Sequence[OutputLoss], outputs: Sequence[Output]) -> str:
    """Return the losses as `--loss` takes them."""
    if len(terms) == len(outputs) and len({term.name for term in terms}) == 1:
        return terms[0].name
    return ",".join(f"{term.output.name}={term.name}" for term in terms)


def as_compiled(term: OutputLoss) -> Any:
    """Return the loss as a user would hand it to `compile`: a custom function without our wrapper."""
    return term.loss.fn if type(term.loss).__name__ == _WRAPPER else term.loss


def setting(term: OutputLoss, name: str) -> Any:
    """Return an argument of a Keras loss, such as `from_logits`."""
    return None if term.target == "unknown" or term.loss is None else term.loss.get_config().get(name)


def _per_output(spec: Any, outputs: Sequence[Output], what: str) -> list[Any]:
    names = [output.name for output in outputs]
    if isinstance(spec, dict) and spec.get("class_name") == "__tuple__":
        spec = spec.get("items") or spec["config"]["value"]
    if isinstance(spec, list):
        if len(spec) != len(names):
            raise InputError(f"The model has {len(names)} outputs, but {len(spec)} entries for the {what}.")
        return spec
    if not isinstance(spec, dict) or "class_name" in spec:
        return [spec] * len(names)
    if unknown := [name for name in spec if name not in names]:
        raise InputError(
            f"There is a {what} for '{unknown[0]}', but the outputs are {format_names(names, 8)}."
        )
    return [spec.get(name) for name in names]


def _fitting_loss(output: Output, targets: Array | None) -> str:
    is_softmax = output.activation == "softmax" and output.classes > 1
    if is_softmax if targets is None else looks_like_labels(targets, output):
        return "sparse_categorical_crossentropy"
    if is_softmax:
        return "categorical_crossentropy"
    return "binary_crossentropy" if output.activation == "sigmoid" else "mean_squared_error"


def _build(loaded: LoadedModel, spec: Any, from_logits: bool) -> Any:
    keras, objects = loaded.keras, loaded.custom_objects
    if isinstance(spec, dict) and spec.get("class_name") == "function":
        spec = spec["config"]
    with as_input_error("Cannot build the loss", "Choose another with --loss."):
        if isinstance(spec, dict):
            found = keras.losses.deserialize(spec, custom_objects=objects)
        elif spec in objects:
            found = objects[spec]() if inspect.isclass(objects[spec]) else objects[spec]
        else:
            kind = _built_in_class(keras, spec)
            takes_logits = from_logits and "from_logits" in inspect.signature(kind).parameters
            found = kind(from_logits=True) if takes_logits else kind()
    return found if isinstance(found, keras.losses.Loss) else _wrap(keras, found)


def _built_in_class(keras: Any, name: str) -> Any:
    classes = {
        _snake_case(label): kind
        for label, kind in vars(keras.losses).items()
        if inspect.isclass(kind) and issubclass(kind, keras.losses.Loss) and kind is not keras.losses.Loss
    }
    letters = _letters(_ALIASES.get(_letters(name), name))
    for label, kind in classes.items():
        if _letters(label) == letters:
            return kind
    near = difflib.get_close_matches(name.lower(), classes, 1)
    hint = f"Did you mean {near[0]}?" if near else "Choose one with --loss, or define it in --code FILE.py."
    raise InputError(f"Keras has no loss '{name}'. {hint}", "bad_input" if near else "needs_code")


def _wrap(keras: Any, function: Any) -> Any:
    """Treat a plain function as `compile` does: Keras's own wrapper matches ranks, masks and averages."""
    wrapper = keras.losses.MeanSquaredError.__base__
    return type(_WRAPPER, (wrapper,), {"__module__": function.__module__})(function)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
