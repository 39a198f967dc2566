import itertools

import keras as keras3
import pytest
import tf_keras

from gradviz.engine.model.keras_model import layer_graph, name_variables
from gradviz.engine.private.keras_private import direct_sublayers, functional_calls


@pytest.fixture(params=[keras3, tf_keras], ids=["keras3", "tf_keras"])
def keras(request):
    return request.param


def describe(model):
    named = name_variables(model)
    graph = layer_graph(model, {id(weight): variable.name for variable, weight in named})
    return {variable.name: variable for variable, _ in named}, graph


def tower(keras, name):
    layers = [keras.layers.Dense(4, name="dense"), keras.layers.Dropout(0.5, name="drop")]
    return keras.Sequential([keras.Input((4,)), *layers], name=name)


def test_private_names_still_exist(keras):
    x = keras.Input((4,), name="x")
    dense = keras.layers.Dense(2)
    y = dense(x)
    model = keras.Model(x, y)
    assert direct_sublayers(model)[-1] is dense
    first, second = functional_calls(model)
    assert first.inputs == [] and first.outputs[0] is x
    assert second.operation is dense and second.inputs[0] is x and second.outputs[0] is y
    assert [call.operation.name for call in functional_calls(tower(keras, "a"))][1:] == ["dense", "drop"]


def test_nested_models_are_scopes_and_edges_reach_their_layers(keras):
    x = keras.Input((4,), name="x")
    frozen = tower(keras, "b")
    frozen.trainable = False
    y = keras.layers.BatchNormalization(name="norm")(frozen(tower(keras, "a")(x)))
    variables, graph = describe(keras.Model(x, y, name="outer"))
    assert [(name, variable.trainable) for name, variable in variables.items()] == [
        ("a/dense/kernel", True),
        ("a/dense/bias", True),
        ("b/dense/kernel", False),
        ("b/dense/bias", False),
        ("norm/gamma", True),
        ("norm/beta", True),
        ("norm/moving_mean", False),
        ("norm/moving_variance", False),
    ]
    assert (variables["a/dense/kernel"].shape, variables["a/dense/kernel"].dtype) == ((4, 4), "float32")
    path = ["x", "a/dense", "a/drop", "b/dense", "b/drop", "norm"]
    assert set(graph.edges) == set(itertools.pairwise(path))
    node = next(node for node in graph.nodes if node.id == "a/dense")
    assert (node.parent, node.kind, node.shape) == ("a", "Dense", "?×4")
    assert node.variables == ("a/dense/kernel", "a/dense/bias")


def test_a_shared_layer_appears_once_and_operations_are_nodes(keras):
    left, right = keras.Input((4,), name="left"), keras.Input((4,), name="right")
    shared = keras.layers.Dense(2, use_bias=False, name="shared")
    variables, graph = describe(keras.Model([left, right], shared(left) * shared(right)))
    assert list(variables) == ["shared/kernel"]
    assert set(graph.edges) == {("left", "shared"), ("right", "shared"), ("shared", graph.nodes[-1].id)}


def test_a_nested_functional_model_takes_each_input_at_its_own_place(keras):
    p, q = keras.Input((2,), name="p"), keras.Input((2,), name="q")
    inner = keras.Model([p, q], keras.layers.Add(name="sum")([p, q]), name="inner")
    a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
    _, graph = describe(keras.Model([a, b], keras.layers.Dense(1, name="head")(inner([a, b]))))
    assert set(graph.edges) == {
        ("a", "inner/p"),
        ("b", "inner/q"),
        ("inner/p", "inner/sum"),
        ("inner/q", "inner/sum"),
        ("inner/sum", "head"),
    }


def test_a_subclassed_model_has_a_tree_without_edges_or_metric_state(keras):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.gain = self.add_weight(name="gain", shape=(), initializer="ones")
            self.blocks = [keras.layers.Dense(2, use_bias=False, name="same") for _ in range(2)]
            self.tracker = keras.metrics.Mean()

        def call(self, x):
            return self.gain * self.blocks[1](self.blocks[0](x))

    model = Net()
    model(keras3.ops.ones((1, 3)))
    variables, graph = describe(model)
    assert list(variables) == ["gain", "same/kernel", "same_2/kernel"]
    assert graph.edges == ()
    assert sorted(name for node in graph.nodes for name in node.variables) == list(variables)


def test_an_unbuilt_model_stays_unbuilt(keras):
    model = keras.Sequential([keras.layers.Dense(2, name="a"), keras.layers.Dense(2, name="b")])
    variables, graph = describe(model)
    assert (variables, graph.edges, model.built) == ({}, (("a", "b"),), False)


def test_a_layer_with_sublayers_is_a_scope(keras):
    x = keras.Input((5, 4))
    variables, graph = describe(keras.Model(x, keras.layers.MultiHeadAttention(2, 2, name="look")(x, x)))
    assert "look/query/kernel" in variables and len(variables) == 8
    assert next(node.parent for node in graph.nodes if node.id == "look/query") == "look"
