import subprocess
import sys

import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from gradviz.engine.ops import walks

DIAMOND = {"a": "bc", "b": "d", "c": "de", "d": "", "e": "a"}
graphs = st.lists(st.lists(st.integers(0, 7), max_size=4), min_size=8, max_size=8)


def names(ops):
    return [op.name for op in ops]


def test_reach_gives_each_item_once_and_the_nearest_first():
    assert "".join(walks.reach("aa", DIAMOND.get)) == "abcde"


def test_reach_yields_an_item_before_it_asks_for_its_neighbours():
    known = {}
    for item in walks.reach("a", known.__getitem__):
        known[item] = DIAMOND[item]
    assert known == DIAMOND


@given(graphs)
def test_the_dependency_order_is_that_of_a_recursive_search(needs):
    expected, seen = [], set()

    def visit(item):
        if item not in seen:
            seen.add(item)
            for need in needs[item]:
                visit(need)
            expected.append(item)

    visit(3)
    visit(0)
    assert walks.in_dependency_order([3, 0], needs.__getitem__) == expected
    assert set(walks.reach([3, 0], needs.__getitem__)) == seen


def test_a_long_chain_does_not_exhaust_the_stack():
    def before(number):
        return [number - 1] if number else []

    assert walks.in_dependency_order([20_000], before) == list(range(20_001))
    assert sum(1 for _ in walks.reach([20_000], before)) == 20_001


def test_a_graph_is_walked_both_ways():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, name="x")
        copy = tf.identity(x, name="copy")
        with tf.control_dependencies([tf.no_op(name="first")]):
            y = tf.exp(copy, name="y")
        tf.shape(y, name="shape")
    assert sorted(names(walks.executed([y], ()))) == ["copy", "first", "x", "y"]
    assert sorted(names(walks.executed([y.op], [copy, y]))) == ["first", "y"]
    assert not walks.executed([y], [y])
    assert sorted(names(walks.downstream([x]))) == ["copy", "y"]
    assert names(walks.consumers_through([x], lambda op: op.type == "Identity")) == ["copy"]
    assert names(walks.needed_for([y])) == ["x", "copy", "y"]
    assert names(walks.needed_for([y], lambda op: op is copy.op)) == ["copy", "y"]


def test_the_source_of_one_of_several_copies_is_its_own():
    with tf.Graph().as_default():
        given = [tf.constant(1.0), tf.constant(2.0)]
        copy = tf.identity(tf.identity_n(given)[1])
    assert walks.source_before(copy, ("Identity", "IdentityN")) is given[1]


def test_an_old_loop_is_ordered_from_its_entry():
    with tf.Graph().as_default() as graph:
        entry = tf.raw_ops.Enter(data=tf.constant(1.0), frame_name="loop")
        merged = tf.raw_ops.Merge(inputs=[entry, entry])[0]
        merged.op._update_input(1, tf.raw_ops.NextIteration(data=merged))
    ordered = walks.in_flow_order(reversed(graph.get_operations()))
    assert [op.type for op in ordered] == ["Const", "Enter", "Merge", "NextIteration"]


def test_nodes_are_followed_by_name():
    definition = tf.compat.v1.GraphDef()
    for name, inputs in {"a": ["missing"], "b": ["a:1"], "c": ["^b"], "apart": []}.items():
        definition.node.add(name=name, op="NoOp", input=inputs)
    assert walks.ancestors({node.name: node for node in definition.node}, ["c:0", ""]) == {"a", "b", "c"}
    assert walks.descendants(definition.node, ["b"]) == {"b", "c"}


def test_functions_are_followed_however_they_are_called():
    definition = tf.compat.v1.GraphDef()
    bodies = {name: definition.library.function.add() for name in ("outer", "branch", "old", "unused")}
    for name, body in bodies.items():
        body.signature.name = name
    definition.node.add(name="call", op="PartitionedCall").attr["f"].func.name = "outer"
    bodies["outer"].node_def.add(name="case", op="Case").attr["branches"].list.func.add(name="branch")
    bodies["branch"].node_def.add(name="by_name", op="old")
    bodies["old"].node_def.add(name="again", op="outer")
    bodies["unused"].node_def.add(name="never", op="NoOp")
    functions = walks.functions_of(definition)
    assert names(walks.with_called_nodes(definition.node, functions)) == ["call", "case", "by_name", "again"]
    assert names(walks.function_nodes(["missing", "unused"], functions)) == ["never"]
    assert len(walks.all_nodes(definition)) == 5


def test_the_walks_do_not_import_tensorflow():
    code = "import sys, gradviz.engine.ops.walks; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
