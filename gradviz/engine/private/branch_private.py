"""The private names of TensorFlow that building a branch by hand needs. Each has a test."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import atomic_function
from tensorflow.python.framework import auto_control_deps_utils, func_graph
from tensorflow.python.ops import control_flow_util_v2


def trace(name: str, body: Callable[[], Any]) -> Any:
    """The graph of one side of a branch, with its side effects in program order."""
    graph = control_flow_util_v2.CondBranchFuncGraph(name, collections={})
    return func_graph.func_graph_from_py_func(name, body, [], {}, func_graph=graph)


def definition_of(graph: Any) -> Any:
    """A `FunctionDef` to change, without what is noted of its arguments by their places."""
    draft = atomic_function.from_func_graph(f"{graph.name}_draft", graph, {})
    definition = draft.definition
    definition.signature.name = graph.name
    for noted in ("arg_attr", "resource_arg_unique_id"):
        definition.ClearField(noted)
    return definition


def add_function(definition: Any, traced: Any) -> str:
    """Add it to the default graph's library, with the functions that `traced` calls. Return its name."""
    name, called = definition.signature.name, list(traced._functions.values())
    context.context().add_function_def(definition)
    function = atomic_function.AtomicFunction(name, context.context(), None, called)
    tf.compat.v1.get_default_graph()._add_function_recursive(function)
    return str(name)


def add_if(
    condition: Any,
    inputs: list[Any],
    names: Sequence[str],
    bodies: Sequence[Any],
    is_whole: bool,
    is_light: bool,
) -> Any:
    """`names` are the functions that were made of `bodies`. Only what those write counts as written.

    `is_light` asks for the executor that tf.data uses, which only a CPU has.
    """
    graph, results = (
        tf.compat.v1.get_default_graph(),
        list(zip(*(body.outputs for body in bodies), strict=True)),
    )
    written = set()
    for body in bodies:
        only_read = auto_control_deps_utils.get_read_only_resource_input_indices_graph(body)
        written |= {id(outer) for at, outer in enumerate(body.external_captures) if at not in only_read}
    read = [
        at for at, tensor in enumerate(inputs, 1) if tensor.dtype == tf.resource and id(tensor) not in written
    ]
    shapes = [
        first.shape.most_specific_compatible_shape(second.shape).as_proto() for first, second in results
    ]
    attributes = {
        "Tcond": AttrValue(type=tf.bool.as_datatype_enum),
        "Tin": AttrValue(list={"type": [tensor.dtype.base_dtype.as_datatype_enum for tensor in inputs]}),
        "Tout": AttrValue(list={"type": [first.dtype.as_datatype_enum for first, _ in results]}),
        "then_branch": AttrValue(func={"name": names[0]}),
        "else_branch": AttrValue(func={"name": names[1]}),
        "output_shapes": AttrValue(list={"shape": shapes}),
        auto_control_deps_utils.READ_ONLY_RESOURCE_INPUTS_ATTR: AttrValue(list={"i": read}),
    }
    for side, body in zip(("then_branch", "else_branch"), bodies, strict=True):
        # It starts in a fraction of the time. With a branch inside, it could wait for its own thread.
        if is_light and not any(op.type.endswith("If") for op in body.get_operations()):
            attributes[side].func.attr["_executor"].s = b"SINGLE_THREADED_EXECUTOR"
    has_state = any(tensor.dtype == tf.resource for tensor in inputs) or any(
        op.op_def.is_stateful for body in bodies for op in body.get_operations()
    )
    op = graph._create_op_internal(
        "If" if has_state or getattr(graph, "is_control_flow_graph", False) else "StatelessIf",
        [condition, *inputs],
        [first.dtype for first, _ in results],
        name="branch",
        attrs=attributes,
    )
    control_flow_util_v2.maybe_set_lowering_attr(op, False if is_whole else None)
    return op
