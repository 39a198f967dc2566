"""Looks for a loss scale's division in the eager code after a function that returns gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from gradviz.engine.measure.hand_scale import MOST_LOOKS, Multiplier, undone
from gradviz.engine.ops.graph import OpGraph
from gradviz.engine.ops.op_types import IDENTITIES
from gradviz.engine.ops.scalars import origin, scalar_value
from gradviz.engine.ops.walks import source_before
from gradviz.engine.watch.listener import FunctionCall
from gradviz.engine.watch.op_log import OpLog
from gradviz.engine.watch.sites import Site
from gradviz.engine.watch.training_step import Attachment


class ReturnedScale(Attachment):
    def __init__(self, graph: Any, multiplier: Multiplier, gradients: Sequence[Any]) -> None:
        self._graph, self._multiplier = graph, multiplier
        self._gradients = [
            getattr(gradient, "values", gradient) for gradient in gradients if gradient is not None
        ]
        self._last: Multiplier | None = None  # With the value that it had in the last call.
        self._looks = 0

    def before_call(self, call: FunctionCall, site: Site, log: OpLog) -> bool:
        """Return whether the search goes on."""
        self.look(site, log)
        if call.graph is not self._graph or site.stream.is_scaled_by_hand or self._looks >= MOST_LOOKS:
            return False
        arguments = dict(zip(map(id, call.graph.inputs), call.inputs, strict=False))
        scale = origin(self._multiplier.scale)
        if (value := scalar_value(arguments.get(id(scale), self._multiplier.scale))) is None:
            return False
        self._last, self._looks = replace(self._multiplier, scale=tf.constant(value)), self._looks + 1
        site.may_scale_by_hand |= self._last.is_large
        log.trace_outside_tapes(1)
        return True

    def look(self, site: Site, log: OpLog) -> None:
        """At what the program did with the last call's results."""
        last, self._last = self._last, None
        if last is None:
            return
        entries = list(log.thread.entries)
        at = next((at for at in reversed(range(len(entries))) if entries[at].callee is self._graph), None)
        if at is not None:
            results = (id(source_before(output, IDENTITIES)) for output in self._graph.outputs)
            outputs = dict(zip(results, entries[at].outputs, strict=False))
            returned = [outputs.get(id(source_before(gradient, IDENTITIES))) for gradient in self._gradients]
            if undone([last], returned, OpGraph.of_log(entries[at + 1 :])):
                site.may_scale_by_hand = True
                site.stream.take_scale_out()
        log.gradient_done(None, None)
