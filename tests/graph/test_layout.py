from itertools import combinations, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.graph import Graph, Node
from gradviz.graph.layout import HEADER, group_large_scopes, initial_scopes, layout


def chain(names):
    nodes = tuple(Node(name, name, "Dense", None, (f"{name}/kernel",)) for name in names)
    return Graph(nodes, tuple(pairwise(names)))


def children(graph, scope):
    return [node.label for node in graph.nodes if node.parent == scope]


def inside(box, x, y, by):
    """Whether points lie at least `by` inside a box."""
    return (box.x + by < x) & (x < box.x + box.width - by) & (box.y + by < y) & (y < box.y + box.height - by)


@st.composite
def graphs(draw):
    """Nested scopes, some of them open, with any edges: cycles and self-loops too."""
    names = [f"n{index}" + "_" * draw(st.integers(0, 20)) for index in range(draw(st.integers(1, 14)))]
    nodes = [
        Node(name, name, "Op", draw(st.sampled_from([None, *names[:i]]))) for i, name in enumerate(names)
    ]
    any_name = st.sampled_from(names)
    edges = draw(st.lists(st.tuples(any_name, any_name), min_size=len(names), max_size=25))
    return Graph(tuple(nodes), tuple(edges)), set(names) - draw(st.sets(any_name, max_size=3))


@given(graphs(), st.sampled_from(["right", "down"]))
def test_boxes_nest_without_overlap_and_edges_join_them_without_crossing_any(drawn, direction):
    laid = layout(*drawn, direction)
    boxes = {box.node.id: box for box in laid.boxes}
    for box in laid.boxes:
        outer = boxes.get(box.node.parent)
        left, top = (outer.x, outer.y + HEADER) if outer else (0, 0)
        right, bottom = (
            (outer.x + outer.width, outer.y + outer.height) if outer else (laid.width, laid.height)
        )
        assert left <= box.x < box.x + box.width <= right
        assert top <= box.y < box.y + box.height <= bottom
    for a, b in combinations(laid.boxes, 2):
        if a.node.parent == b.node.parent:
            assert (
                max(a.x - b.x - b.width, b.x - a.x - a.width, a.y - b.y - b.height, b.y - a.y - a.height) > 0
            )
    for route in laid.routes:
        assert inside(boxes[route.source], *route.points[0], -0.1)
        assert inside(boxes[route.target], *route.points[-1], -0.1)
        x, y = np.concatenate([np.linspace(a, b, 50) for a, b in pairwise(route.points)]).T
        assert not any(inside(box, x, y, 0.1).any() for box in laid.boxes if not box.is_open)


def test_a_chain_is_straight_and_flows_as_asked():
    graph = chain(["a", "b", "c"])
    right, down = layout(graph).boxes, layout(graph, direction="down").boxes
    assert right[0].x < right[1].x < right[2].x and len({box.y for box in right}) == 1
    assert down[0].y < down[1].y < down[2].y and len({box.x for box in down}) == 1


def test_edges_are_lifted_to_the_visible_nodes():
    nodes = Node("in", "in", "Op"), Node("s", "s", "Scope")
    inner = Node("a", "a", "Op", "s", ("a/w",)), Node("b", "b", "Op", "s", ("b/w",))
    graph = Graph(nodes + inner, (("in", "a"), ("in", "b"), ("a", "b"), ("b", "unknown")))
    closed = layout(graph)
    assert [(r.source, r.target, r.edges) for r in closed.routes] == [("in", "s", graph.edges[:2])]
    assert closed.boxes[1].variables == ("a/w", "b/w")
    assert [(r.source, r.target) for r in layout(graph, {"s"}).routes] == list(graph.edges[:3])
    assert initial_scopes(graph) == {"s"}
    assert initial_scopes(graph, most_boxes=2) == set()


def test_an_empty_graph_has_no_boxes():
    assert layout(Graph()).boxes == ()


def test_a_large_scope_is_grouped_by_prefix_and_again_inside():
    names = [f"stage{s}_block{b}_{part}" for s in (1, 2) for b in range(20) for part in ("conv", "bn", "add")]
    grouped = group_large_scopes(chain(["input", *names]))
    assert children(grouped, None) == ["input", "stage1", "stage2"]
    assert children(grouped, "stage2") == [f"stage2_block{b}" for b in range(20)]
    assert {node.id for node in grouped.nodes} >= set(names)


def test_names_of_kinds_are_grouped_along_the_flow_instead():
    names = [f"{kind}_{index}" for index in range(30) for kind in ("dense", "dropout")]
    graph = chain(names)
    grouped = group_large_scopes(Graph(graph.nodes[::-1], graph.edges))
    assert children(grouped, None) == [
        "dense_0 … dropout_9",
        "dense_10 … dropout_19",
        "dense_20 … dropout_29",
    ]
    assert group_large_scopes(chain(names[:50])) == chain(names[:50])
