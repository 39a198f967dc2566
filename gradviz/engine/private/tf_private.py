"""TensorFlow's private names. `tests/engine/test_private.py` fails plainly when an upgrade moves one."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.python import pywrap_tfe
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.distribute import distribute_utils
from tensorflow.python.distribute.values import PerReplica
from tensorflow.python.eager import backprop, context, execute, record
from tensorflow.python.framework import (
    auto_control_deps_utils,
    config,
    op_callbacks,
    op_def_library,
    op_def_registry,
    ops,
)
from tensorflow.python.ops import (
    control_flow_util,
    control_flow_util_v2,
    gradients_impl,
    handle_data_util,
    resource_variable_ops,
)
from tensorflow.python.saved_model import save_context
from tensorflow.python.util import tf_decorator, tf_stack

Tensor = Any
EagerTensor = ops.EagerTensor
ResourceVariable = resource_variable_ops.ResourceVariable

PUBLIC_GRADIENTS_FILE = gradients_impl.__file__
TRACKING_PREFIX = "_self_"  # Of the attributes in which a `tf.Module` tracks its others.

stop_recording = record.stop_recording
is_recording = record.could_possibly_record
eager_mode = context.eager_mode
is_saving = save_context.in_save_context
mapped_stack = tf_stack.extract_stack  # With AutoGraph's lines turned back into the user's.
set_tape_backward_function = pywrap_tfe.TFE_Py_RegisterGradientFunction
per_replica = PerReplica
op_definition = op_def_registry.get
with_signature_of = tf_decorator.make_decorator
xla_barrier = gen_xla_ops.xla_optimization_barrier
is_deterministic = config.is_op_determinism_enabled


def as_if_saving() -> Any:
    """Functions are traced anew in this block, as they are for a SavedModel."""
    return nullcontext() if is_saving() else save_context.save_context(tf.saved_model.SaveOptions())


def new_variable(value: Any, any_shape: bool = False) -> Any:
    """A variable that no strategy, creator scope or collection hears of."""
    shape = tf.TensorShape(None) if any_shape else None
    variable = ResourceVariable(value, trainable=False, name="gradviz_probe", shape=shape)
    variable.handle.gradviz_is_ours = True
    return variable


def is_ours(handle: Any) -> bool:
    """Whether it is that of a `new_variable`."""
    return hasattr(handle, "gradviz_is_ours")


def has_op_callbacks() -> bool:
    return bool(context.context().op_callbacks)


def set_op_callback(callback: Any, wanted: bool) -> None:
    """For this thread alone. A replica's thread is handed its caller's list, so this makes a new one."""
    state = context.context()._thread_local_data
    others = [other for other in state.op_callbacks if other != callback]
    state.op_callbacks = [callback, *others]  # First, because each is given what the one before returned.
    op_callbacks.add_op_callback(callback)
    if not wanted:
        op_callbacks.remove_op_callback(callback)


@contextmanager
def only_op_callback(callback: Any) -> Iterator[None]:
    """Hide this thread's ops from all other callbacks, such as that of `enable_check_numerics`."""
    state = context.context()._thread_local_data
    others = [other for other in state.op_callbacks if other != callback]
    if others:
        state.op_callbacks = [other for other in state.op_callbacks if other == callback]
    try:
        yield
    finally:
        for other in others:
            op_callbacks.add_op_callback(other)


def eager_device() -> str:
    """That of the `tf.device` block around an eager call, if any."""
    return str(context.context().device_name or "")


def written_handles(op: Any) -> list[Any]:
    """The resources that an op, or a branch, loop or function inside it, may change."""
    return list(auto_control_deps_utils.get_read_write_resource_inputs(op)[1])


def replace_input(op: Any, place: int, tensor: Any) -> None:
    op._update_input(place, tensor)


def element_count(tensor: Any) -> int:
    """Of an eager tensor, without building its shape."""
    return int(tensor._num_elements())


def plain_variable(source: Any) -> Any | None:
    """The TensorFlow variable behind a Keras, auto-casting or mirrored one, or behind a TF1 reference."""
    # Not `isinstance`: this sees any object of the user's, and must run none of its code.
    kind = type(source)
    if issubclass(kind, tf.Variable):
        inner = getattr(source, "_variable", getattr(source, "_primary", None))
        return source if inner is None else plain_variable(inner)
    if kind.__module__.startswith("keras.") and kind.__name__.endswith("Variable"):
        return plain_variable(source._value)
    if issubclass(kind, ops.SymbolicTensor) and source.op.type in ("VariableV2", "Variable", "VarHandleOp"):
        keys = ("variables", "trainable_variables", "local_variables")
        listed = (variable for key in keys for variable in source.graph.get_collection(key))
        return next((variable for variable in listed if variable.op is source.op), None)
    return None


def replicas_of(variable: Any) -> list[Any]:
    """Each replica's copy of a variable, which is the first of them."""
    container = distribute_utils.value_container(variable)
    return list(container.values) if isinstance(container, tf.distribute.DistributedValues) else [variable]


def evaluated(loss: Any) -> Any:
    """`get_variable` collects a regulariser as an object that stands for its tensor."""
    return getattr(loss, "_master_tensor", loss)


@functools.lru_cache(4096)
def original_line(file: str, line: int) -> tuple[str, int]:
    """For a line of AutoGraph's code. Stacks map these back only on the thread that called that code."""
    factories = (
        version
        for versions in list(autograph._TRANSPILER._cache._cache.values())
        for version in versions.values()
    )
    origin = next(filter(None, (factory.source_map.get((file, line)) for factory in factories)), None)
    return (origin.loc.filename, origin.loc.lineno) if origin else (file, line)


def is_variable_spec(spec: Any) -> bool:
    return isinstance(spec, resource_variable_ops.VariableSpec)


def is_result_of_assignment(source: Any) -> bool:
    return type(source).__name__ == "_UnreadVariable"


def optimizer_variables(optimizer: Any) -> list[Any]:
    """The variables that a Keras 3 optimizer was built on."""
    return list(getattr(optimizer, "_trainable_variables", ()))


def old_learning_rate(optimizer: Any) -> Any | None:
    """The rate of a TF1 optimizer, or of one from `tf_keras.optimizers.legacy`."""
    if hasattr(optimizer, "_decayed_lr"):
        return optimizer._decayed_lr(tf.float32) if "learning_rate" in optimizer._hyper else None
    rates = (
        getattr(optimizer, name, None) for name in ("_learning_rate", "_lr", "_learning_rate_tensor", "_lr_t")
    )
    return next((rate for rate in rates if rate is not None and not callable(rate)), None)


def v1_loss_scale(optimizer: Any) -> Any:
    return optimizer._loss_scale()


def is_compiled(graph: Any) -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(graph))


def in_v1_control_flow(op: Any) -> bool:
    return op._get_control_flow_context() is not None


def run_after(op: Any, earlier: Any) -> None:
    op._add_control_input(earlier)


def orders_side_effects(graph: Any) -> bool:
    """Whether the graph runs stateful ops in program order, and tells `TRACE_END` when it is done."""
    return getattr(graph, "experimental_acd_manager", None) is not None


def leave_unordered(op: Any) -> None:
    """Exempt a stateful op from its function's program order."""
    op.graph.experimental_acd_manager.run_independently(op)


def order_inputs(graph: Any) -> None:
    """A function takes its call-time captures last, but a capture at its trace's end lands after them."""
    last = tf.nest.flatten(graph.deferred_internal_captures, expand_composites=True)
    moved = set(map(id, last))
    graph.inputs = [tensor for tensor in graph.inputs if id(tensor) not in moved] + last


def replica_number() -> int:
    return int(getattr(threading.current_thread(), "replica_id", 0))


def replica_graph() -> Any | None:
    """The graph in which `strategy.run` started this thread. Replicas can meet only there."""
    return getattr(threading.current_thread(), "graph", None)


def host_array(tensor: Any) -> Any:
    """The tensor's own memory where it is on the CPU, so do not keep or change it."""
    return tensor._numpy_internal()


def tensor_id(tensor: Any) -> int:
    """An eager tensor's number. Later tensors have higher ones."""
    return int(tensor._id)


def op_position(op: Any) -> int:
    """How many ops its graph held once this one was added."""
    return int(op._id) - 1


def name_scope_now() -> str:
    return str(context.context().scope_name or "")


def watches_variables(tape: Any) -> bool:
    return bool(tape._watch_accessed_variables)


def is_spent(tape: Any) -> bool:
    return tape._tape is None


def gradient_function(op_type: str) -> Any:
    """Raises LookupError if none is registered, and returns None for an op declared to have none."""
    return ops._gradient_registry.lookup(op_type)


def forward_op(op: Any) -> Any | None:
    """The op that `tf.gradients` was differentiating when it made this one."""
    return op._original_op


def traced_graph(op: Any, attribute: str) -> Any | None:
    """The body of a call, branch or loop as it was traced, with its lines, if that is kept."""
    kept = {"then_branch": "_true_graph", "else_branch": "_false_graph"}.get(attribute, f"_{attribute}_graph")
    if getattr(op, kept, None) is not None:
        return getattr(op, kept)
    name, graph = op.get_attr(attribute).name, op.graph
    while graph is not None and graph._get_function(name) is None:
        graph = getattr(graph, "outer_graph", None)
    return None if graph is None else getattr(graph._get_function(name), "graph", None)


def function_graph(op: Any, attribute: str) -> Any:
    """One from an imported graph is only a definition, and is rebuilt without lines."""
    return traced_graph(op, attribute) or control_flow_util_v2.get_func_graph(
        op, None, op.get_attr(attribute).name
    )


def function_definition(name: str) -> Any | None:
    """Of a function that has run eagerly."""
    return context.context().get_function_def(name) if context.context().has_function(name) else None


def add_call(function: str, name: str, inputs: list[Any], dtypes: list[Any], traced: Any | None) -> Any:
    """Add to the default graph a call of a function that its library lacks."""
    attributes = {"f": AttrValue(func={"name": function})}
    for key, types in (("Tin", [tensor.dtype for tensor in inputs]), ("Tout", dtypes)):
        attributes[key] = AttrValue(list={"type": [dtype.as_datatype_enum for dtype in types]})
    if traced is not None:
        read_only = auto_control_deps_utils.get_read_only_resource_input_indices_graph(traced)
        attributes[auto_control_deps_utils.READ_ONLY_RESOURCE_INPUTS_ATTR] = AttrValue(list={"i": read_only})
    graph = tf.compat.v1.get_default_graph()
    op = graph._create_op_internal("StatefulPartitionedCall", inputs, dtypes, name=name, attrs=attributes)
    keep_function_graph(op, traced)
    return op


def input_gradients(
    op_type: str,
    attributes: tuple[Any, ...],
    inputs: list[Any],
    outputs: list[Any],
    upstream: list[Any],
    skipped: tuple[int, ...],
) -> list[Any]:
    """One op's part of a backward pass, as a tape would run it. Raises LookupError if it has no gradient."""
    found = backprop._gradient_function(
        op_type, attributes, len(inputs), inputs, outputs, upstream, skipped, None
    )
    return list(found) if isinstance(found, list | tuple) else [found]


def keep_function_graph(op: Any, graph: Any) -> None:
    op._f_graph = graph


def resource_dtype(handle: Any) -> Any | None:
    held = _resource_content(handle)
    return None if held is None else tf.as_dtype(held.dtype)


def resource_shape(handle: Any) -> Any:
    return tf.TensorShape(getattr(_resource_content(handle), "shape", None))


def _resource_content(handle: Any) -> Any | None:
    data = (
        handle_data_util.get_resource_handle_data(handle)
        if tf.is_symbolic_tensor(handle)
        else handle._handle_data
    )
    return data.shape_and_type[0] if data is not None and len(data.shape_and_type) == 1 else None


def run_op(op_type: str, outputs: int, inputs: list[Any], attributes: tuple[Any, ...]) -> list[Any]:
    return list(execute.quick_execute(op_type.encode(), outputs, inputs, attributes, context.context()) or ())


def add_op(op_type: str, name: str, inputs: list[Any], attributes: dict[str, Any]) -> Any:
    """Add to the default graph an op that ran eagerly, from its flat inputs and its callback's attributes."""
    definition, rest = op_definition(op_type), list(inputs)
    lists = [argument for argument in definition.input_arg if argument.number_attr or argument.type_list_attr]
    length = (len(inputs) - len(definition.input_arg)) // max(1, len(lists)) + 1
    arguments: dict[str, Any] = {}
    for argument in definition.input_arg:
        arguments[argument.name] = [rest.pop(0) for _ in range(length)] if argument in lists else rest.pop(0)
        for inferred in (argument.type_attr, argument.number_attr, argument.type_list_attr):
            attributes = {key: value for key, value in attributes.items() if key != inferred}
    arguments |= {key: value for key, value in attributes.items() if value is not None}
    for attribute in definition.attr:  # A generated function leaves out what it was not given.
        kind = attribute.default_value.WhichOneof("value")
        if attributes.get(attribute.name, 0) is None and kind in ("i", "f", "b", "s", "type"):
            arguments[attribute.name] = getattr(attribute.default_value, kind)
    return op_def_library._apply_op_helper(op_type, name=name, **arguments)[2]


@contextmanager
def unfinalized(graph: Any) -> Iterator[None]:
    was_finalized = graph.finalized
    graph._unsafe_unfinalize()
    try:
        yield
    finally:
        if was_finalized:
            graph.finalize()
