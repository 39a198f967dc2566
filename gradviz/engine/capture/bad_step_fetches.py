"""Brings back the inputs of a Session's bad step, in fetches that are empty on every other step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.engine.capture.bad_step_buffers import MOST_ELEMENTS, is_bad
from gradviz.engine.capture.cut import StepCut, kept_type
from gradviz.engine.ops.op_types import REFERENCE_VARIABLES, V1_FLOW_ENDS
from gradviz.engine.ops.placement import Placement
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

OnKept = Callable[[StepCut, Sequence[Any], int], None]  # Takes the leaves' values, and the step.
_CONTROL_FLOW = (*V1_FLOW_ENDS, "Switch")


class BadStepFetches:
    def __init__(
        self,
        pairs: Sequence[tuple[Any, Any]],
        adapting_scale: Any | None,
        whole_tables: bool,
        on_kept: OnKept,
    ) -> None:
        """`pairs` are gradients with their variables, fresh from `tf.gradients`."""
        self._adapting_scale = adapting_scale
        self._whole_tables = whole_tables
        self._on_kept = on_kept
        self._cuts: dict[str, StepCut] = {}  # By the name of the first fetch.
        self._copies: dict[Any, Tensor] = {}  # By the variable's op.
        references = [pair for pair in pairs if tf.is_symbolic_tensor(pair[0]) and _is_reference(pair[1])]
        self._is_affordable = sum(value.shape.num_elements() or 0 for _, value in references) <= MOST_ELEMENTS
        for gradient, variable in references if self._is_affordable else ():
            self._copy_before(gradient.op, variable)

    def telling(self, on_kept: OnKept) -> BadStepFetches:
        guard = copy.copy(self)
        guard._on_kept = on_kept
        return guard

    def fetches(
        self, gradients: list[Any], norms: Tensor, loss: Tensor | None, fed: Collection[str]
    ) -> list[Tensor]:
        if not self._is_affordable:
            return []
        cut, bad = (
            StepCut.up_to_state([loss, *gradients], fed, self._whole_tables),
            is_bad(norms, loss, self._adapting_scale),
        )
        self._cuts[bad.name] = cut
        return [bad, *(_gated(self._value(leaf), bad) for leaf in cut.leaves)]

    def inspect(self, fetches: list[Tensor], values: list[Any], step: int) -> None:
        if values[0]:
            self._on_kept(self._cuts[fetches[0].name], [np.array(value) for value in values[1:]], step)

    def _copy_before(self, gradient_op: Any, variable: Any) -> None:
        """The update overwrites a reference variable in place, in the same run. It waits for the gradient."""
        if not tf_private.in_v1_control_flow(gradient_op) and not gradient_op.type.endswith(_CONTROL_FLOW):
            with Placement(gradient_op.graph).measuring(), tf.control_dependencies(None):
                self._copies[variable.op] = tf.raw_ops.DeepCopy(x=variable.op.outputs[0])
            tf_private.run_after(gradient_op, self._copies[variable.op].op)

    def _value(self, leaf: Tensor) -> Tensor:
        if leaf.dtype == tf.resource:
            return tf.raw_ops.ReadVariableOp(resource=leaf, dtype=kept_type(leaf))
        return self._copies.get(leaf.op, leaf)


def _is_reference(variable: Any) -> bool:
    return (
        variable is not None and not hasattr(variable, "handle") and variable.op.type in REFERENCE_VARIABLES
    )


def _gated(value: Tensor, bad: Tensor) -> Tensor:
    """Plain Switch and Merge ops, because `tf.cond` would leave its mark in the graph's collections."""
    _, if_bad = tf.raw_ops.Switch(data=value, pred=bad)
    otherwise, _ = tf.raw_ops.Switch(data=tf.zeros([0], if_bad.dtype), pred=bad)
    return tf.raw_ops.Merge(inputs=[if_bad, otherwise])[0]
