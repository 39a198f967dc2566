"""Samples the updates that a program makes by hand, apart from the function that computes the gradients."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from gradviz.core import statistics as series
from gradviz.engine.measure.sampling import WeightSampler
from gradviz.engine.measure.stream_probe import StreamProbe
from gradviz.engine.measure.updates import UpdateSearch, writers
from gradviz.engine.ops.placement import Placement
from gradviz.engine.recorder import schedule
from gradviz.engine.watch.sites import Site

_MOST_WAITING = 8  # Each holds a model's weights.
_MAY_REPEAT = ("While", "StatefulPartitionedCall")


@dataclass
class _Waiting:
    search: UpdateSearch
    sampler: WeightSampler
    before: list[Any]
    call: int
    steps_before: int
    updates_once: bool  # In a call, however many steps that has.


class BetweenCalls:
    def __init__(self) -> None:
        self._waiting: dict[Site, _Waiting] = {}

    def before_call(self, site: Site, probe: StreamProbe, graph: Any, traced_with: dict[int, Any]) -> None:
        """`traced_with` has the variables' handles, by column, as the graph knows them."""
        self.finish(site)
        call, probe.function_calls = probe.function_calls, probe.function_calls + 1
        if not (schedule.is_due(call) or probe.search.is_on(call)):
            return
        if len(self._waiting) >= _MOST_WAITING:
            self.finish(next(iter(self._waiting)))
        sampler = WeightSampler(site.weights(set(traced_with)), Placement(None))
        if graph not in probe.updates_once:
            writes = writers(graph.get_operations(), traced_with.values())
            repeats = max(Counter(handle for _, handle in writes).values(), default=0) > 1
            probe.updates_once[graph] = not (repeats or any(op.type in _MAY_REPEAT for op, _ in writes))
        if sampler.columns:
            self._waiting[site] = _Waiting(
                probe.search,
                sampler,
                sampler.take(),
                call,
                site.stream.steps_begun(),
                probe.updates_once[graph],
            )

    def finish(self, site: Site) -> None:
        if (waiting := self._waiting.pop(site, None)) is None or site.has_optimizer:
            return
        steps = site.stream.steps_begun()
        if steps == waiting.steps_before + 1 or (steps > waiting.steps_before and waiting.updates_once):
            change = waiting.sampler.change_since(waiting.before)
            site.stream.amend(steps - 1, [(series.UPDATE_NORM, waiting.sampler.columns, change[None])])
            waiting.search.saw(waiting.call, change)

    def close(self) -> None:
        for site in list(self._waiting):
            self.finish(site)
