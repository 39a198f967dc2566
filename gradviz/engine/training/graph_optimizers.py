"""The optimizer for a stored graph: TensorFlow 1's, since only those update its reference variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.options import TrainOptions
from gradviz.core.statistics import ClipKind
from gradviz.engine.loaders.stored_graph import TrainOp
from gradviz.engine.ops.op_types import OPTIMIZER_UPDATE

_train = tf.compat.v1.train
# The class, and its arguments by the name that they have in its update op.
_KINDS: dict[str, tuple[Any, dict[str, str]]] = {
    "sgd": (_train.GradientDescentOptimizer, {}),
    "momentum": (_train.MomentumOptimizer, {"momentum": "momentum"}),
    "adam": (_train.AdamOptimizer, {"beta1": "beta1", "beta2": "beta2", "epsilon": "epsilon"}),
    "rmsprop": (_train.RMSPropOptimizer, {"rho": "decay", "momentum": "momentum", "epsilon": "epsilon"}),
    "adagrad": (_train.AdagradOptimizer, {}),
    "adadelta": (_train.AdadeltaOptimizer, {"rho": "rho", "epsilon": "epsilon"}),
    "ftrl": (_train.FtrlOptimizer, {}),
}
GRAPH_OPTIMIZERS = tuple(_KINDS)
_DEFAULT, _DEFAULT_RATE, _DEFAULT_MOMENTUM = "adam", 0.001, 0.9


class GraphOptimizer:
    """A fresh one, like the train op's where the options are silent."""

    def __init__(self, train_op: TrainOp | None, options: TrainOptions) -> None:
        self._options = options
        stored_name, stored = _stored(train_op.updates[0]) if train_op and train_op.updates else (None, {})
        self.name = (options.optimizer or stored_name or _DEFAULT).lower()
        if self.name not in _KINDS:
            raise InputError(
                f"A stored graph has no optimizer '{self.name}'. Choose from: {', '.join(_KINDS)}."
            )
        self.arguments = {"momentum": _DEFAULT_MOMENTUM} if self.name == "momentum" else {}
        if self.name == stored_name:
            self.arguments |= {
                ours: stored[its] for its, ours in _KINDS[self.name][1].items() if its in stored
            }
        rates = (options.learning_rate, stored.get("lr"), stored.get("alpha"), _DEFAULT_RATE)
        has_rate = any(rate is not None for rate in rates[:-1])
        self.rate = next(rate for rate in rates if rate is not None)
        self.clipping = options.clip_kind, options.clip_bound
        self.kind = _KINDS[self.name][0]
        self._built: Any = None
        self.notes = []
        if train_op and stored_name and options.optimizer is None:
            self.notes.append(
                f"Using a fresh {self.name} at the rate {format_number(self.rate)}, after the train op "
                f"{train_op.name}. That op's own clipping and rate schedule, if any, are not used."
                + " Its rate is fed or computed, so this one is a default."
                * (not has_rate)
            )
        elif options.optimizer is None:
            self.notes.append(f"No optimizer is stored or given: using {_DEFAULT}.")

    def describe_rate(self) -> str:
        options, rate = self._options, format_number(self.rate)
        every = options.decay_steps or options.steps
        return (
            rate if options.decay_rate is None else f"{rate}, times {options.decay_rate} every {every} steps"
        )

    def minimize(self, gradients: Sequence[Any], weights: Sequence[Any]) -> Any:
        """Return the update op. Call it with the graph as the default."""
        options = self._options
        pairs = [
            (tf.zeros(weight.shape, weight.dtype.base_dtype) if gradient is None else gradient, weight)
            for gradient, weight in zip(gradients, weights, strict=True)
            if gradient is not None or options.none_as_zero
        ]
        if not pairs:  # An optimizer raises if all are None, and seeing that is the point of such a run.
            return tf.no_op()
        rate, step = self.rate, None
        if options.decay_rate is not None:
            step = tf.Variable(0, trainable=False, dtype=tf.int64, name="gradviz_step")
            every = options.decay_steps or options.steps
            rate = _train.exponential_decay(rate, step, every, options.decay_rate, options.staircase)
        gradients = clipped([gradient for gradient, _ in pairs], *self.clipping)
        optimizer = self._built = self.kind(rate, name="gradviz_update", **self.arguments)
        return optimizer.apply_gradients(zip(gradients, (weight for _, weight in pairs), strict=True), step)

    def name_state(self, variables: Sequence[Any], weights: Sequence[Any]) -> dict[Any, Any]:
        """Give the variables that `minimize` made keys that another optimizer of this kind would give too."""
        slots = self._built.get_slot_names() if self._built else ()
        named = {
            (weight.op.name, slot): self._built.get_slot(weight, slot) for weight in weights for slot in slots
        }
        named = {key: variable for key, variable in named.items() if variable is not None}
        known = set(map(id, named.values()))
        return named | {
            ("", at): variable
            for at, variable in enumerate(variable for variable in variables if id(variable) not in known)
        }


def clipped(gradients: list[Any], kind: ClipKind | None, bound: float | None) -> list[Any]:
    if kind is None or bound is None:
        return gradients
    gradients = [_without_repeats(gradient) for gradient in gradients]
    if kind == "global_norm":
        return list(tf.clip_by_global_norm(gradients, bound)[0])
    if kind == "norm":
        return [tf.clip_by_norm(gradient, bound) for gradient in gradients]
    return [tf.clip_by_value(gradient, -bound, bound) for gradient in gradients]


def _without_repeats(gradient: Any) -> Any:
    """TensorFlow's clipping takes a row that is listed twice for two rows."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, places = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def _stored(op: Any) -> tuple[str | None, dict[str, float]]:
    kind = OPTIMIZER_UPDATE.sub(r"\1", op.type).lower().replace("gradientdescent", "sgd").removesuffix("v2")
    inputs = zip(op.op_def.input_arg, op.inputs, strict=True)
    starts = ((argument.name, _starting_value(tensor)) for argument, tensor in inputs if not argument.is_ref)
    constants = {name: start for name, start in starts if start is not None}
    values = {name: float(f"{float(tf.get_static_value(tensor)):.7g}") for name, tensor in constants.items()}
    return (kind if kind in _KINDS else None), values


def _starting_value(tensor: Any) -> Any | None:
    """A constant itself, or the rate that one of TensorFlow's decay functions starts from."""
    if tensor.op.type == "Const":
        return tensor if tensor.shape.rank == 0 else None
    inputs = (tensor for tensor in tensor.op.inputs if tensor.op.type == "Const" and tensor.shape.rank == 0)
    return next(
        (tensor for tensor in inputs if re.search(r"/(initial_)?learning_rate$", tensor.op.name)), None
    )
