"""Makes `CapturedStep`s of one cut: the graph is exported once, and each step adds its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.captured_step import CapturedStep, StepGraph
from gradviz.engine.capture.cut import StepCut, describe
from gradviz.engine.capture.state import StateVariable, trainable_now
from gradviz.engine.ops import op_types, reductions, walks
from gradviz.engine.ops.placement import outermost
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.watch.sites import Site

_LATER_STATE = (
    "The weights and the batch are those that the step began with. State that its gradients do not depend "
    "on, such as the optimizer's, was read after it, with NaN and Inf set to 0. So a schedule's rate "
    "may be a later step's."
)
_GAP = "The program had gone on when the step was saved, so the later batches are not the very next ones."
_REDRAWN = "The step draws random numbers that could not be kept, so they differ from the program's."


class StepMaker:
    def __init__(self, graph: StepGraph, cut: StepCut, state: Sequence[StateVariable]) -> None:
        self.graph = graph
        self._variables = [replace(variable, handle=None) for variable in state]
        self._constants = as_arrays([outermost(tensor) for tensor in cut.constants])
        redraws = any(op_types.has_hidden_state(node.op) for node in walks.all_nodes(graph.definition))
        self._caveats = [_REDRAWN] * redraws

    def step(self, site: Site, number: int, values: Sequence[Any], batch: Sequence[Any]) -> CapturedStep:
        pairs = zip(self.graph.state, trainable_now(self._variables), strict=True)
        state = tuple(replace(entry, is_trainable=now) for entry, now in pairs)
        if state != self.graph.state:  # A layer was frozen or thawed.
            self.graph = replace(self.graph, state=state)
        name, caveats = site.stream.name, list(self._caveats)
        return CapturedStep(
            name,
            number,
            self.graph,
            as_arrays(values),
            self._constants,
            [as_arrays(batch)],
            site.graph,
            {},
            caveats,
        )

    def step_afterwards(
        self,
        site: Site,
        number: int,
        cut: StepCut,
        values_now: Sequence[Any],
        kept: Sequence[tuple[Tensor, Array]],
    ) -> CapturedStep:
        """For a step that proved bad once it had run. `kept` is what its gradients started from."""
        before: dict[str, Array] = {}
        for tensor, value in sorted(kept, key=lambda pair: -tf_private.op_position(pair[0].op)):
            before[(tensor.op.inputs[0] if tensor.op.type == "ReadVariableOp" else tensor).name] = value
        for tensor in (tensor for tensor in cut.inputs if tensor.name not in before):
            raise KnownLimit(f"its update needs {describe(tensor.op)}, which was not kept")
        values, is_whole = [], True
        for entry, now in zip(self.graph.state, as_arrays(values_now), strict=True):
            is_whole &= entry.node is None or f"{entry.node}:0" in before
            finite = now if now.dtype.kind in "biu" else np.where(np.isfinite(now), now, 0).astype(now.dtype)
            values.append(before.get(f"{entry.node}:0", finite))
        step = self.step(site, number, values, [before[tensor.name] for tensor in cut.inputs])
        step.caveats += [_LATER_STATE] * (not is_whole)
        return with_gap_told(site, step)


def with_gap_told(site: Site, step: CapturedStep) -> CapturedStep:
    step.caveats += [_GAP] * (site.stream.steps_begun() != step.number + 1)
    return step


def as_arrays(values: Sequence[Any]) -> list[Array]:
    """An array of a tensor on the host shares its memory, which TensorFlow then leaves unchanged."""
    return [_as_array(value) for value in values]


def _as_array(value: Any) -> Array:
    if isinstance(value, bytes) or (isinstance(value, tf.Tensor) and value.dtype == tf.string):
        return np.asarray(value.numpy() if isinstance(value, tf.Tensor) else value, object)
    shared = reductions.on_host(value)
    return np.asarray(
        shared if shared is not None else value.numpy() if isinstance(value, tf.Tensor) else value
    )
