"""Divides the kept batches into those that a trial trains on, and those that it is scored on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import StepGraph
from gradviz.engine.ops import op_types

Batch = list[Array]
_MOST_SCORED = 16  # Batches.


@dataclass(frozen=True)
class TrialData:
    trained: list[Batch]
    scored: list[Batch]
    is_held_out: bool

    @classmethod
    def of(cls, graph: StepGraph, batches: Sequence[Batch]) -> TrialData:
        """An example may come again in a later batch, so the batches are taken apart by rows."""
        alike = [
            batch
            for batch in batches
            if [array.shape for array in batch] == [array.shape for array in batches[0]]
        ]
        varying = [
            at
            for at, kind in enumerate(graph.input_ops)
            if not op_types.has_hidden_state(kind)
            and any(not np.array_equal(batch[at], batches[0][at]) for batch in batches)
            and batches[0][at].ndim
        ]
        if not varying:  # One batch, or examples that the step draws itself.
            is_drawn = len(batches) >= 4 and not any(
                batches[0][at].size > 1
                for at, kind in enumerate(graph.input_ops)
                if not op_types.has_hidden_state(kind)
            )
            return (
                cls._by_batches(batches)
                if is_drawn and graph.inputs
                else cls(list(batches), list(batches[:_MOST_SCORED]), False)
            )
        size = len(max((batches[0][at] for at in varying), key=lambda array: array.size))
        columns = [at for at in varying if len(batches[0][at]) == size]
        if 2 * len(alike) < len(batches):
            return cls._by_batches(batches)
        rows = {at: np.concatenate([batch[at] for batch in alike]) for at in columns}
        keys = [
            hash(
                tuple(
                    repr(rows[at][row].tolist()) if rows[at].dtype == object else rows[at][row].tobytes()
                    for at in columns
                )
            )
            for row in range(size * len(alike))
        ]
        distinct = list({key: row for row, key in reversed(list(enumerate(keys)))}.values())
        count = min(_MOST_SCORED, max(1, len(distinct) // size // 5)) * size
        if len(distinct) < 2 * count:
            return cls(list(alike), list(alike[:_MOST_SCORED]), False)
        held = np.random.default_rng(0).choice(distinct, count, replace=False).tolist()
        held_keys = {keys[row] for row in held}

        def rebuilt(chosen: list[int]) -> list[Batch]:
            parts = (chosen[start : start + size] for start in range(0, len(chosen) - size + 1, size))
            return [
                [rows[at][part] if at in rows else array for at, array in enumerate(like)]
                for part, like in zip(parts, alike, strict=False)
            ]

        return cls(
            rebuilt([row for row, key in enumerate(keys) if key not in held_keys]), rebuilt(held), True
        )

    @classmethod
    def _by_batches(cls, batches: Sequence[Batch]) -> TrialData:
        count = min(_MOST_SCORED, max(1, len(batches) // 5))
        return cls(list(batches[:-count]), list(batches[-count:]), True)

    def standardised(self, place: int) -> TrialData:
        """By the trained batches' mean and spread: for each column of a table, and else for all together."""
        is_a_table = self.trained[0][place].ndim == 2
        rows = np.concatenate(
            [batch[place].reshape(-1, batch[place].shape[-1] if is_a_table else 1) for batch in self.trained]
        )
        mean, spread = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)

        def changed(batch: Batch) -> Batch:
            scaled = ((batch[place] - mean) / np.where(spread > 0, spread, 1)).astype(batch[place].dtype)
            return [*batch[:place], scaled, *batch[place + 1 :]]

        return TrialData([*map(changed, self.trained)], [*map(changed, self.scored)], self.is_held_out)
