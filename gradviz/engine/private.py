"""TensorFlow's private names. `tests/engine/test_private.py` fails plainly when an upgrade moves one."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.function.polymorphism.function_cache import FunctionCache
from tensorflow.python import pywrap_tfe
from tensorflow.python.client.session import BaseSession
from tensorflow.python.distribute.values import PerReplica
from tensorflow.python.eager import backprop, context, execute, record
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import op_callbacks, op_def_registry, ops
from tensorflow.python.framework.auto_control_deps import AutomaticControlDependencies
from tensorflow.python.ops import (
    clip_ops,
    control_flow_util,
    control_flow_util_v2,
    gradients_impl,
    gradients_util,
    handle_data_util,
    resource_variable_ops,
)
from tensorflow.python.saved_model import save, save_context, signature_serialization
from tensorflow.python.util import tf_stack

Tensor = Any
EagerTensor = ops.EagerTensor
ResourceVariable = resource_variable_ops.ResourceVariable

# What the hooks replace, as (owner, attribute).
TAPE_GRADIENT = (backprop.GradientTape, "gradient")
TAPE_WATCH = (backprop.GradientTape, "watch")
TAPE_START = (backprop.GradientTape, "_push_tape")
TAPE_STOP = (backprop.GradientTape, "_pop_tape")
GRAPH_GRADIENTS = (gradients_util, "_GradientsHelper")
TRACE_END = (AutomaticControlDependencies, "__exit__")
FUNCTION_CALL = (ConcreteFunction, "_call_flat")
FUNCTION_LOOKUP = (FunctionCache, "lookup")
FUNCTION_ADD = (FunctionCache, "add")
GET_CONCRETE = (Function, "_get_concrete_function_garbage_collected")
SAVE_CHILDREN = (save._AugmentedGraphView, "list_children")
SAVE_SIGNATURES = (signature_serialization, "canonicalize_signatures")
SESSION_RUN = (BaseSession, "_do_run")
SESSION_CALLABLE = (BaseSession, "make_callable")
SESSION_CALLABLE_FROM_OPTIONS = (BaseSession, "_make_callable_from_options")
GRAPH_EXPORT = (ops.Graph, "_as_graph_def")
TENSOR_TO_NUMPY = (ops._EagerTensorBase, "_numpy")
CLIP_MODULE = clip_ops
PUBLIC_GRADIENTS_FILE = gradients_impl.__file__
TAPE_BACKWARD_FUNCTION = backprop._gradient_function

# In Keras 3 and tf_keras, as (module, class).
KERAS_OPTIMIZER = ("keras.src.optimizers.base_optimizer", "BaseOptimizer")
KERAS_BACKEND_OPTIMIZER = ("keras.src.backend.tensorflow.optimizer", "TFOptimizer")
KERAS_OPERATION = ("keras.src.ops.operation", "Operation")
TF_KERAS_OPTIMIZER = ("tf_keras.src.optimizers.optimizer", "Optimizer")
TF_KERAS_OLD_OPTIMIZER = ("tf_keras.src.optimizers.legacy.optimizer_v2", "OptimizerV2")
TF_KERAS_SCALERS = (
    ("tf_keras.src.mixed_precision.loss_scale_optimizer", "LossScaleOptimizer"),
    ("tf_keras.src.mixed_precision.loss_scale_optimizer", "LossScaleOptimizerV3"),
)
# Their methods.
CLIP_GRADIENTS = "_clip_gradients"
KERAS_UPDATE = "_backend_update_step"
KERAS_SUM_REPLICAS = "_all_reduce_sum_gradients"
TF_KERAS_UPDATE = "_internal_apply_gradients"
TF_KERAS_OLD_TRANSFORM = "_transform_gradients"
V1_SCALE_LOSS = "_scale_loss"

stop_recording = record.stop_recording
eager_mode = context.eager_mode
is_saving = save_context.in_save_context
mapped_stack = tf_stack.extract_stack  # With AutoGraph's lines turned back into the user's.
set_tape_backward_function = pywrap_tfe.TFE_Py_RegisterGradientFunction
per_replica = PerReplica
op_definition = op_def_registry.get


def new_variable(value: Any, any_shape: bool = False) -> Any:
    """A variable that no strategy, creator scope or collection hears of."""
    shape = tf.TensorShape(None) if any_shape else None
    return ResourceVariable(value, trainable=False, name="gradviz_probe", shape=shape)


def set_op_callback(callback: Any, wanted: bool) -> None:
    """For this thread alone. A replica's thread is handed its caller's list, so this makes a new one."""
    state = context.context()._thread_local_data
    state.op_callbacks = list(state.op_callbacks)
    op_callbacks.add_op_callback(callback)
    if not wanted:
        op_callbacks.remove_op_callback(callback)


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
        listed = (one for key in keys for one in source.graph.get_collection(key))
        return next((one for one in listed if one.op is source.op), None)
    return None


def is_result_of_assignment(source: Any) -> bool:
    return type(source).__name__ == "_UnreadVariable"


def imported_class(place: tuple[str, str]) -> Any | None:
    return getattr(sys.modules.get(place[0]), place[1], None)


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


def order_inputs(graph: Any) -> None:
    """A function takes its call-time captures last, but a capture at its trace's end lands after them."""
    last = tf.nest.flatten(graph.deferred_internal_captures, expand_composites=True)
    moved = set(map(id, last))
    graph.inputs = [tensor for tensor in graph.inputs if id(tensor) not in moved] + last


def keep_cond_whole(op: Any) -> None:
    """A lowered cond adds Switch and Merge ops, which slow the executor down for the whole graph."""
    op._set_attr("_lower_using_switch_merge", AttrValue(b=False))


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


def function_graph(op: Any, attribute: str) -> Any:
    """The body of a call, branch or loop: as it was traced if that is kept, else rebuilt without lines."""
    kept = {"then_branch": "_true_graph", "else_branch": "_false_graph"}.get(attribute, f"_{attribute}_graph")
    if getattr(op, kept, None) is not None:
        return getattr(op, kept)
    name, graph = op.get_attr(attribute).name, op.graph
    while graph._get_function(name) is None:
        graph = graph.outer_graph
    function = graph._get_function(name)  # One from an imported graph is only a definition.
    return (
        function.graph if hasattr(function, "graph") else control_flow_util_v2.get_func_graph(op, None, name)
    )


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


@contextmanager
def unfinalized(graph: Any) -> Iterator[None]:
    was_finalized = graph.finalized
    graph._unsafe_unfinalize()
    try:
        yield
    finally:
        if was_finalized:
            graph.finalize()
