"""Ops inside layers, shapes on edges, and the way from a variable to the loss."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.ui.panels.graph.items import ShapeItem
from gradviz.ui.state.picture import compose
from gradviz.ui.state.wiring import Wiring
from tests.ui.driving import NONE, add_stream, click, double_click


def op(layer, kind, *variables, shape="?×8"):
    return Node(f"{layer}:{kind}", kind, kind, layer, variables, shape, is_detail=True)


OPS = (
    op("a", "MatMul", "a/w"),
    op("a", "Relu", shape="?×112×112×64"),
    op("q", "Mul"),
    op("q", "Round"),
    op("b", "MatMul", "b/w"),
    op("c", "MatMul", "c/w"),
)
LAYERS = tuple(Node(name, name, "Layer") for name in "aqbc")
GRAPH = Graph(
    (*LAYERS, *OPS, Node("side", "side", "Dense", variables=("side/w",))),
    (*pairwise(one.id for one in OPS), ("b:MatMul", "side")),
)
CUT = Finding("no_gradient", "error", "", "", "non_differentiable_op", ("a/w",), op="Round", node="q")
UNUSED = Finding("no_gradient", "warning", "", "", "unused", ("side/w",))


def paths(graph, name, findings, is_none=False, end=None):
    wiring = Wiring(graph)
    found = wiring.paths({name: wiring.holders[name]}, [name] * is_none, findings, end)
    return [{target for _, target in edges} for edges in (found.open, found.cut)]


@pytest.mark.parametrize(("findings", "end"), [([UNUSED], None), ([], "c")])
def test_a_path_leaves_out_branches_that_miss_the_loss(findings, end):
    assert paths(GRAPH, "b/w", findings, end=end) == [{"c:MatMul"}, set()]


def test_a_path_is_open_from_the_loss_back_to_the_cut():
    assert paths(GRAPH, "a/w", [CUT], is_none=True, end="c") == [
        {"b:MatMul", "c:MatMul"},
        {"a:Relu", "q:Mul", "q:Round"},
    ]


def test_only_the_branch_through_stop_gradient_is_cut():
    nodes = (
        Node("w", "w", "Variable", variables=("w",)),
        Node("stop", "", "StopGradient"),
        Node("sum", "", "Add"),
    )
    found = Wiring(Graph(nodes, (("w", "stop"), ("stop", "sum"), ("w", "sum")))).paths(
        {"w": "w"}, (), [], None
    )
    assert (found.open, found.cut) == ({("w", "sum"), ("stop", "sum")}, {("w", "stop")})


def test_a_finding_opens_its_layer_at_the_op_unless_there_are_two():
    assert compose(GRAPH, None, None, CUT, reveal=False).marked == "q"
    assert compose(GRAPH, None, None, CUT, reveal=True).marked == "q:Round"
    twice = replace(GRAPH, nodes=(*GRAPH.nodes, replace(OPS[3], id="again")))
    assert compose(twice, None, None, CUT, reveal=True).marked == "q"


def test_named_blocks_are_grouped_despite_stray_layers():
    names = ["rescaling", "normalization", "rescaling_1"]
    names += [f"block{block}_part{part}" for block in range(6) for part in range(10)]
    graph = Graph(tuple(Node(name, name, "Layer") for name in names), tuple(pairwise(names)))
    boxes = compose(graph, None, None, None, reveal=False).layout.boxes
    assert {box.node.label for box in boxes} == {*names[:3], *(f"block{block}" for block in range(6))}


def test_layers_open_to_their_ops_and_edges_show_shapes_and_paths(writer, show, qtbot, settle):
    norms = {"a/w": NONE, "b/w": 1, "c/w": 2, "side/w": NONE}
    add_stream(writer, "model", {name: np.full(5, norm) for name, norm in norms.items()})
    writer.set_graph(0, GRAPH)
    panel = show().graph
    qtbot.waitUntil(lambda: bool(panel.boxes) and panel.view.isVisible())
    assert set(panel.boxes) == {*"aqbc", "side"}
    shapes = [item for item in panel.view.scene().items() if isinstance(item, ShapeItem)]
    assert sorted(one.text for one in shapes) == ["?×112×112×64", "?×8", "?×8"]
    assert not any(one.rect().intersects(box.area) for one in shapes for box in panel.boxes.values())
    assert all(
        one.route.points[0][0] == pytest.approx(panel.boxes[one.route.source].area.right())
        for one in panel.edges
    )

    def at(name):
        return panel.view.mapFromScene(panel.boxes[name].area.topLeft()) + QPoint(8, 5)

    click(panel.view.viewport(), at("b"))
    settle()
    assert {one.route.source for one in panel.edges if one.state == "open"} == {"b"}
    double_click(panel.view.viewport(), at("a"))
    qtbot.waitUntil(lambda: "a:Relu" in panel.boxes)
    assert panel.boxes["a:MatMul"].reading.text == "None"
    assert {one.state for one in panel.edges} == {"cut"}
