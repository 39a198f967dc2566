"""Labels that a cross-entropy is not defined for."""

from __future__ import annotations

import numpy as np

from gradviz.core.formatting import format_number
from gradviz.diagnosis.rule import SYMPTOMS, Rule
from gradviz.engine.examine.case import Case, Lead
from gradviz.engine.examine.fits import CROSS_ENTROPIES, Fit

_ENOUGH_OF_EACH = 5
_MARGIN = 0.25  # Noisy labels, as GANs use, lie a little outside.


def judge(case: Case) -> Lead | None:
    for fit in case.step.fits:
        if problem := _binary(fit) or _one_hot(fit) or _empty_rows(fit) or _not_one_hot(fit):
            return Lead(case.finding("wrong_loss", "labels_out_of_range", *problem, fit.op), is_lasting=True)
    return None


def _binary(fit: Fit) -> tuple[str, str] | None:
    given = next(value for value in fit.op.inputs if not value.state)
    has_complement = any(
        user.type == "Sub" and user.inputs[0].size == 1 and user.inputs[0].numbers.item() == 1
        for user in given.users
    )
    labels = fit.target.numbers
    if (
        not (fit.kind == "binary logits" or (fit.kind == "probabilities" and has_complement))
        or -_MARGIN <= labels.min() <= labels.max() <= 1 + _MARGIN
    ):
        return None
    return (
        f"The binary cross-entropy needs labels from 0 to 1, and gets {format_number(labels.min())} to "
        f"{format_number(labels.max())}. It then has no minimum: it turns negative and falls for ever.",
        "Make the labels 0 and 1. For more classes use a categorical cross-entropy, and for amounts a "
        "squared error.",
    )


def _one_hot(fit: Fit) -> tuple[str, str] | None:
    op = fit.target.op
    if op is None or op.type != "OneHot" or fit.kind == "distance":
        return None
    labels, classes = op.inputs[0].numbers, int(op.inputs[1].numbers.item())
    if (
        not classes <= labels.max() <= 2 * classes or labels.max() == 255
    ):  # A far one marks what is to be ignored.
        return None
    return (
        f"The labels go up to {labels.max():.0f}, but one_hot has {classes} classes, numbered from 0. "
        f"{np.mean(labels >= classes):.0%} of the batch gets a row of zeros, and is never learned.",
        "Number the labels from 0, and give the output one unit for each class.",
    )


def _empty_rows(fit: Fit) -> tuple[str, str] | None:
    """The same, where one_hot ran before the step. Padding has empty rows too, but leaves no class out."""
    labels = fit.target.numbers
    if (
        fit.kind not in ("logits", "probabilities")
        or labels.shape != fit.prediction.shape
        or labels.ndim != 2
    ):
        return None
    counts, empty = labels.sum(axis=0), float(np.mean(labels.sum(axis=1) == 0))
    is_one_hot = np.isin(labels, (0, 1)).all() and labels.sum(axis=1).max() == 1 and len(counts) > 1
    if not (
        is_one_hot
        and empty
        and counts[0] == 0
        and counts[1:].min() > 1
        and counts[1:].mean() >= _ENOUGH_OF_EACH
    ):
        return None
    return (
        f"{empty:.0%} of the one-hot targets are rows of zeros, and none has the first class. The labels "
        f"seem to count from 1 to {len(counts)}, so the highest is lost.",
        "Number the labels from 0 before one_hot.",
    )


def _not_one_hot(fit: Fit) -> tuple[str, str] | None:
    labels, shape = fit.target.numbers, fit.prediction.shape
    takes_rows = fit.op.type == CROSS_ENTROPIES[0] or (
        fit.op.type == "Mul" and fit.kind in ("logits", "probabilities")
    )
    is_a_column = len(shape) > 1 and labels.size * shape[-1] == fit.prediction.size and shape[-1] > 1
    if not (
        takes_rows
        and is_a_column
        and np.array_equal(labels, np.abs(labels.round()))
        and 1 < labels.max() <= shape[-1]
    ):
        return None
    return (
        f"The cross-entropy needs one-hot labels of {shape[-1]} columns, and gets class numbers up to "
        f"{labels.max():.0f}.",
        "Use the sparse cross-entropy, or pass the labels through tf.one_hot.",
    )


RULE = Rule(judge, "labels out of range", needs=("real data",), hides=SYMPTOMS)
