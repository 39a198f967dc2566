"""Fails plainly when an upgrade moves a private name that the hooks replace or call."""

import importlib
import inspect

import keras
import pytest
import tensorflow as tf

from gradviz.engine import private

HOOKED = {
    "TAPE_GRADIENT": ["self", "target", "sources", "output_gradients", "unconnected_gradients"],
    "TAPE_WATCH": ["self", "tensor"],
    "TAPE_START": ["self"],
    "TAPE_STOP": ["self"],
    "GRAPH_GRADIENTS": ["ys", "xs", "grad_ys"],
    "TRACE_END": ["self"],
    "FUNCTION_CALL": ["self", "tensor_inputs", "captured_inputs"],
    "FUNCTION_LOOKUP": ["self", "function_type", "context"],
    "FUNCTION_ADD": ["self", "fn", "context"],
    "GET_CONCRETE": ["self"],
    "SAVE_CHILDREN": ["self", "obj"],
    "SAVE_SIGNATURES": ["signatures"],
    "SESSION_RUN": ["self", "handle", "target_list", "fetch_list", "feed_dict"],
    "SESSION_CALLABLE": ["self", "fetches", "feed_list"],
    "SESSION_CALLABLE_FROM_OPTIONS": ["self", "callable_options"],
    "GRAPH_EXPORT": ["self"],
    "TENSOR_TO_NUMPY": ["self"],
}


@pytest.mark.parametrize("name", HOOKED)
def test_a_hooked_function_has_its_parameters(name):
    parameters = list(inspect.signature(getattr(*getattr(private, name))).parameters)
    assert parameters[: len(HOOKED[name])] == HOOKED[name]


@pytest.mark.parametrize(
    ("place", "methods"),
    [
        (private.KERAS_OPTIMIZER, ["apply", "scale_loss", private.CLIP_GRADIENTS]),
        (private.KERAS_BACKEND_OPTIMIZER, [private.KERAS_UPDATE, private.KERAS_SUM_REPLICAS]),
        (private.KERAS_OPERATION, ["symbolic_call"]),
        (private.TF_KERAS_OPTIMIZER, [private.CLIP_GRADIENTS, private.TF_KERAS_UPDATE]),
        (private.TF_KERAS_OLD_OPTIMIZER, [private.TF_KERAS_OLD_TRANSFORM, "_decayed_lr"]),
        *((scaler, ["get_scaled_loss"]) for scaler in private.TF_KERAS_SCALERS),
    ],
)
def test_a_keras_class_has_its_methods(place, methods):
    importlib.import_module(place[0])
    assert [name for name in methods if not hasattr(private.imported_class(place), name)] == []


def test_the_tapes_backward_function_gets_the_name_scope_last():
    parameters = list(inspect.signature(private.TAPE_BACKWARD_FUNCTION).parameters)
    assert (parameters[3:5], parameters[-1]) == (["inputs", "outputs"], "forward_pass_name_scope")


def test_an_ops_position_counts_the_graphs_ops():
    with tf.Graph().as_default() as graph:
        assert private.op_position((tf.constant(1.0) * 2).op) == graph.num_operations()


def test_variables_are_unwrapped_and_described():
    variable = keras.Variable([1.0, 2.0])
    plain = private.plain_variable(variable)
    assert plain is variable.value
    assert (private.resource_dtype(plain.handle), private.resource_shape(plain.handle)) == (tf.float32, [2])
    assert private.is_result_of_assignment(plain.assign([3, 4]))


def test_optimizers_give_their_variables_and_rates():
    variable, optimizer = keras.Variable(1.0), keras.optimizers.SGD()
    optimizer.build([variable])
    assert private.optimizer_variables(optimizer)[0] is variable
    old = tf.compat.v1.train.AdamOptimizer(0.5), tf.compat.v1.train.MomentumOptimizer(0.5, 0.9)
    assert [private.old_learning_rate(one) for one in old] == [0.5, 0.5]
