"""Runs a step's ops again, one by one and eagerly, so that each result can be looked at."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gradviz.core.errors import KnownLimit
from gradviz.engine.explain.blame import Blamer, Culprit, Refused
from gradviz.engine.explain.shelf import Shelf, released, summary_of
from gradviz.engine.ops.backward import forward_op_of
from gradviz.engine.ops.eager_ops import identity
from gradviz.engine.ops.graph import function_attributes
from gradviz.engine.ops.op_types import IDENTITIES, PYTHON_WITH_STATE
from gradviz.engine.ops.places import place_in_graph
from gradviz.engine.ops.walks import needed_for
from gradviz.engine.private import tf_private

_GRADIENT_SCOPE = re.compile(r"gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
_MOST_OPS = 500_000
# Under XLA and on a GPU these give NaN for inputs that they refuse on a CPU.
_NAN_FOR_AN_ERROR = ("SparseSoftmaxCrossEntropyWithLogits", "Cholesky", "MatrixInverse", "MatrixSolve")
Values = dict[Any, Any]  # By `identity`.


@dataclass(frozen=True)
class Held:
    """Stands in for a variable's handle. A replay reads it, and never writes."""

    value: Any


class Replay:
    def __init__(self) -> None:
        self.blamer = Blamer()
        self.shelf = Shelf(self.blamer)
        self.met_compiled_code = False
        self._ops_run = 0
        self._by_name: dict[str, Any] = {}

    def run(self, ops: Collection[Any], values: Values, results: Sequence[Any]) -> list[Any]:
        """Run a graph's ops as they were made, and keep each value only while it is needed."""
        uses = Counter(map(identity, (*results, *(tensor for op in ops for tensor in op.inputs))))
        for op in _in_order(ops):
            if op.outputs and identity(op.outputs[0]) not in values:
                inputs = (values[identity(tensor)] for tensor in op.inputs)
                values.update(
                    zip(map(identity, op.outputs), self._execute(op, [*inputs], values), strict=False)
                )
            uses.subtract(map(identity, op.inputs))
            for key in {*map(identity, (*op.inputs, *op.outputs))} & values.keys():
                if uses[key] <= 0:
                    values[key] = released(values[key])
        return [values[identity(result)] for result in results]

    def give(self, tensor: Any, value: Any, values: Values) -> None:
        """Supply a value that cannot be computed again."""
        values[identity(tensor)] = Held(value) if tensor.dtype == tf.resource else value
        if tensor.dtype != tf.resource:
            self.blamer.see(tensor.op.type, [], [value], lambda: self._culprit(tensor.op, values))
            values[identity(tensor)] = self.shelf.put(value)

    def call(self, body: Any, inputs: Sequence[Any]) -> list[Any]:
        self.met_compiled_code |= tf_private.is_compiled(body)
        values = dict(zip(map(identity, body.inputs), inputs, strict=False))
        return self.run(needed_for(body.outputs), values, body.outputs)

    def _execute(self, op: Any, inputs: list[Any], values: Values) -> list[Any]:
        self._ops_run += 1
        if self._ops_run > _MOST_OPS:
            raise KnownLimit("the step is too long to replay")
        self._by_name[op.name] = op
        bodies = function_attributes(op)
        if bodies == ["f"]:
            return self.call(tf_private.function_graph(op, "f"), inputs)
        if bodies == ["body"]:
            condition, body = tf_private.function_graph(op, "cond"), tf_private.function_graph(op, "body")
            while self.call(condition, inputs)[0]:
                inputs = self.call(body, inputs)
            return inputs
        if bodies:
            return self.call(tf_private.function_graph(op, bodies[0 if inputs[0] else 1]), inputs[1:])
        if op.type in IDENTITIES:
            return inputs
        inputs = [*map(self.shelf.take, inputs)]
        if op.type == "Const":
            outputs = [tf.constant(tf.make_ndarray(op.get_attr("value")), op.outputs[0].dtype)]
        elif any(isinstance(one, Held) for one in inputs):
            outputs, inputs = _read(op, inputs), []
        elif op.type in PYTHON_WITH_STATE or any(one.dtype == tf.resource for one in op.outputs):
            raise KnownLimit(f"{op.type} cannot be run again")  # The user's code, or state of theirs.
        else:
            try:
                outputs = tf_private.run_op(op.type, len(op.outputs), inputs, _attributes(op))
            except tf.errors.InvalidArgumentError as error:
                if op.type not in _NAN_FOR_AN_ERROR:
                    raise
                raise Refused(self._culprit(op, values), error) from None
        self.blamer.see(op.type, inputs, outputs, lambda: self._culprit(op, values))
        return [*map(self.shelf.put, outputs)]

    def _culprit(self, op: Any, values: Values) -> Culprit:
        forward = self._forward_op(op)
        blamed = op if forward is None else forward
        inputs, outputs = (
            [summary_of(values.get(identity(one))) for one in tensors]
            for tensors in (blamed.inputs, blamed.outputs)
        )
        backward = forward is not None or "gradient_tape/" in op.name or _GRADIENT_SCOPE.search(op.name)
        found = [one for one in inputs if one is not None]
        return Culprit(
            blamed.type,
            place_in_graph(blamed),
            "backward" if backward else "forward",
            blamed.name,
            found,
            outputs,
        )

    def _forward_op(self, op: Any) -> Any | None:
        if (forward := forward_op_of(op)) is not None:
            return forward
        named = _GRADIENT_SCOPE.search(op.name)
        return self._by_name.get(named[1]) if named else None


def _in_order(ops: Collection[Any]) -> list[Any]:
    """As they were made, so that no result lives longer than it did. A rewired op waits for its inputs."""
    wanted = set(ops)
    results = [op.outputs[0] for op in sorted(wanted, key=tf_private.op_position)]
    return [op for op in needed_for(results, lambda op: op not in wanted) if op in wanted]


def variable_type(handle: Any) -> Any | None:
    """The type of the variable behind a handle, or None if it is another kind of resource."""
    dtype = tf_private.resource_dtype(handle)
    return dtype if dtype is not None and (dtype.is_numeric or dtype.is_bool) else None


def _read(op: Any, inputs: list[Any]) -> list[Any]:
    value = inputs[0].value
    if op.type == "ReadVariableOp":
        return [tf.identity(value)]
    if op.type == "ResourceGather":
        return [tf.gather(value, inputs[1], batch_dims=op.get_attr("batch_dims"))]
    if op.type == "VariableShape":
        return [tf.shape(value, op.outputs[0].dtype)]
    raise KnownLimit(f"{op.type} cannot be run again")


def _attributes(op: Any) -> tuple[Any, ...]:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(one) for one in value]
        if hasattr(value, "unknown_rank"):
            return None if value.unknown_rank else tf.TensorShape(value).as_list()
        return value.as_datatype_enum if isinstance(value, tf.DType) else value

    return tuple(
        part for attribute in op.op_def.attr for part in (attribute.name, plain(op.get_attr(attribute.name)))
    )
