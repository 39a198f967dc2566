"""Lets an update go on working in place, although the probe's branch reads the gradients and weights."""

from __future__ import annotations

import tensorflow as tf

from gradviz.engine.ops.placement import SCOPE
from gradviz.engine.private import tf_private
from gradviz.engine.private.tf_private import Tensor

_LARGE = 1 << 18  # Elements.
_MARK = "gradviz_in_place"  # Another step's ops of this name do not run where they stand either.


def consume_after(result: Tensor, first_later_op: int) -> None:
    """Make the later users of a branch's large inputs wait for it.

    An op overwrites its input only if nothing else still needs that. Else it allocates as much again.
    """
    for tensor in result.op.inputs:
        if (tensor.shape.num_elements() or 0) >= _LARGE:
            for op in tensor.consumers():
                if tf_private.op_position(op) > first_later_op:
                    tf_private.run_after(op, result.op)


def write_after(result: Tensor, first_later_op: int) -> None:
    """Make the later writes to variables depend on a branch's `result`.

    XLA orders ops by their data alone. It would copy every weight on every step, in case the branch ran
    after the update. The barrier that prevents this compiles to nothing.
    """
    graph = tf.compat.v1.get_default_graph()
    later = graph.get_operations()[first_later_op:]
    writes = (op for op in later if op.op_def.is_stateful and not op.name.startswith(SCOPE))
    written = {id(handle): handle for op in writes for handle in tf_private.written_handles(op)}
    values, users = [], []
    for handle in written.values():
        before = [op for op in handle.consumers() if tf_private.op_position(op) <= first_later_op]
        dtype = tf_private.resource_dtype(handle)
        if before and dtype is not None and dtype.is_floating:
            users.append(
                (handle, [op for op in handle.consumers() if op not in before and _MARK not in op.name])
            )
            with tf.control_dependencies(before):
                values.append(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype, name=_MARK))
    passed = tf_private.xla_barrier([*values, result]) if values else ()
    for (handle, after), value, same in zip(users, values, passed, strict=False):
        assignment = tf.raw_ops.AssignVariableOp(resource=handle, value=same, name=_MARK)
        # They are the graph's last ops, and have to run before the program's.
        tf_private.leave_unordered(value.op)
        tf_private.leave_unordered(assignment)
        for op in after:
            tf_private.run_after(op, assignment)
