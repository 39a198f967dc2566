"""Where a step runs decides how the probe may measure it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.engine.ops.branches import Result, branch
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor
from gradviz.engine.recorder.buffers import HOST, is_same_device

SCOPE = "gradviz_probe"


@dataclass(frozen=True)
class Placement:
    graph: Any | None  # None when eager.
    device: str = HOST
    compiled: bool = False
    on_one_device: bool = False  # Whether all of the step's variables are known to be on `device`.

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
        device = next(filter(None, known))
        is_alone = len(devices) <= 1 and not (tf.distribute.has_strategy() or _may_move(graph))
        return cls(graph, device, compiled, is_alone and _has_every_kernel(device))

    @property
    def is_on_host(self) -> bool:
        return is_same_device(self.device, HOST)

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
        """A branch. Where `condition` is on a GPU, the host waits for it."""
        if isinstance(condition, bool):
            return then() if condition else other()
        return branch(SCOPE, condition, then, other, self._holds, not (self.compiled or accelerators()))

    def _holds(self, tensor: Tensor) -> bool:
        """A branch that is kept whole cannot reach the variables of two devices."""
        if tensor.dtype != tf.resource or not self.on_one_device:
            return self.on_one_device
        device = outermost(tensor).device
        return is_same_device(device, self.device) if device else len(tf.config.list_logical_devices()) == 1


def _may_move(graph: Any) -> bool:
    """A function that takes variables as arguments may be given another device's on its next call."""
    while graph is not None and len(tf.config.list_logical_devices()) > 1:
        if any(
            map(
                tf_private.is_variable_spec,
                tf.nest.flatten(getattr(graph, "structured_input_signature", None)),
            )
        ):
            return True
        graph = getattr(graph, "outer_graph", None)
    return False


def _has_every_kernel(device: str) -> bool:
    """A plug-in's device may lack an op, which TensorFlow can move to the host only from a lowered branch."""
    kind = tf.DeviceSpec.from_string(device).device_type
    return bool(kind == "CPU" or (kind == "GPU" and tf.test.is_built_with_cuda()))


def beside(tensor: Tensor) -> AbstractContextManager[Any]:
    """Place ops where the tensor is, so that it is not copied to the default device."""
    return tf.device(tensor.device) if tensor.device else nullcontext()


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
