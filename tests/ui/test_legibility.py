"""Filtering by model, sorting, and what is set apart or marked."""

import json
import re

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from gradviz.core import histograms
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.recording.reader import Recording
from gradviz.report.html import render
from gradviz.ui.panels.variables.model import NAME, NORM
from gradviz.ui.state.heat import CANCELLED
from tests.report.samples import with_cancelled_bias
from tests.ui.driving import NONE, add_stream, click, extend, press, type_in


def labels(panel):
    return [one.label for one in panel.model.root.children]


def click_heading(panel, section):
    header = panel.tree.header()
    click(
        header.viewport(),
        QPoint(header.sectionViewportPosition(section) + header.sectionSize(section) // 2, 8),
    )


@pytest.fixture
def gan(writer, show):
    add_stream(writer, "generator", {"dense/kernel": [1, 1], "dense/bias": [2, 2]}, loss=[5.0, 5.0])
    add_stream(writer, "critic", {"dense_1/kernel": [3, 3], "critic/out/bias": [4, 4]}, loss=[6.0, 6.0])
    return show()


@pytest.mark.parametrize(
    ("mode", "pattern", "norms"),
    [
        ("text", "GEN", [1, 2]),
        ("scope", "generator", [1, 2]),
        ("scope", "critic", [3, 4]),
        ("scope", "dense", [1, 2, 3]),
        ("regex", "^critic/.*kernel", [3]),
    ],
)
def test_whatever_the_tree_shows_can_be_filtered(gan, settle, mode, pattern, norms):
    gan.variables.mode.setCurrentText(mode)
    type_in(gan.variables.pattern, pattern)
    settle()
    assert [curve.y[0] for curve in gan.plots.norms.curves] == norms


def test_choosing_a_stream_limits_the_plots_to_it(gan, settle, qtbot):
    def drawn():
        settle()
        return [[curve.y[0] for curve in plot.curves] for plot in (gan.plots.norms, gan.plots.loss)]

    assert drawn() == [[1, 2, 3, 4], [5, 6]]
    qtbot.keyClick(gan.plots.stream, Qt.Key.Key_End)
    assert drawn() == [[3, 4], [6]]
    qtbot.keyClick(gan.plots.stream, Qt.Key.Key_Home)
    assert drawn() == [[1, 2, 3, 4], [5, 6]]


def test_columns_sort_by_scope_or_flat_with_trouble_first(writer, show, settle):
    norms = {
        f"layer_{one}/{part}": np.full(3, one + 1.0) for one in range(250) for part in ("kernel", "bias")
    }
    norms |= {
        "layer_77/bias": np.full(3, 1e6),
        "layer_5/kernel": np.full(3, NONE),
        "layer_9/bias": np.full(3, 1e-3),
    }
    add_stream(writer, "model", norms)
    panel = show().variables
    click(panel.flat, QPoint(6, panel.flat.height() // 2))
    click_heading(panel, NORM)
    assert labels(panel)[:3] == ["layer_5/kernel", "layer_77/bias", "layer_249/kernel"]
    click_heading(panel, NORM)
    assert labels(panel)[:2] == ["layer_5/kernel", "layer_9/bias"]
    click_heading(panel, NORM)
    assert labels(panel) == list(norms)
    click(panel.flat, QPoint(6, panel.flat.height() // 2))
    click_heading(panel, NORM)
    first, second, *_ = panel.model.root.children[0].children
    assert (first.label, second.label, second.children[0].label) == ("layer_5", "layer_77", "bias")
    click_heading(panel, NAME)
    assert [one.label for one in panel.model.root.children[0].children[8:11]] == [
        "layer_8",
        "layer_9",
        "layer_10",
    ]


def test_the_legend_tells_long_names_apart(writer, show):
    names = [
        f"transformer_block_{one}/multi_head_attention/{part}/kernel"
        for one in (1, 11)
        for part in ("query", "key")
    ]
    add_stream(writer, "model", {name: np.full(4, 10.0**place) for place, name in enumerate(names)})
    gutter = show().plots.norms.gutter
    texts = [gutter.shown_text(tag) for tag in reversed(gutter.tags)]
    assert [re.findall(r"\d+|query|key", text) for text in texts] == [
        ["1", "query"],
        ["1", "key"],
        ["11", "query"],
        ["11", "key"],
    ]
    assert max(map(gutter.fontMetrics().horizontalAdvance, texts)) < gutter.width()


def test_a_cancelled_gradient_is_set_apart_and_the_report_has_the_windows_colours(window, tmp_path, settle):
    window.open_path(path := with_cancelled_bias(tmp_path / "run.gradviz"))
    settle()
    plots, model = window.workbench.plots, window.workbench.variables.model
    assert (
        min(np.nanmin(curve.y) for curve in plots.norms.curves) > 1e-3
        and "1 set apart" in plots.norms.summary
    )
    bias = model.index(1, NORM, model.index(0, 0))
    assert bias.data() == "cancels" and "subtracts the mean" in bias.data(Qt.ItemDataRole.ToolTipRole)
    press(window, "Alt+2")
    settle()
    rows = (plots.heatmap.image.image == CANCELLED).all(axis=1)
    assert rows.mean() == pytest.approx(1 / 4, abs=0.02)
    press(window, "Alt+4")
    settle()
    with Recording(path) as recording:
        page = render(recording)
    scale = window.workspace.colour_scale(window.workspace.plottable_rows)
    assert f'"scale": {json.dumps([scale.low, scale.high])}' in page and scale.low == 0.01
    for tag in (one for one in plots.clipping.gutter.tags if one.text in ("before clipping", "applied")):
        role = re.search(
            rf'"colour": "([\w-]+)", "curve": \d+, "dashed": false, "label": "{tag.text}"', page
        )[1]
        assert re.search(rf"--{role}: (#\w+)", page)[1] == tag.colour.name()
    assert {"before clipping", "applied"} <= {tag.text for tag in plots.clipping.gutter.tags}
    window.workspace.select([(0, "conv/bias")])
    press(window, "Alt+1")
    settle()
    assert plots.norms.curves[0].y[0] < 1e-7 and "rounding noise" in plots.norms.summary


def test_the_graph_has_a_badge_without_a_click(writer, show, qtbot):
    add_stream(writer, "model", {"a/w": np.ones(3), "b/w": np.ones(3)})
    writer.set_graph(
        0, Graph(tuple(Node(one, one, "Dense", variables=(f"{one}/w",)) for one in "ab"), (("a", "b"),))
    )
    graph = show().graph
    qtbot.waitUntil(lambda: "b" in graph.boxes)

    def reddish(name):
        corner = graph.view.mapFromScene(graph.boxes[name].area.topRight())
        picture = graph.view.viewport().grab().toImage()
        colours = (picture.pixelColor(corner + QPoint(x, y)) for x in range(-9, 10) for y in range(-9, 10))
        return any(one.red() > 2 * one.green() for one in colours)

    assert not reddish("b")
    writer.set_finding("one", Finding("dead_units", "error", "Dead.", "", variables=("b/w",)))
    writer.commit()
    qtbot.waitUntil(lambda: reddish("b"))
    assert not reddish("a") and graph.workspace.finding is None


def test_distribution_has_round_labels_and_the_clip_bound(writer, show):
    stream = writer.add_stream("model", {"clip_kind": "value"})
    extend(writer, stream, 0, {"w": np.ones(4)}, clip_bound=np.full(4, 0.5))
    cells = np.zeros((1, histograms.WIDTH), np.int64)
    cells[0, histograms.TOP], cells[0, histograms.POSITIVE : histograms.POSITIVE + 9] = -3, 10
    writer.put_histograms(stream, histograms.RAW, 0, np.array([0]), cells)
    plot = show("Distribution").plots.distribution
    ticks = dict(map(reversed, plot.left.ticks))
    assert {"1e-4", "0.01", "1"} <= set(ticks) and plot.left.title == "size of an element"
    (bound,) = (tag.height for tag in plot.gutter.tags if tag.text == "clip bound")
    assert (bound - ticks["0.01"]) / (ticks["1"] - ticks["0.01"]) == pytest.approx(np.log10(50) / 2)
