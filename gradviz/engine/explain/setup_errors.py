"""Explains the error that ended a program before, or instead of, its training."""

from __future__ import annotations

import functools
import linecache
import re
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_names
from gradviz.core.locations import Location, source_fields
from gradviz.core.selection import explain_no_match
from gradviz.engine.explain.no_gradient import Missing, names_of
from gradviz.engine.model.syntax import filter_behind_sources

_CONTRIB = {
    "layers": "tf.keras.layers (xavier_initializer is tf.keras.initializers.GlorotUniform)",
    "rnn": "tf.compat.v1.nn.rnn_cell, or tf.keras.layers.LSTM and GRU",
    "cudnn_rnn": "tf.keras.layers.LSTM and GRU",
    "slim": "the tf_slim package",
    "data": "tf.data",
    "eager": "TensorFlow 2 itself, which is eager",
    "distribute": "tf.distribute",
    "distributions": "the tensorflow_probability package",
    "lite": "tf.lite",
    "summary": "tf.summary",
    "learn": "tf.keras, and tf.keras.datasets for its data sets",
    "metrics": "tf.keras.metrics",
    "losses": "tf.keras.losses",
}
_GRAPH_ONLY = re.compile(
    r"not compatible with eager execution|not supported when eager execution is enabled|not available "
    r"with Keras 3"
    r"|should be a function when eager execution is enabled|Session graph is empty"
)


@dataclass
class Clues:
    """What the hooks noticed on the way, in case the program dies of it."""

    empty_scope: tuple[str, list[str], Location | None] | None = None  # The scope, and the names that exist.
    not_variables: list[str] = field(default_factory=list)
    spent_tape: Location | None = None  # Where it was first asked.


def explain(
    error: BaseException, clues: Clues, missing: Sequence[Missing], script: str | None
) -> Finding | None:
    text, location = str(error), _location(error)
    finding = functools.partial(_finding, location)
    if "non-persistent GradientTape can only be used" in text:
        first = f" It gave its gradients at {clues.spent_tape}." if clues.spent_tape else ""
        fix = "Make it with tf.GradientTape(persistent=True), or use one tape for each gradient."
        return finding("tape_reused", f"A tape gives gradients once, and is asked a second time.{first}", fix)
    if "No variables to optimize" in text or "No variables provided" in text:
        return _empty_list(clues, location)
    if clues.not_variables and re.search(
        r"[Uu]pdat\w+ a .?Tensor|_unique_id|assign|[Vv]ariable|has no attribute", text
    ):
        names = clues.not_variables
        return finding(
            "not_a_variable",
            f"The optimizer was given {format_names(names)} to update, but "
            f"{'that is a tensor' if len(names) == 1 else 'those are tensors'}. "
            "tf.gradients and tapes can differentiate by a tensor; an optimizer needs variables.",
            "List the variables that compute it, or make it a tf.Variable if it is itself to be optimized.",
            variables=tuple(names),
            # It then comes after the finding that says how the variable became a tensor.
            first_step=next((absent.first_step for absent in missing if absent.was), None),
        )
    used = re.search(r"'(\w+)' object has no attribute '(minimize|compute_gradients|apply_gradients)'", text)
    if used and (used[1] == "Operation" or _follows_minimize(location)):
        return finding(
            "optimizer_is_op",
            f"{used[2]} is called on the result of minimize(), which is the training op and not the "
            "optimizer.",
            "Keep the optimizer itself. Call either minimize(), or compute_gradients() and then "
            "apply_gradients().",
        )
    if used and any(base.__name__ == "BaseOptimizer" for base in type(getattr(error, "obj", None)).__mro__):
        fix = (
            "Take gradients with tf.GradientTape, then call optimizer.apply_gradients(zip(gradients, "
            "variables))."
        )
        return finding("tf1_api", f"A Keras 3 optimizer has no {used[2]}(); those of TensorFlow 1 had.", fix)
    if missing and "None" in text and "clip" in _line(location):
        names = list(names_of(missing))
        why, fix = missing[0].reason.wording(len(names))
        message = (
            f"The gradient of {format_names(names)} is None, and None cannot be clipped. It is None "
            f"because {why}."
        )
        return finding(
            "none_gradient_clipped",
            message,
            f"{fix} Or skip it: clip only `if g is not None`.",
            variables=names,
        )
    if "Unknown variable" in text or "optimizer cannot recognize variable" in text:
        return finding(
            "other",
            "An optimizer is given variables other than those of its first update. It keeps state "
            "for those alone.",
            "Make one optimizer for each model, or call optimizer.build() with all the variables "
            "before the first step.",
        )
    return _old_api(error, text, location, script)


def nothing_trainable(name: str | None, frozen: Sequence[str], location: Location | None) -> Finding:
    subject = (
        f"{name} is trained, but none of its variables is trainable" if name else "No variable is trainable"
    )
    return _finding(
        location,
        "nothing_trainable",
        f"{subject}, so no step changes anything. Frozen: {format_names(frozen)}.",
        "Set trainable = True before this call. Keras 3 reads the flag when it trains, not when it "
        "compiles, so a "
        "GAN must switch it before each half of a step.",
        variables=tuple(frozen),
    )


def no_sources(location: Location | None, existing: Sequence[str] = ()) -> Finding:
    message = "Gradients are asked for an empty list of variables, so nothing is trained."
    filtered_at = filter_behind_sources(location) if location else None
    if filtered_at is None:
        fix = "Check what made the list. A model has no variables until it is built or first called."
        return _finding(location, "empty_var_list", message, fix)
    among = f" among {format_names(existing, 8)}" if existing else ""
    fix = "Match a part of those names."
    if tf.compat.v1.executing_eagerly_outside_functions():
        fix += " In Keras 3 a variable's layer is in `path`; `name` is only 'kernel' or 'bias'."
    return _finding(
        filtered_at, "empty_var_list", f"{message} The filter at {filtered_at} keeps none{among}.", fix
    )


def _empty_list(clues: Clues, location: Location | None) -> Finding:
    if clues.empty_scope is None:
        return no_sources(
            location, [variable.name.removesuffix(":0") for variable in tf.compat.v1.trainable_variables()]
        )
    scope, names, asked_at = clues.empty_scope
    try:
        why = explain_no_match(names, scope, "scope")
    except InputError:
        return no_sources(location)
    offers = [suggestion for suggestion in why.suggestions if suggestion.mode == "scope"]
    fix = (
        f"Use scope={offers[0].pattern!r}, which matches {offers[0].count}."
        if offers
        else "Use a scope that these names start with."
    )
    existing = f" The variables are {format_names(names, 8)}." if names else ""
    return _finding(
        asked_at or location, "empty_var_list", f"There is nothing to optimize. {why.reason}{existing}", fix
    )


def _old_api(
    error: BaseException, text: str, location: Location | None, script: str | None
) -> Finding | None:
    run = f"Run it as it is with: gradviz run --tf1 {script}. Or use" if script else "Use"
    if re.search(
        r"tensorflow\.contrib|tensorflow[\w.]*' has no attribute 'contrib'|name 'contrib' from 'tensorflow",
        text,
    ):
        part = re.search(r"contrib(?:\.|\s+import\s+)(\w+)", _line(location))
        successor = _CONTRIB.get(part[1]) if part else None
        name = f"tf.contrib.{part[1]}" if part else "tf.contrib"
        fix = f"Use {successor}." if successor else "Look for its successor in tf.keras or tf.compat.v1."
        return _finding(
            location, "tf1_api", f"{name} was removed in TensorFlow 2, and --tf1 cannot bring it back.", fix
        )
    if "No module named 'tensorflow.examples" in text:
        return _finding(
            location,
            "tf1_api",
            "tensorflow.examples was removed in TensorFlow 2.",
            "Load the data with tf.keras.datasets.",
        )
    module = r"'tensorflow(?:\._api\.v2)?(?P<module>[\w.]*)'"
    absent = re.search(rf"module {module} has no attribute '(?P<name>\w+)'", text)
    absent = absent or re.search(rf"cannot import name '(?P<name>\w+)' from {module}", text)
    if absent:
        path = [*filter(None, absent["module"].split(".")), absent["name"]]
        if functools.reduce(lambda module, name: getattr(module, name, None), path, tf.compat.v1) is not None:
            name = ".".join(path)
            fix = f"{run} tf.compat.v1.{name}, after tf.compat.v1.disable_v2_behavior()."
            return _finding(
                location, "tf1_api", f"tf.{name} belongs to TensorFlow 1, and this is {tf.__version__}.", fix
            )
    if _GRAPH_ONLY.search(text):
        fix = f"{run} tf.GradientTape and Keras layers instead."
        return _finding(
            location,
            "tf1_api",
            f"This line needs TensorFlow 1's behaviour, and this is {tf.__version__}.",
            fix,
        )
    return None


def _finding(location: Location | None, cause: str, message: str, fix: str, **fields: Any) -> Finding:
    return Finding("setup_error", "error", message, fix, cause, **fields, **source_fields(location))


def _location(error: BaseException) -> Location | None:
    # AutoGraph raises the error anew, with the user's lines in its text.
    quoted = re.findall(r'File "(.+)", line (\d+)', str(error)) if "in user code" in str(error) else []
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return locations.innermost(reversed([*places, *((file, int(line)) for file, line in quoted)]))


def _line(location: Location | None) -> str:
    return linecache.getline(*location) if location else ""


def _follows_minimize(location: Location | None) -> bool:
    receiver = re.search(r"([\w.]+)\.(?:minimize|compute_gradients|apply_gradients)", _line(location))
    if location is None or receiver is None:
        return False
    return any(
        re.match(rf"\s*{re.escape(receiver[1])}\s*=.*\.minimize\(", line)
        for line in linecache.getlines(location.file)
    )
