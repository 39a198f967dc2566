"""Samples the updates that a program makes by hand, apart from the function that computes the gradients."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from gradviz.engine.measure import sampling
from gradviz.engine.measure.sampling import WeightCopy
from gradviz.engine.measure.updates import UpdatesBetweenSteps, writers
from gradviz.engine.ops.placement import Placement
from gradviz.engine.watch.sites import Site

_MOST_WAITING = 8  # Each holds a model's weights.
_MAY_REPEAT = ("While", "StatefulPartitionedCall")


@dataclass
class _Waiting:
    copy: WeightCopy
    update: UpdatesBetweenSteps
    call: int
    steps_before: int
    updates_once: bool  # In a call, however many steps that has.


class BetweenCalls:
    def __init__(self) -> None:
        self._waiting: dict[Site, _Waiting] = {}

    def before_call(self, site: Site, graph: Any, traced_with: dict[int, Any]) -> None:
        """`traced_with` has the variables' handles, by column, as the graph knows them."""
        self.finish(site)
        call, site.function_calls = site.function_calls, site.function_calls + 1
        if not (sampling.is_due(call) or site.stream.search.is_on(call)):
            return
        if len(self._waiting) >= _MOST_WAITING:
            self.finish(next(iter(self._waiting)))
        copy = WeightCopy(site.weights(set(traced_with)), Placement(None))
        update = UpdatesBetweenSteps(site.stream.amend)
        update.keep(copy.columns, copy.take())
        if graph not in site.updates_once:
            writes = writers(graph.get_operations(), traced_with.values())
            repeats = max(Counter(handle for _, handle in writes).values(), default=0) > 1
            site.updates_once[graph] = not (repeats or any(op.type in _MAY_REPEAT for op, _ in writes))
        if update.is_waiting:
            self._waiting[site] = _Waiting(
                copy, update, call, site.stream.steps_begun(), site.updates_once[graph]
            )

    def finish(self, site: Site) -> None:
        if (waiting := self._waiting.pop(site, None)) is None or site.has_optimizer:
            return
        steps = site.stream.steps_begun()
        if steps == waiting.steps_before + 1 or (steps > waiting.steps_before and waiting.updates_once):
            site.stream.search.saw(waiting.call, waiting.update.measure(steps - 1, waiting.copy.take()))

    def close(self) -> None:
        for site in list(self._waiting):
            self.finish(site)
