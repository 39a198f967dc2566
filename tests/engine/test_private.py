"""Fails plainly when an upgrade moves a private name that the hooks replace or call."""

import inspect

import keras
import pytest
import tensorflow as tf
import tf_keras

from gradviz.engine.private import hook_places, tf_private

HOOKED = {
    "TAPE_GRADIENT": ["self", "target", "sources", "output_gradients", "unconnected_gradients"],
    "TAPE_WATCH": ["self", "tensor"],
    "TAPE_START": ["self"],
    "TAPE_STOP": ["self"],
    "GRAPH_GRADIENTS": ["ys", "xs", "grad_ys"],
    "TRACE_END": ["self"],
    "FUNCTION_CALL": ["self", "tensor_inputs", "captured_inputs"],
    "FUNCTION_DEFINE": ["args", "kwargs", "tracing_options"],
    "GET_CONCRETE": ["self"],
    "SAVE_CHILDREN": ["self", "obj"],
    "SAVE_SIGNATURES": ["signatures"],
    "SESSION_RUN": ["self", "handle", "target_list", "fetch_list", "feed_dict"],
    "SESSION_CALLABLE": ["self", "fetches", "feed_list"],
    "SESSION_CALLABLE_FROM_OPTIONS": ["self", "callable_options"],
    "GRAPH_EXPORT": ["self"],
    "TENSOR_TO_NUMPY": ["self"],
}


def hooked(place):
    return getattr(place.owner(), place.name)


@pytest.mark.parametrize("name", HOOKED)
def test_a_hooked_function_has_its_parameters(name):
    parameters = list(inspect.signature(hooked(getattr(hook_places, name))).parameters)
    assert parameters[: len(HOOKED[name])] == HOOKED[name]


def every_place(value):
    if isinstance(value, hook_places.HookPlace):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [place for part in parts for place in every_place(part)]


@pytest.mark.parametrize(
    "place",
    every_place([value for name, value in vars(hook_places).items() if name.isupper()]),
    ids=lambda one: one.path,
)
def test_each_hook_has_its_place(place):
    assert callable(hooked(place))


def test_the_tapes_backward_function_gets_the_name_scope_last():
    parameters = list(inspect.signature(hooked(hook_places.TAPE_BACKWARD)).parameters)
    assert (parameters[3:5], parameters[-1]) == (["inputs", "outputs"], "forward_pass_name_scope")


def test_an_ops_position_counts_the_graphs_ops():
    with tf.Graph().as_default() as graph:
        assert tf_private.op_position((tf.constant(1.0) * 2).op) == graph.num_operations()


def test_variables_are_unwrapped_and_described():
    variable = keras.Variable([1.0, 2.0])
    plain = tf_private.plain_variable(variable)
    assert plain is variable.value
    assert (tf_private.resource_dtype(plain.handle), tf_private.resource_shape(plain.handle)) == (
        tf.float32,
        [2],
    )
    assert tf_private.is_result_of_assignment(plain.assign([3, 4]))


def test_optimizers_give_their_variables_and_rates():
    variable, optimizer = keras.Variable(1.0), keras.optimizers.SGD()
    optimizer.build([variable])
    assert tf_private.optimizer_variables(optimizer)[0] is variable
    old = tf.compat.v1.train.AdamOptimizer(0.5), tf.compat.v1.train.MomentumOptimizer(0.5, 0.9)
    assert [tf_private.old_learning_rate(one) for one in old] == [0.5, 0.5]
    assert tf_private.old_learning_rate(tf_keras.optimizers.legacy.SGD(0.5)) == 0.5


def test_a_graph_tells_its_writes_and_can_be_rewired():
    variable = tf.Variable(1.0)

    def body(given):
        write = tf.raw_ops.AssignVariableOp(resource=given.handle, value=2.0)
        assert tf_private.written_handles(write) == [write.inputs[0]]
        result = tf.identity(3.0)
        tf_private.replace_input(result.op, 0, write.inputs[1])
        return result

    function = tf.function(body).get_concrete_function(variable)
    assert function(variable) == 2
    assert tf_private.is_variable_spec(function.structured_input_signature[0][0])


def test_the_eager_context_is_read():
    with tf.device("CPU:0"):
        assert tf_private.eager_device().endswith("CPU:0")
    assert (tf_private.element_count(tf.ones((2, 3))), tf_private.is_deterministic()) == (6, False)
