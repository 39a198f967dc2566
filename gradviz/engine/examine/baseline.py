"""Measures a model against the best constant guess, through the program's own loss."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from gradviz.core.statistics import Array
from gradviz.core.stream_info import Baseline
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.examine.fits import Fit
from gradviz.engine.examine.recomputation import Recomputation
from gradviz.engine.examine.terms import weighted_sum
from gradviz.engine.private.tf_private import Tensor

_CLEAR_GAIN = 0.4  # With this much on a few batches, more would tell nothing.
_FEWEST_BATCHES = 4
_MOST_ELEMENTS = 2**22  # Of all the predictions that are kept.


@dataclass(frozen=True)
class _Scored:
    """One fit on one batch."""

    loss_of: Callable[[Array], float]
    prediction: Array
    wanted: Array | None  # For each of the prediction's columns, the mean that would suit this batch.


def baselines(
    steps: Iterable[ExaminedStep], has_time: Callable[[], bool], is_all_data: bool
) -> dict[str, Baseline]:
    """By term; the empty name has all together. `steps` are one step's weights on several batches."""
    scored: dict[tuple[str, int], list[_Scored]] = {}
    number = count = elements = 0
    for step in steps:
        fits, number, count = [fit for fit in step.fits if _can_be_judged(fit)], step.number, count + 1
        for index, fit in enumerate(fits):
            scored.setdefault((fit.term.name, index), []).append(_score(step, fit))
            elements += fit.prediction.size
        if not fits or elements > _MOST_ELEMENTS or (count >= _FEWEST_BATCHES and not has_time()):
            break
        if count == _FEWEST_BATCHES and all(
            _gain(_losses(batches)) > _CLEAR_GAIN for batches in scored.values()
        ):
            break
    if count < 2 and not is_all_data:  # One batch of many cannot tell how much batches differ.
        return {}
    losses: dict[str, Array] = {}
    for (name, _), batches in scored.items():
        if len(batches) == count:
            own = _losses(batches)
            losses |= {key: losses.get(key, 0) + own for key in (name, "")}
    return {name: _summary(table, number) for name, table in losses.items() if np.isfinite(table).all()}


def _can_be_judged(fit: Fit) -> bool:
    shape = fit.prediction.shape
    if (
        fit.op.type in ("Mul", "MulNoNan")
        and not 0 <= fit.target.numbers.min() <= fit.target.numbers.max() <= 1
    ):
        return False  # No labels, but rewards.
    return fit.is_supervised and len(shape) > 0 and shape[0] > 1


def _score(step: ExaminedStep, fit: Fit) -> _Scored:
    run = Recomputation(step.trace, fit.prediction, fit.summand.top).without_trace()
    dtype, shape, seed, unit = fit.prediction.tensor.dtype, fit.prediction.shape, fit.summand.seed, step.unit

    def loss_of(prediction: Array) -> float:
        given: Tensor = tf.cast(np.broadcast_to(prediction, shape), dtype)
        return weighted_sum(run(given), seed) * unit

    targets, columns = fit.target.numbers, shape[-1] if len(shape) > 1 else 1
    wanted = None
    if fit.target.size == fit.prediction.size:
        wanted = targets.reshape(-1, columns).mean(axis=0)
    elif fit.target.size * columns == fit.prediction.size and 0 <= targets.min() <= targets.max() < columns:
        wanted = np.bincount(targets.astype(np.int64).ravel(), minlength=columns) / targets.size
    return _Scored(loss_of, fit.prediction.numbers, wanted)


def _losses(batches: Sequence[_Scored]) -> Array:
    """Rows for the model, the best constant and the model's answers to other examples; a column a batch."""
    halves = [
        batches[1::2] or batches,
        batches[::2],
    ]  # A constant is scored on the half that it has not seen.
    guesses = [_guesses(half) for half in halves]
    constants = np.array(
        [[batch.loss_of(guess) for guess in guesses[at % 2]] for at, batch in enumerate(batches)]
        if len(guesses[0]) == len(guesses[1])
        else [[batch.loss_of(guesses[at % 2][0])] for at, batch in enumerate(batches)]
    )
    best = constants[:, np.argmin(np.nan_to_num(constants.mean(axis=0), nan=np.inf))]
    own = [batch.loss_of(batch.prediction) for batch in batches]
    mixed = [
        np.mean(
            [
                batch.loss_of(np.roll(batch.prediction, shift, axis=0))
                for shift in _shifts(len(batch.prediction))
            ]
        )
        for batch in batches
    ]
    return np.array([own, best, mixed])


def _shifts(count: int) -> list[int]:
    return sorted({max(1, count * part // 5) for part in (1, 2, 3)})


def _guesses(batches: Sequence[_Scored]) -> list[Array]:
    """The loss may take values, probabilities or logits, so each form of the mean is tried."""
    columns = batches[0].prediction.shape[-1] if batches[0].prediction.ndim > 1 else 1
    guesses = [np.mean([batch.prediction.reshape(-1, columns).mean(axis=0) for batch in batches], axis=0)]
    if wanted := [batch.wanted for batch in batches if batch.wanted is not None]:
        mean, rows = np.mean(wanted, axis=0), sum(batch.prediction.size // columns for batch in batches)
        share = np.clip((mean * rows + 0.5) / (rows + 0.5 * max(2, columns)), 1e-6, 1 - 1e-6)
        guesses += [mean, share, np.log(share), np.log(share / (1 - share))]
    return guesses


def _gain(losses: Array) -> float:
    own, constant, _ = losses.mean(axis=1)
    return float((constant - own) / abs(constant)) if constant else 0.0


def _summary(losses: Array, step: int) -> Baseline:
    own, constant, mixed = losses

    def error(differences: Array) -> float:
        return float(differences.std(ddof=1) / np.sqrt(len(differences))) if len(differences) > 1 else 0.0

    return {
        "step": step,
        "batches": len(own),
        "loss": float(own.mean()),
        "constant": float(constant.mean()),
        "constant_error": error(constant - own),
        "mixed": float(mixed.mean()),
        "mixed_error": error(mixed - own),
    }
