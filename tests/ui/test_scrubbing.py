"""Past steps and killed runs, from recordings alone."""

import os
import time

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from gradviz.core.graph import Graph, Node
from gradviz.core.statistics import LOSS, LOSS_STATUS, Status
from tests.ui.driving import NONE, add_stream, click, extend, press


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "saved"])
def test_the_scrubber_sets_tree_graph_and_plots_and_follow_returns(
    window, writer, show, qtbot, settle, is_live
):
    def losses(values):
        return {LOSS: values, LOSS_STATUS: np.full(len(values), Status.OK)}

    norms = np.arange(1.0, 601)
    norms[300] = NONE
    add_stream(writer, "model", {"a/w": norms}, **losses(np.arange(600) / 2))
    writer.set_graph(0, Graph((Node("a", "a", "Dense", variables=("a/w",)),), ()))
    if not is_live:
        writer.close()
    bench = show("Flow")
    plots, slider = bench.plots, bench.plots.scrubber.slider
    qtbot.waitUntil(lambda: "a" in bench.graph.boxes)

    def shown():
        settle()
        flow = plots.flow.describe(QPoint(0, 0)).partition(" ")[0]
        (norm,) = {bench.variables.model.index(0, 3).data(), bench.graph.boxes["a"].reading.text, flow}
        return norm, plots.loss.summary.split("  ·  ")[:2], plots.loss.step_line.isVisible()

    slider.setFocus()
    press(window, "Home")
    assert shown() == ("1", ["step 0", "loss 0"], True)
    slider.setValue(299)
    press(window, "Right")
    assert shown() == ("None", ["step 300", "loss 150"], True) and plots.loss.step_line.value() == 300
    if is_live:
        extend(writer, 0, 600, {"a/w": [7]}, **losses([9]))
        writer.commit()
        qtbot.waitUntil(lambda: slider.maximum() == 600)
        assert shown() == ("None", ["step 300", "loss 150"], True)
    click(plots.scrubber.follow, QPoint(6, 9))
    newest = ("7", ["step 600", "loss 9"]) if is_live else ("600", ["step 599", "loss 300"])
    assert shown() == (*newest, False)


def test_a_killed_run_shows_the_findings_that_it_had_no_time_for(window, writer):
    add_stream(writer, "model", {"w": [1, 1, 1, np.nan]})
    writer.commit()
    writer.abandon()
    os.utime(writer.path, (time.time() - 60,) * 2)
    window.open_path(writer.path)
    window.workspace.refresh()
    assert [(one.kind, one.first_step) for one in window.workspace.findings] == [("non_finite", 3)]
    assert window.runner.outcome == "Incomplete"
