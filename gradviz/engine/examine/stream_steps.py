"""The captured steps and batches that are kept of one stream, and which to capture next."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep, KeptBatch

_MOST_STEP_BYTES = 2**26  # Beside the first and the latest.
_MOST_BATCH_BYTES = 2**24  # Of the early batches, and again of the recent ones.
_EARLY_BATCHES, _RECENT_BATCHES, _AFTER_EACH = 128, 32, 7
# Steps in a row show what an update leaves behind, also where gradients are summed over 16 or 32 steps.
_IN_A_ROW = (*range(1, 11), 15, 16, 31, 32)


def next_after(number: int) -> int:
    return min(
        (later for later in _IN_A_ROW if number < later <= number + number // 4 + 1),
        default=number + 1 + number // 4,
    )


class StreamSteps:
    def __init__(self) -> None:
        self.steps: list[CapturedStep] = []
        self.examined: set[int] = set()
        self.after_an_update: set[int] = set()  # Steps whose weights differ from the step's just before.
        self.early: list[KeptBatch] = []  # From the first step on, for trials.
        self.recent: deque[KeptBatch] = deque(maxlen=_RECENT_BATCHES)
        self.wants_early = True
        self._to_follow = 0

    @property
    def missing(self) -> int:
        return max(
            self._to_follow, _EARLY_BATCHES - len(self.early) if self.wants_early and self.steps else 0
        )

    @property
    def latest_finite(self) -> CapturedStep | None:
        return next((step for step in reversed(self.steps) if is_finite(step)), None)

    @property
    def latest_usual(self) -> CapturedStep | None:
        """The latest that most batches fit. An epoch's last step is often smaller."""
        batches = list(self.recent)
        usual = (
            step for step in reversed(self.steps) if 2 * sum(map(step.graph.fits, batches)) >= len(batches)
        )
        return next(filter(is_finite, usual), self.latest_finite)

    @property
    def has_one_batch(self) -> bool:
        return len({_digest(batch.arrays) for batch in list(self.recent)}) <= 1

    def add(self, step: CapturedStep) -> None:
        if self.steps and self.steps[-1].number + 1 == step.number and _has_moved(self.steps[-1], step):
            self.after_an_update.add(step.number)
        elif not self.steps:
            self.follow([KeptBatch(step.graph.signature, step.batches[0])])
        steps, self._to_follow = [*self.steps, step], _AFTER_EACH
        while len(steps) > 3 and sum(_bytes(step.state) for step in steps[1:-1]) > _MOST_STEP_BYTES:
            del steps[
                min(range(1, len(steps) - 1), key=lambda at: (steps[at].number not in self.examined, at))
            ]
        self.steps = steps

    def follow(self, batches: Sequence[KeptBatch]) -> None:
        self._to_follow = max(0, self._to_follow - len(batches))
        for batch in batches:
            size = max(1, _bytes(batch.arrays))
            if (self.wants_early and self.steps) or not self.early:
                self.early.append(batch)
                self.wants_early &= len(self.early) < min(_EARLY_BATCHES, _MOST_BATCH_BYTES // size)
            self.recent.append(batch)
            while len(self.recent) > max(1, _MOST_BATCH_BYTES // size):
                self.recent.popleft()

    def recent_batches(self, step: CapturedStep) -> Iterator[list[Array]]:
        """Those that fit the step, newest first, without repeats. The step's own is left out."""
        seen = {_digest(step.batches[0])}
        for batch in reversed(list(self.recent)):
            if step.graph.fits(batch) and (digest := _digest(batch.arrays)) not in seen:
                seen.add(digest)
                yield batch.arrays

    def most_telling(self) -> CapturedStep | None:
        """Of those that wait, the first after a late update, or else the farthest from any examined one."""
        waiting = [step for step in self.steps if step.number not in self.examined]
        first_update = min(self.after_an_update, default=0)

        def worth(step: CapturedStep) -> float:
            gap = min((abs(step.number - other) for other in self.examined), default=0)
            return float("inf") if step.number == first_update > 1 else gap

        return max(waiting, key=worth, default=None)


def is_finite(step: CapturedStep) -> bool:
    pairs = zip(step.graph.state, step.state, strict=True)
    return all(np.isfinite(array).all() for entry, array in pairs if entry.name in step.graph.gradients)


def trained_weights(step: CapturedStep) -> dict[str, Array]:
    pairs = zip(step.graph.state, step.state, strict=True)
    return {entry.name: array for entry, array in pairs if entry.name in step.graph.gradients}


def _has_moved(before: CapturedStep, after: CapturedStep) -> bool:
    old = trained_weights(before)
    return any(
        name in old and not np.array_equal(old[name], array) for name, array in trained_weights(after).items()
    )


def _bytes(arrays: Sequence[Array]) -> int:
    return sum(array.nbytes for array in arrays)


def _digest(arrays: Sequence[Array]) -> int:
    return hash(tuple(repr(array.tolist()) if array.dtype == object else array.tobytes() for array in arrays))
