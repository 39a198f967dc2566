"""Where a step runs decides how the probe may measure it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import tensorflow as tf

from gradviz.engine.ops.op_types import IFS
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, is_same_device

SCOPE = "gradviz_probe"
Result = TypeVar("Result")


@dataclass(frozen=True)
class Placement:
    graph: Any | None  # None when eager.
    device: str = HOST
    compiled: bool = False
    # Only on a lone CPU may a branch depend on a gradient. Elsewhere the host would wait for the device,
    # and a branch that is kept whole could not reach the variables of two devices.
    may_branch: bool = False

    @classmethod
    def here(cls, variables: Sequence[Any]) -> Placement:
        if tf.executing_eagerly():
            return cls(None)
        graph = tf.compat.v1.get_default_graph()
        if not tf.compat.v1.executing_eagerly_outside_functions():
            return cls(graph)
        devices = list(dict.fromkeys(variable.device for variable in variables))
        compiled = tf_private.is_compiled(graph)
        # XLA runs on one device, which is that of every variable that the function uses.
        handles = [outer for outer, _ in graph.captures if outer.dtype == tf.resource] if compiled else []
        known = [*devices, *(outermost(handle).device for handle in handles), default_device()]
        return cls(graph, next(filter(None, known)), compiled, is_a_lone_cpu() and len(devices) <= 1)

    @property
    def counter_device(self) -> str:
        """XLA reaches only its own device. Otherwise the host counts, and so knows when to sample."""
        return self.device if self.compiled else HOST

    @contextmanager
    def measuring(self) -> Iterator[None]:
        """Keep the probe's ops off the user's tapes, names and device scopes."""
        with tf_private.stop_recording():
            if self.graph is None:
                yield
            else:
                with self.graph.name_scope(f"{SCOPE}/"), self.graph.device(None):
                    yield

    def when(
        self, condition: Tensor | bool, then: Callable[[], Result], other: Callable[[], Result]
    ) -> Result:
        if isinstance(condition, bool):
            return then() if condition else other()
        graph = tf.compat.v1.get_default_graph()
        first = graph.num_operations()
        with tf_private.without_intermediates():
            result: Result = tf.cond(condition, then, other, name="branch")
        if self.may_branch:
            for op in graph.get_operations()[first:]:
                if op.type in IFS:
                    tf_private.keep_cond_whole(op)
        return result


def is_a_lone_cpu() -> bool:
    return all(is_same_device(device.name, HOST) for device in tf.config.list_logical_devices())


def accelerators() -> list[str]:
    return [device.name for device in tf.config.list_logical_devices() if device.device_type != "CPU"]


def default_device() -> str:
    """Where the eager call that is in progress runs."""
    with tf_private.eager_mode():
        return tf_private.eager_device() or next(iter(accelerators()), HOST)


def is_argument(handle: Tensor, graph: Any) -> bool:
    """Whether a variable was passed to the function that is being traced, which then serves others too."""
    specs = tf.nest.flatten(getattr(graph, "structured_input_signature", None))
    return any(
        spec.shape == tf_private.resource_shape(handle) for spec in specs if tf_private.is_variable_spec(spec)
    )


def outermost(tensor: Tensor) -> Tensor:
    """The tensor outside all functions that a captured one stands for."""
    while tf.is_symbolic_tensor(tensor) and tensor.op.type in ("Placeholder", "Const"):
        outside = [outer for outer, inner in getattr(tensor.graph, "captures", ()) if inner is tensor]
        if not outside:
            break
        tensor = outside[0]
    return tensor
