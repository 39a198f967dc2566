from itertools import pairwise

from gradviz.core.options import TrainOptions
from gradviz.engine.model.attention import wire_attention
from gradviz.engine.model.keras_model import graph_of, name_variables
from gradviz.engine.training.summary import summarise
from tests.engine.training.kit import both_keras, saved

UNNAMED = """
import keras

def build():
    x = keras.Input((3,))
    return keras.Model(x, keras.layers.Dense(1)(x))
"""
SUBCLASSED = """
import keras, numpy as np

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = keras.layers.Dense(2, name="first"), keras.layers.Dense(1, name="second")

    def call(self, x):
        return self.second(keras.ops.floor(self.first(x)))

def build():
    return Net(), np.ones((4, 3), "float32")
"""


@both_keras
def test_a_layer_holds_its_ops_and_each_op_its_variables(tmp_path, keras):
    given = keras.Input((3,), name="in")
    hidden = keras.layers.Activation("linear", name="same")(keras.layers.Dense(5, "relu", name="a")(given))
    model = keras.Model({"key": given}, keras.layers.Dense(1, use_bias=False, name="b")(hidden))
    summary = summarise(TrainOptions(model=saved(model, tmp_path)))
    nodes = summary.graph.nodes
    ops = [node for node in nodes if node.is_detail]
    assert [(one.parent, one.kind, one.variables, one.shape) for one in ops] == [
        ("a", "MatMul", ("a/kernel",), "?×5"),
        ("a", "BiasAdd", ("a/bias",), "?×5"),
        ("a", "Relu", (), "?×5"),
        ("b", "MatMul", ("b/kernel",), "?×1"),
    ]
    assert [(one.id, one.variables) for one in nodes if not one.is_detail] == [
        (name, ()) for name in ("in", "a", "same", "b")
    ]
    path = ["in", *(one.id for one in ops[:3]), "same", ops[3].id]
    assert set(summary.graph.edges) == set(pairwise(path))
    assert [one.node for one in summary.tensors if one.role == "input"] == ["in"]


def test_an_unnamed_input_goes_by_its_layer(tmp_path):
    (tmp_path / "net.py").write_text(UNNAMED)
    summary = summarise(TrainOptions(model=f"{tmp_path / 'net.py'}:build"))
    assert [one.id for one in summary.graph.nodes if not one.is_detail] == ["input_layer", "dense"]
    assert summary.placeholders[0].name == "input_layer"


def test_a_subclassed_model_gets_its_edges_and_its_own_ops(tmp_path):
    (tmp_path / "net.py").write_text(SUBCLASSED)
    graph = summarise(TrainOptions(model=f"{tmp_path / 'net.py'}:build")).graph
    names = {node.id: node.parent or node.kind for node in graph.nodes}
    between = [(names[source], names[target]) for source, target in graph.edges]
    assert [pair for pair in between if pair[0] != pair[1]] == [
        ("Input", "first"),
        ("first", "Floor"),
        ("Floor", "second"),
    ]


@both_keras
def test_all_of_attention_leads_through_its_output_layer(tmp_path, keras):
    given = keras.Input((3, 4), name="in")
    attended = keras.layers.MultiHeadAttention(2, 2, name="attention")(given, given)
    model = keras.Model(given, keras.layers.Dense(1, name="head")(attended))
    traced = summarise(TrainOptions(model=saved(model, tmp_path))).graph
    for graph in (traced, wire_attention(graph_of(model, name_variables(model)))):
        joined = {name for edge in graph.edges for name in edge} | {node.parent for node in graph.nodes}
        assert [node.id for node in graph.nodes if node.id not in joined] == []
        into_head = [source for source, target in graph.edges if "head" in target and "head" not in source]
        assert [source.partition(":")[0] for source in into_head] == ["attention/attention_output"]
