"""Clipping that leaves too little of the gradient to learn from."""

from __future__ import annotations

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_number
from gradviz.core.norms import total_norm, total_norm_of_known
from gradviz.diagnosis.evidence import Evidence, where
from gradviz.diagnosis.rule import Rule
from gradviz.diagnosis.window import median, quantile

_CLIPPED_STEPS = 0.9
_MOST_KEPT = 0.03
_MOST_MOVEMENT = 1e-3
_MOST_PROGRESS = 0.5
_FAR, _SOME_PROGRESS = 0.1, 0.15
_ADAPTIVE_STEP = 0.03  # Of the learning rate, which is about what Adam moves each weight by.


def judge(evidence: Evidence) -> Finding | None:
    kind, late = evidence.stream.info.get("clip_kind"), evidence.late
    if kind is None or evidence.progress > _MOST_PROGRESS:
        return None
    clipped = late[series.CLIPPED_FRACTION] > 0
    steps = clipped.any(axis=1)
    # With accumulation, only the steps that update are clipped.
    updates = late[series.APPLIED].any(axis=1) if evidence.optimizer else np.isfinite(late.total_norms)
    if not steps.any() or steps.sum() < _CLIPPED_STEPS * updates.sum():
        return None
    columns = where(clipped[steps].mean(axis=0) > 0.5)
    if not columns:
        return None
    sizes = np.sqrt([evidence.stream.variables[column].size or 1 for column in columns])
    norms, bound = late[series.GRAD_NORM][steps][:, columns], median(late[series.CLIP_BOUND])
    norm = median(total_norm_of_known(norms))
    left = median(total_norm_of_known(late[series.APPLIED_NORM][steps][:, columns]))
    if np.isnan(left):  # A hand-written update. The bound says how much can be left.
        bounded = np.minimum(norms, bound * sizes if kind == "value" else bound)
        left = bound if kind == "global_norm" else median(total_norm_of_known(bounded))
    sampled = updates & ~np.isnan(late[series.UPDATE_NORM]).all(axis=1)
    if not sampled.any() and not updates.all():  # With accumulation, nothing else shows how far they move.
        return None
    change = quantile(late[series.UPDATE_NORM][sampled][:, columns], 1)
    movement = total_norm(np.nan_to_num(change)) / total_norm(np.nan_to_num(late.weights[columns]))
    if not left < _MOST_KEPT * norm or movement > _MOST_MOVEMENT:
        return None
    if movement * evidence.steps > _FAR and evidence.progress > _SOME_PROGRESS:
        return None  # Slow, but on its way.
    if (
        evidence.is_adaptive
        and not (change / sizes < _ADAPTIVE_STEP * median(late[series.LEARNING_RATE])).all()
    ):
        return None
    limit = f" at {format_number(bound)}" if np.isfinite(bound) else ""
    typical = quantile(late.samples(series.MAX_ABS), 0.5) if kind == "value" else late.norms
    better = norm if kind == "global_norm" else float(quantile(typical[columns], 1))
    history = evidence.history(series.CLIPPED_FRACTION)
    return evidence.finding(
        "over_clipping",
        "warning",
        kind,
        f"Clipping by {kind.replace('_', ' ')}{limit} acts on {late.some(int(steps.sum()))}. Of a gradient "
        f"whose norm is {format_number(norm)} it leaves at most {format_number(left)}, so the "
        "weights hardly move." + evidence.loss_story,
        f"Raise the bound to about {format_number(better)}, so that it cuts only unusual steps.",
        columns,
        int(history.steps[np.argmax((history.high > 0).any(axis=1))]),
        "clip",
    )


RULE = Rule(judge, "clipping", needs=("many steps",), hides=("vanishing", "not_updated"))
