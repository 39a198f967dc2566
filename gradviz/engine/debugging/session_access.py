"""The state and the tensors of a stored graph's training."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError, KnownLimit
from gradviz.core.statistics import Array
from gradviz.engine.capture.interpreter import on_the_host
from gradviz.engine.data.source import Batch
from gradviz.engine.debugging.access import dense, random_types
from gradviz.engine.debugging.example_losses import example_losses
from gradviz.engine.debugging.snapshots import State
from gradviz.engine.examine.examined_step import ExaminedStep
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.op_types import V1_FLOW_STARTS, VARIABLES, closes_v1_loop, has_hidden_state
from gradviz.engine.ops.walks import executed, in_dependency_order
from gradviz.engine.training.captured_plan import CapturedPlan
from gradviz.engine.training.graph_backend import control_flow_of
from gradviz.engine.training.graph_plan import GraphPlan


class SessionAccess:
    clips_as_shown = True

    def __init__(self, plan: GraphPlan | CapturedPlan) -> None:
        self._plan = plan
        backend, fed = plan.backend, plan.fed
        self._graph = backend.objective.graph
        self._forward = executed([backend.objective], fed)
        trainable = {weight.op for variable, weight in plan.variables if variable.trainable}
        used = executed([backend.objective, *backend.side_effects], fed) | trainable
        self._model = {op.name: op for op in used if op.type in VARIABLES}
        self._ports: dict[Any, tuple[Any, Any, Any]] = {}  # By op: its value, a placeholder, an assignment.
        self._parked: State = {}  # The optimizer's state for variables that are not trained just now.
        self._by_activations: dict[str, Any] | None = None
        self._always_run = _outside_control_flow(self._forward)
        self._drawn = [
            tensor for op in self._always_run if has_hidden_state(op.type) for tensor in op.outputs
        ]

    @cached_property
    def random_ops(self) -> list[str]:
        return self._random_types(self._forward)

    def state(self) -> State:
        reads = {key: self._reach(op)[0] for key, op in self._variables().items()}
        values = self._plan.backend.session.run(reads)
        # A fetched array may share the variable's memory.
        return self._parked | {key: np.array(value) for key, value in values.items()}

    def load(self, state: State) -> None:
        variables = self._variables()
        self._parked = {key: value for key, value in state.items() if key not in variables}
        known = [(self._reach(op), state[key]) for key, op in variables.items() if key in state]
        feeds = {given: np.array(value) for (_, given, _), value in known}
        self._plan.backend.session.run([assign for (_, _, assign), _ in known], feeds)

    def weight(self, state: State, weight: Any) -> Array:
        if weight.op.name not in state:
            raise InputError("This run does not use it, so it was never loaded.")
        return np.asarray(state[weight.op.name])

    def step(self, batch: Batch) -> Any:
        return self._plan.backend.step(batch, (self._gradients(), self._drawn))

    def gradients(self, batch: Batch, kept: Any | None) -> tuple[dict[str, list[Any]], float, bool]:
        if kept is not None:
            return kept[0], 1.0, True
        # Only after the run's end, when no hook counts this as a step.
        backend = self._plan.backend
        return backend.session.run(self._gradients(), backend.feed(batch)), 1.0, not self.random_ops

    def example_losses(self, batch: Batch) -> dict[str, Array]:
        if not isinstance(self._plan, CapturedPlan):
            raise InputError(
                "A stored graph's loss is not split by example. Look at the activation that it sums."
            )
        imported, now = self._plan.imported, self.state()
        pairs = zip(imported.state, imported.captured.state, strict=True)
        state = [now.get(variable.op.name, stored) for variable, stored in pairs]
        step = replace(imported.captured, state=state, batches=[list(batch.inputs)])
        try:
            with on_the_host():
                return example_losses(ExaminedStep(step, most_bytes=math.inf))
        except KnownLimit as limit:
            raise InputError(f"Each example's loss cannot be computed: {limit}.") from None

    def activation_names(self) -> list[str]:
        return list(self._activations)

    def activations(self, batch: Batch, kept: Any | None, name: str) -> tuple[dict[str, Any], bool]:
        gradient, backend = self._gradients_by_activations()[name], self._plan.backend
        drawn = dict(zip(self._drawn, kept[1], strict=True)) if kept else {}
        fetches = self._activations[name], [] if gradient is None else [gradient]
        value, found = backend.session.run(fetches, backend.feed(batch) | drawn)
        pair = np.array(value), dense(found[0], np.shape(value)) if found else None
        return {name: pair}, not self._random_types(self._forward - {tensor.op for tensor in drawn})

    @cached_property
    def _activations(self) -> dict[str, Any]:
        fed = {tensor.name for tensor in self._plan.fed}
        return {
            name: tensor
            for name, tensor in self._plan.layer_tensors().items()
            if tensor.op in self._always_run or tensor.name in fed
        }

    def _gradients_by_activations(self) -> dict[str, Any]:
        if self._by_activations is None:
            backend, state = self._plan.backend, self.state()
            with self._graph.as_default(), control_flow_of(self._graph):
                found = tf.compat.v1.gradients(backend.objective, list(self._activations.values()))
            self._by_activations = dict(zip(self._activations, found, strict=True))
            # Differentiating a loop or a call changes its op, which an open Session cannot follow.
            if any(op.type in V1_FLOW_STARTS or function_attributes(op) for op in self._forward):
                backend.reopen()
                self.load(state)
        return self._by_activations

    def _gradients(self) -> dict[str, list[Any]]:
        names = [
            variable.name
            for variable, _ in self._plan.variables
            if variable.name in self._plan.differentiation.variables
        ]
        pairs = zip(names, self._plan.backend.gradients, strict=True)
        return {name: [] if gradient is None else [gradient] for name, gradient in pairs}

    def _random_types(self, ops: set[Any]) -> list[str]:
        return random_types((op.node_def for op in ops), self._plan.loaded.functions)

    def _variables(self) -> dict[Any, Any]:
        return self._model | {
            key: variable.op for key, variable in self._plan.backend.optimizer_state.items()
        }

    def _reach(self, op: Any) -> tuple[Any, Any, Any]:
        if op not in self._ports:
            handle, dtype = op.outputs[0], op.get_attr("dtype")
            with self._graph.as_default(), self._graph.name_scope("gradviz_state/"):
                given = tf.compat.v1.placeholder(dtype)
                if op.type == "VarHandleOp":
                    value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
                    assign = tf.raw_ops.AssignVariableOp(resource=handle, value=given)
                else:
                    value, assign = (
                        handle,
                        tf.raw_ops.Assign(ref=handle, value=given, validate_shape=False).op,
                    )
            self._ports[op] = value, given, assign
        return self._ports[op]


def _outside_control_flow(ops: set[Any]) -> set[Any]:
    """Those in no TensorFlow 1 branch or loop, whose results can be fetched. An import does not mark them."""
    before = {
        op: [
            earlier
            for earlier in (*(tensor.op for tensor in op.inputs), *op.control_inputs)
            if earlier in ops
        ]
        for op in ops
        if not closes_v1_loop(op.type)
    }
    depths: dict[Any, int] = {}
    for op in in_dependency_order(before, lambda op: before.get(op, ())):
        kind, kinds = (
            op.type.removeprefix("Ref"),
            {tensor.op.type.removeprefix("Ref") for tensor in op.inputs},
        )
        enters = kind in ("Enter", "NextIteration") or (kind == "Switch" and "LoopCond" not in kinds)
        leaves = kind == "Exit" or (kind == "Merge" and "Enter" not in kinds)
        depths[op] = max((depths[earlier] for earlier in before.get(op, ())), default=0) + enters - leaves
    return {op for op, depth in depths.items() if not depth}
