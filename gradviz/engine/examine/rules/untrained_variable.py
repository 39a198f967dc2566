"""A trainable variable that the loss depends on, and that nothing trains."""

from __future__ import annotations

import numpy as np

from gradviz.diagnosis.rule import Rule
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.capture.contents import weights_of
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.ops import reductions


def judge(case: Case) -> Lead | None:
    step, first = case.step, weights_of(case.first)
    for place, gradient in sorted(step.backward.by_place.items()):
        entry, now = step.graph.state[place], step.captured.state[place]
        is_unchanged = entry.is_new or np.array_equal(first.get(entry.name, now), now)
        is_idle = entry.is_trainable and entry.name not in case.differentiated and is_unchanged
        user = next((op for op in step.path if any(value.place == place for value in op.inputs)), None)
        if not is_idle or user is None or not reductions.norm(gradient) > 0:
            continue
        start = f"The loss depends on {entry.name or 'a variable'}, but nothing trains it"
        layer = step.layers.of(user)
        if entry.is_new and entry.variable is None and step.captured is not case.first:
            message = (
                "A layer or variable that the loss depends on is made anew on every step, so nothing that "
                "it learns is kept."
            )
            fix = "Make it once, in __init__ or build, and only call it here."
            return Lead(
                case.finding("left_out", "made_in_call", message, fix, user.location), is_lasting=True
            )
        # A clone of the model has the same scopes, and the same names in them.
        is_a_twin = layer and any(
            one.endswith(f"/{entry.own_name.rpartition('/')[2]}") for one in layer.variables
        )
        if (
            entry.variable is None
            and layer
            and not is_a_twin
            and step.layers.is_innermost_keras_layer(layer, user)
        ):
            message = f"{start}: {layer.name} does not track it, so it is not among the trainable_variables."
            fix = "Make it with self.add_weight in build or __init__, not with tf.Variable and not in call."
            return Lead(case.finding("left_out", "untracked_variable", message, fix, user.location))
        if entry.variable and step.graph.is_fitted and not entry.variable.trainable:
            message = f"{start}: it was frozen when the model was compiled, and fit keeps to that."
            fix = "Call compile again after changing trainable."
            return Lead(
                case.finding(
                    "left_out", "not_compiled_again", message, fix, as_location(entry.line), [entry.name]
                )
            )
        # Of a Keras model that is never differentiated, it is not known whether it is frozen.
        if case.is_in_trouble and not case.symptoms and (entry.variable or "/" not in entry.own_name):
            message = (
                f"{start}, and the model does not learn: it is not among the variables that the gradient is "
                "taken by."
            )
            fix = "Add it to that list, or make it with trainable=False if it is meant to stay."
            return Lead(
                case.finding(
                    "left_out",
                    "not_differentiated",
                    message,
                    fix,
                    None,
                    [entry.name] if entry.variable else [],
                )
            )
    return None


RULE = Rule(judge, "variables that are never trained", needs=("a script",))
