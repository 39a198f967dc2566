"""Findings for gradients that are None: one for each cut, however many variables lie behind it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gradviz.core.findings import Finding, Severity
from gradviz.core.formatting import format_names
from gradviz.core.locations import Location, source_fields
from gradviz.engine.model.catalog import Source
from gradviz.engine.watch.sites import Site

# (cause, detail) -> why, and the fix.
_WORDING = {
    ("unused", ""): (
        "the loss does not depend on {them}{ends}",
        "Make the loss use the result, or leave {them} out of the list that is differentiated.",
    ),
    ("non_differentiable_op", ""): (
        "the path to the loss goes through {op}{at}, which has no gradient",
        "Use a smooth op while training, or pass the gradient straight through: x + "
        "tf.stop_gradient(f(x) - x).",
    ),
    ("integer_cast", ""): (
        "the path to the loss is cast to an integer or boolean type{at}, and those carry no gradient",
        "Stay in floating point. To round while training, use x + tf.stop_gradient(tf.round(x) - x).",
    ),
    ("integer_cast", "source"): (
        "integers have no gradient",
        "Give {them} a floating-point type: 1.0, not 1.",
    ),
    ("stop_gradient", ""): (
        "every path to the loss goes through stop_gradient{at}",
        "Keep one path outside it. A straight-through estimator is soft + stop_gradient(hard - soft).",
    ),
    ("left_tensorflow", ""): (
        "the values leave TensorFlow{at}, and what comes back is a constant",
        "Do that computation with TensorFlow ops, or give it a gradient with tf.custom_gradient. Call a "
        "model as model(x): predict() returns NumPy arrays.",
    ),
    ("outside_tape", ""): (
        "{op}{at} runs while the tape is not recording",
        "Move that line, and all others on the way to the loss, inside the `with tf.GradientTape()` block.",
    ),
    ("outside_tape", "once"): (
        "the loss uses a tensor that was computed from {them} once{at}, before the step and outside any "
        "tape, so it is a constant",
        "Move that computation from __init__, build or the top of the script into call or the training step, "
        "so that it runs on every step.",
    ),
    ("not_watched", "tensor"): (
        "a tape follows a plain tensor only if it is told to before the tensor is used",
        "Call tape.watch(...) on it at the top of the tape's block.",
    ),
    ("not_watched", "variable"): (
        "the tape follows only trainable variables, and none with watch_accessed_variables=False",
        "Make {them} trainable, or call tape.watch(...) at the top of the tape's block.",
    ),
    ("variable_rebound", "tensor"): (
        "arithmetic{at} put a plain tensor in the variable's place, and a tape does not follow that",
        "Change the variable in place, as in v.assign_sub(rate * gradient), and scale an initial "
        "value inside tf.Variable(...).",
    ),
    ("variable_rebound", "copy"): (
        "the value is copied into another variable{at}, and no gradient flows through a copy",
        "Use the tensor itself, not tf.Variable(tensor) or assign(tensor). A Keras metric makes such a "
        "copy too, so it cannot be the loss.",
    ),
    ("variable_rebound", "assignment"): (
        "the result of an assignment{at} took the variable's place, and that result is not trainable",
        "Call v.assign_sub(...) on its own, without `v =` in front.",
    ),
    ("unknown", ""): (
        "the cause could not be traced",
        "Look for an op between {them} and the loss that runs outside the tape or has no gradient.",
    ),
}


@dataclass(frozen=True)
class Reason:
    """A cut, with nothing left in it that holds a tensor."""

    cause: str
    detail: str
    op: str | None
    location: Location | None
    ends_at: Location | None  # For an unused source: the last line that its value reaches.
    node: str | None

    def wording(self, count: int) -> tuple[str, str]:
        why, fix = _WORDING[self.cause, self.detail]
        words = {
            "them": "it" if count == 1 else "them",
            "op": self.op,
            "at": f" at {self.location}" if self.location else "",
            "ends": f": what comes from {self.ends_at} goes nowhere" if self.ends_at else "",
        }
        return why.format(**words), fix.format(**words)


@dataclass
class Missing:
    site: Site
    source: Source
    reason: Reason
    first_step: int
    expected: bool = False  # The program asked for zeros in its place.
    was: Source | None = None  # The variable whose place a tensor took.
    steps_elsewhere: dict[Site, int] | None = None  # Of each stream, when this was first seen.


def findings(
    missing: Sequence[Missing], sites: Sequence[Site], judge: Callable[[Missing], Severity | None]
) -> dict[str, Finding]:
    groups: dict[str, list[Missing]] = {}
    severities: dict[str, Severity] = {}
    for absent in missing:
        if (severity := judge(absent)) is not None:
            key = f"{_cut_of(absent, sites)}:{severity}"
            groups.setdefault(key, []).append(absent)
            severities[key] = severity
    return {key: _finding(group, severities[key]) for key, group in groups.items()}


def _cut_of(absent: Missing, sites: Sequence[Site]) -> str:
    """The same for variables that one change would cure."""
    reason = absent.reason
    if (
        reason.cause == "outside_tape" and not reason.detail
    ):  # Each variable meets an op of its own before the tape starts.
        return f"{reason.cause}:{sites.index(absent.site) if absent.site in sites else ''}"
    return f"{reason.cause}:{reason.detail}:{reason.op}:{reason.location}"


def names_of(group: Sequence[Missing]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((absent.was or absent.source).name for absent in group))


def _finding(group: Sequence[Missing], severity: Severity) -> Finding:
    first, names = min(group, key=lambda absent: absent.first_step), names_of(group)
    reason = group[-1 if first.reason.cause == "unused" else 0].reason
    why, fix = reason.wording(len(names))
    stream = first.site.stream
    since = f" from step {first.first_step} on" if first.first_step else ""
    aside = " That may well be intended." if severity == "info" else ""
    return Finding(
        "no_gradient",
        severity,
        f"{format_names(names)} {'gets' if len(names) == 1 else 'get'} no gradient{since}: {why}.{aside}",
        fix,
        cause=reason.cause,
        variables=names,
        stream=None if stream.id is None else stream.name,
        first_step=first.first_step,
        op=reason.op,
        pass_="forward" if reason.op else None,
        node=reason.node,
        **source_fields(reason.location),
    )
