from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QRectF

from gradviz.core.graph import Graph, Node
from gradviz.core.statistics import Status
from gradviz.graph.layout import layout
from gradviz.ui.state.folding import fold
from tests.ui.driving import NONE, add_stream, click, double_click, drag, press, type_in, wheel


def chain(length, skips=()):
    nodes = tuple(Node(f"n{one}", f"n{one}", "Dense", variables=(f"n{one}/w",)) for one in range(length))
    pairs = [*pairwise(range(length)), *skips]
    return Graph(nodes, tuple((f"n{source}", f"n{target}") for source, target in pairs))


def blocks(count, layers):
    nodes, edges = [], []
    for block in range(count):
        nodes.append(Node(f"b{block}", f"b{block}", "Block"))
        for name in (f"b{block}/layer{one}" for one in range(layers)):
            nodes.append(Node(name, name.partition("/")[2], "Dense", f"b{block}", (f"{name}/w",)))
            edges.append(name)
    return Graph(tuple(nodes), tuple(pairwise(edges)))


@pytest.fixture
def draw(writer, show, qtbot):
    def show_graph(graph, **special):
        names = [name for node in graph.nodes for name in node.variables]
        add_stream(writer, "model", {name: np.full(5, special.get(name[:-2], 1.0)) for name in names})
        writer.set_graph(0, graph)
        panel = show().graph
        qtbot.waitUntil(lambda: bool(panel.boxes) and panel.view.isVisible())
        return panel

    return show_graph


def at(panel, name):
    return panel.view.mapFromScene(panel.boxes[name].area.topLeft()) + QPoint(8, 5)


def test_a_long_model_opens_whole_and_legible_with_its_norms(draw):
    panel = draw(chain(30), n3=NONE, n4=100.0)
    assert all(panel.view.in_sight.contains(item.area) for item in panel.boxes.values())
    assert panel.view.zoom > 0.4
    assert not panel.view.minimap.isVisible()
    assert (panel.boxes["n3"].reading.worst, panel.boxes["n3"].fill) == (Status.NONE, None)
    assert panel.boxes["n4"].fill != panel.boxes["n5"].fill == panel.boxes["n6"].fill


def test_wheel_drag_minimap_and_home_move_the_view(window, draw):
    panel = draw(chain(30))
    view, pointer = panel.view, at(panel, "n12")
    wheel(view.viewport(), pointer, 8)
    assert (at(panel, "n12") - pointer).manhattanLength() < 50  # It zooms about the pointer.
    before = at(panel, "n12")
    drag(view.viewport(), QPoint(200, 100), QPoint(140, 80))
    assert (at(panel, "n12") - before - QPoint(-60, -20)).manhattanLength() <= 2
    assert not window.workspace.selection
    assert view.minimap.isVisible()
    click(view.minimap, QPoint(8, 8))
    assert view.in_sight.intersects(panel.boxes["n0"].area)
    press(window, "Home")
    assert view.in_sight.contains(view.bounds)
    assert not view.minimap.isVisible()


def test_scopes_open_and_close_and_select_their_variables(window, draw, qtbot):
    panel = draw(blocks(4, 8))
    assert set(panel.boxes) == {"b0", "b1", "b2", "b3"}
    double_click(panel.view.viewport(), at(panel, "b1"))
    qtbot.waitUntil(lambda: "b1/layer0" in panel.boxes)
    assert window.workspace.selection == {(0, f"b1/layer{one}/w") for one in range(8)}
    press(window, "Return")
    qtbot.waitUntil(lambda: "b1/layer0" not in panel.boxes)
    press(window, "Right")
    assert {name[:2] for _, name in window.workspace.selection} == {"b2"}


def test_arrows_follow_a_folded_graph_from_one_row_to_the_next(window, draw):
    draw(chain(30)).view.setFocus()
    for number in range(30):
        press(window, "Right")
        assert window.workspace.selection == {(0, f"n{number}/w")}
    for number in reversed(range(29)):
        press(window, "Left")
        assert window.workspace.selection == {(0, f"n{number}/w")}


def test_search_opens_the_scopes_round_a_node(window, draw, qtbot):
    panel = draw(blocks(4, 8))
    press(window, "Ctrl+G")
    type_in(window.focusWidget(), "LAYER7")
    assert panel.search.count.text() == "4 found"
    for block in (0, 1):
        press(window, "Return")
        qtbot.waitUntil(lambda name=f"b{block}/layer7/w": window.workspace.selection == {(0, name)})
        assert panel.view.in_sight.contains(panel.boxes[f"b{block}/layer7"].area)


@given(st.integers(2, 45), st.lists(st.tuples(st.integers(0, 44), st.integers(0, 44)), max_size=4))
def test_folding_keeps_boxes_apart_and_edges_attached(length, skips):
    straight = layout(chain(length, [(a % length, b % length) for a, b in skips]))
    folded = fold(straight)
    before, after = (
        {one.node.id: QRectF(one.x, one.y, one.width, one.height) for one in each.boxes}
        for each in (straight, folded)
    )
    assert not any(one.intersects(other) for one, other in combinations(after.values(), 2))
    assert all(QRectF(0, 0, folded.width, folded.height).contains(one) for one in after.values())
    for old, new in zip(straight.routes, folded.routes, strict=True):
        for end, node in ((0, old.source), (-1, old.target)):
            moved = after[node].topLeft() - before[node].topLeft()
            assert np.subtract(new.points[end], old.points[end]) == pytest.approx(moved.toTuple())
