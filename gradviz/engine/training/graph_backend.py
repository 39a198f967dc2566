"""The training step of a stored graph: `tf.gradients` and a Session, as a user would write them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core.failures import as_input_error
from gradviz.engine.data.source import Batch
from gradviz.engine.measure.session import STEP_MARK
from gradviz.engine.ops.op_types import V1_FLOW_STARTS
from gradviz.engine.training.graph_optimizers import GraphOptimizer


@dataclass
class SessionBackend:
    """It builds the gradients at the first step, so that the hooks see that."""

    objective: Any
    weights: list[Any]
    sources: list[Any]
    side_effects: list[Any]  # Such as the updates of moving averages.
    optimizer: GraphOptimizer | None
    feed: Callable[[Batch], dict[Any, Any]]
    open_session: Callable[[], Any]
    device: str | None
    session: Any = None

    def prepare(self) -> None:
        if self.session is None:
            self._build()

    def reopen(self) -> None:
        """Open a new Session, with the file's values and a fresh optimizer."""
        old, self.session = self.session, self.open_session()
        self.session.run(self._initializer)
        if old is not None:
            old.close()

    def step(self, batch: Batch, fetches: Any = ()) -> Any:
        self.prepare()
        return self.session.run([*self._step, fetches], self.feed(batch))[-1]

    def look(self, batch: Batch) -> tuple[Any, Any]:
        """Return the objective and its gradient by the first tensor, or None. Nothing is updated."""
        self.prepare()
        value, gradients = self.session.run((self.objective, self._first), self.feed(batch))
        return value, gradients[0] if gradients else None

    def _build(self) -> None:
        """Differentiating a loop changes its op, so the Session is opened afterwards."""
        graph, count = self.objective.graph, len(self.weights)
        with (
            graph.as_default(),
            graph.device(self.device),
            control_flow_of(graph),
            as_input_error("TensorFlow cannot differentiate this graph"),
        ):
            earlier = len(tf.compat.v1.global_variables())
            gradients = tf.compat.v1.gradients(self.objective, [*self.weights, *self.sources])
            # A reference variable changes in place, under any op that has yet to read it.
            results = [
                getattr(gradient, "values", gradient) for gradient in gradients if gradient is not None
            ]
            with tf.control_dependencies([self.objective, *results]):
                computed = tf.no_op(STEP_MARK)
            with tf.control_dependencies([computed]):
                update = self.optimizer.minimize(gradients[:count], self.weights) if self.optimizer else []
            by_tensors = [gradient for gradient in gradients[count:] if gradient is not None]
            self._first = [
                tf.convert_to_tensor(gradient)
                for gradient in gradients[count : count + 1]
                if gradient is not None
            ]
            self._step = [computed, update, self.side_effects, by_tensors]
            made = tf.compat.v1.global_variables()[earlier:]
            self._initializer = tf.compat.v1.variables_initializer(made)
        self.gradients = gradients[:count]
        self.optimizer_state = self.optimizer.name_state(made, self.weights) if self.optimizer else {}
        self.reopen()


@contextlib.contextmanager
def control_flow_of(graph: Any) -> Iterator[None]:
    """The gradient of a TensorFlow 1 loop must be built of the same kind of ops."""
    is_old = any(op.type in V1_FLOW_STARTS for op in graph.get_operations())
    switch = is_old and tf.compat.v1.control_flow_v2_enabled()
    if switch:
        tf.compat.v1.disable_control_flow_v2()
    try:
        yield
    finally:
        if switch:
            tf.compat.v1.enable_control_flow_v2()
