"""What the debugger needs of a training, whether it runs on a tape or in a Session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from gradviz.core.statistics import Array
from gradviz.engine.data.source import Batch
from gradviz.engine.debugging.snapshots import State
from gradviz.engine.ops.op_types import has_hidden_state
from gradviz.engine.ops.walks import with_called_nodes


class TrainingAccess(Protocol):
    @property
    def random_ops(self) -> list[str]:
        """The types of the step's ops whose state cannot be restored."""

    @property
    def clips_as_shown(self) -> bool:
        """Whether clipping acts on the step's own gradient, not on a replica's part or a running sum."""

    def state(self) -> State: ...

    def load(self, state: State) -> None:
        """Set the variables. Those that the state lacks stay as they are."""

    def weight(self, state: State, weight: Any) -> Array: ...

    def step(self, batch: Batch) -> Any:
        """Run a step, and return what could not be computed again afterwards."""

    def gradients(self, batch: Batch, kept: Any | None) -> tuple[dict[str, list[Any]], float, bool]:
        """Each variable's gradient in parts to add up, the loss scale, and whether they are the step's own.

        This and `activation` need the state before the step, and may spoil it.
        """

    def example_losses(self, batch: Batch) -> dict[str, Array]:
        """By term. It needs the state before the step too."""

    def activation_names(self) -> list[str]: ...

    def activations(self, batch: Batch, kept: Any | None, name: str) -> tuple[dict[str, Any], bool]:
        """Pairs of a value and its gradient, for this name at least, and whether they are the step's own."""


def random_types(nodes: Iterable[Any], functions: Mapping[str, Any]) -> list[str]:
    """Look through nodes, and the functions that they call."""
    return sorted(filter(has_hidden_state, {node.op for node in with_called_nodes(nodes, functions)}))


def dense(gradient: Any, shape: tuple[int, ...]) -> Array:
    """Repeated rows of a sparse gradient add up."""
    if not hasattr(gradient, "indices"):
        return np.asarray(gradient)
    values = np.asarray(gradient.values)
    total = np.zeros(shape, values.dtype)
    np.add.at(total, np.asarray(gradient.indices), values)
    return total
