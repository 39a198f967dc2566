"""Variables that are left out of the gradient's list. That may be meant, so the harm is measured."""

from __future__ import annotations

from dataclasses import replace

from gradviz.core.formatting import format_names
from gradviz.diagnosis.rule import Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.change import TrialChange

_LEFT_OUT = "it is not in the list that the gradient is taken by", "Add it to that list."
_UNTRACKED = (
    "the model does not track it, so it is not among its trainable_variables",
    "Make its layer an attribute of the model, or of a Keras layer in it.",
)


def judge(case: Case) -> Lead | None:
    entries = {place: case.step.graph.state[place] for place in case.idle_variables}
    if not entries or case.symptoms:
        return None
    names = format_names([entry.name or "a variable" for entry in entries.values()], 3)
    why, fix = _UNTRACKED if case.step.graph.is_fitted else _LEFT_OUT
    message = f"The loss depends on {names}, which is trainable but never trained: {why}."
    fix += " If it is meant to stay as it is, set trainable=False."
    at = next(iter(case.idle_variables.values())).location if case.step.graph.is_fitted else None
    known = [entry.name for entry in entries.values() if entry.variable]
    finding = replace(case.finding("left_out", "not_differentiated", message, fix, at, known), first_step=0)
    change = TrialChange(f"training {names} too", "that trained too", also_trained=tuple(entries))
    return Lead(finding, [change], case.gain_to_show, stands_untested=case.is_stalled)


RULE = Rule(judge, "variables that are left out", needs=("a script", "a poor fit"))
