"""A run's selection, schedule and clipping, as lines for the user's own program."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from gradviz.core.options import TrainOptions
from gradviz.engine.training.graph_optimizers import GraphOptimizer
from gradviz.engine.training.optimizers import AnyOptimizerPlan, OptimizerPlan, SplitOptimizerPlan

_GRAPH_CLIPS = {
    "value": "gradients = [tf.clip_by_value(gradient, -{0}, {0}) for gradient in gradients]",
    "norm": "gradients = [tf.clip_by_norm(gradient, {0}) for gradient in gradients]",
    "global_norm": "gradients, _ = tf.clip_by_global_norm(gradients, {0})",
}


def keras_code(
    keras: Any,
    plan: AnyOptimizerPlan,
    chosen: Mapping[int, str] | None,
    scales_loss: bool,
    none_as_zero: bool,
) -> str:
    """`chosen` has the names by their place in `model.trainable_variables`, unless all are trained."""
    is_old = keras.__name__.startswith("tf_keras")
    lines = ["import tensorflow as tf", "import tf_keras as keras" if is_old else "import keras", ""]
    lines.append("# `model` is your Keras model, and `loss_function` takes the targets and its outputs.")
    if chosen is None:
        lines.append("variables = model.trainable_variables")
    else:
        picks = [f"    model.trainable_variables[{at}],  # {name!r}" for at, name in chosen.items()]
        lines += ["variables = [", *picks, "]"]
    if isinstance(plan, SplitOptimizerPlan):
        lines += [*_optimizer_lines(keras, plan.default), "parts = keras.optimizers.OptimizerMap(optimizer)"]
        for pattern, part in plan.by_pattern.items():
            lines += [*_optimizer_lines(keras, part), f"parts[{pattern!r}] = optimizer"]
        fixed_scale = plan.loss_scale_factor
        lines.append(f"optimizer = keras.optimizers.MultiOptimizer(parts, loss_scale_factor={fixed_scale!r})")
    else:
        lines += _optimizer_lines(keras, plan)
        fixed_scale = plan.arguments.get("loss_scale_factor")
    if scales_loss:
        lines.append("optimizer = keras.mixed_precision.LossScaleOptimizer(optimizer)")
    lines += ["", "", "@tf.function", "def train_step(x, y):", "    with tf.GradientTape() as tape:"]
    lines.append("        loss = loss_function(y, model(x, training=True)) + sum(model.losses)")
    target = "loss"
    if scales_loss or fixed_scale:
        lines.append(f"        scaled = optimizer.{'get_scaled_loss' if is_old else 'scale_loss'}(loss)")
        target = "scaled"
    zeros = ', unconnected_gradients="zero"' * none_as_zero
    lines.append(f"    gradients = tape.gradient({target}, variables{zeros})")
    if scales_loss and is_old:
        lines.append("    gradients = optimizer.get_unscaled_gradients(gradients)")
    lines += ["    optimizer.apply_gradients(zip(gradients, variables))", "    return loss", ""]
    return "\n".join(lines)


def _optimizer_lines(keras: Any, plan: OptimizerPlan) -> list[str]:
    arguments = dict(plan.arguments)
    rate, written = arguments.pop("learning_rate"), repr(plan.fixed_rate)
    if callable(rate):
        settings = {key: value for key, value in rate.get_config().items() if key != "name"}
        written = _call(keras, "optimizers.schedules", type(rate), settings)
    made = _call(keras, "optimizers", plan.kind, arguments, "learning_rate=learning_rate")
    return [f"learning_rate = {written}", f"optimizer = {made}"]


def graph_code(optimizer: GraphOptimizer, names: Sequence[str] | None, options: TrainOptions) -> str:
    """`names` are those of the variables' ops, unless all are trained."""
    lines = ["import tensorflow.compat.v1 as tf", "", "# `loss` is your graph's loss."]
    if names is None:
        lines.append("variables = tf.trainable_variables()")
    else:
        lines += ["names = {", *(f"    {name!r}," for name in names), "}"]
        lines.append("variables = [one for one in tf.trainable_variables() if one.op.name in names]")
    zeros = ', unconnected_gradients="zero"' * options.none_as_zero
    lines.append(f"pairs = zip(tf.gradients(loss, variables{zeros}), variables)")
    lines.append("gradients, variables = zip(*(pair for pair in pairs if pair[0] is not None))")
    kind, bound = optimizer.clipping
    if kind is not None:
        lines.append("gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]")
        lines.append(_GRAPH_CLIPS[kind].format(repr(bound)))
    rate = repr(optimizer.rate)
    if options.decay_rate is not None:
        decay = (
            f"{options.decay_steps or options.steps}, {options.decay_rate!r}, staircase={options.staircase}"
        )
        rate = f"tf.train.exponential_decay({rate}, step, {decay})"
    arguments = "".join(f", {key}={value!r}" for key, value in optimizer.arguments.items())
    lines += ["step = tf.train.get_or_create_global_step()", f"learning_rate = {rate}"]
    lines.append(f"optimizer = tf.train.{optimizer.kind.__name__}(learning_rate{arguments})")
    lines += ["train_op = optimizer.apply_gradients(zip(gradients, variables), step)", ""]
    return "\n".join(lines)


def _call(keras: Any, module: str, kind: Any, arguments: Mapping[str, Any], *first: str) -> str:
    """Arguments at their defaults are left out. A class of the user's goes by its bare name."""
    parameters = [parameter for base in reversed(kind.__mro__) for parameter in _parameters(base)]
    defaults = {parameter.name: parameter.default for parameter in parameters}
    given = [f"{key}={value!r}" for key, value in arguments.items() if value != defaults.get(key)]
    is_own = kind.__module__.partition(".")[0] == keras.__name__.partition(".")[0]
    return f"{f'keras.{module}.' * is_own}{kind.__name__}({', '.join([*first, *given])})"


def _parameters(kind: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(kind.__init__).parameters.values())
