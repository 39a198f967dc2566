"""A trainable variable that the loss depends on, and that a mistake keeps from being trained."""

from __future__ import annotations

from gradviz.diagnosis.rule import Rule
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.case import Case, Lead


def judge(case: Case) -> Lead | None:
    step = case.step
    for place, user in case.idle_variables.items():
        entry = step.graph.state[place]
        start = f"The loss depends on {entry.name or 'a variable'}, but nothing trains it"
        if entry.is_new and entry.variable is None and step.captured is not case.first:
            message = (
                "A layer or variable that the loss depends on is made anew on every step, so nothing that "
                "it learns is kept."
            )
            fix = "Make it once, in __init__ or build, and only call it here."
            return Lead(
                case.finding("left_out", "made_in_call", message, fix, user.location), is_lasting=True
            )
        if entry.is_untracked:
            message = (
                f"{start}: Keras does not track a plain tf.Variable, so it is not among the "
                "trainable_variables."
            )
            fix = "Make it with self.add_weight, in build or __init__."
            return Lead(case.finding("left_out", "untracked_variable", message, fix, user.location))
        if case.was_frozen(entry):
            message = f"{start}: it was frozen when the model was compiled, and fit keeps to that."
            fix = "Call compile again after changing trainable."
            at = case.last_thawed_at or as_location(entry.line)
            return Lead(case.finding("left_out", "not_compiled_again", message, fix, at, [entry.name]))
    return None


RULE = Rule(judge, "variables that are never trained", needs=("a script",))
