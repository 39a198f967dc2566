from dataclasses import replace

import numpy as np
import pytest
from PySide6 import QtGui
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QHelpEvent, QTextDocument
from PySide6.QtWidgets import QApplication, QLabel, QToolTip, QWidget

from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.core.statistics import Status
from gradviz.ui.panels.plots.gutter import Tag
from tests.ui.driving import MARKUP, NONE, add_stream, click, hover, press

CUT = Finding(
    *("no_gradient", "error", "Cut.", "Mend.", None, ("second/a",), "second", 7),
    node="round",
    file="t.py",
    line=3,
    source=((2, "x = a * 2"), (3, "y = tf.round(x)")),
)


@pytest.fixture
def bench(writer, show):
    for name in ("first", "second"):
        stream = add_stream(writer, name, {f"{name}/a": np.full(50, NONE), f"{name}/b": np.full(50, 0.5)})
    nodes = Node("a", "a", "Dense", variables=("second/a",)), Node("round", "round", "Round")
    writer.set_graph(stream, Graph(nodes, (("a", "round"),)))
    writer.set_finding("cut", CUT)
    return show()


def test_a_finding_leads_every_panel_to_its_cause(window, bench, qtbot):
    click(bench.findings.list.viewport(), QPoint(60, 20))
    assert (window.workspace.selection, window.workspace.step) == ({(1, "second/a")}, 7)
    qtbot.waitUntil(lambda: bench.source.view.textCursor().block().text().endswith("y = tf.round(x)"))
    assert len(bench.plots.norms.marked(Status.NONE))
    model = bench.variables.model
    assert [model.badge(branch) for branch in model.root.children] == [None, "error"]
    press(window, "Ctrl+1")
    qtbot.waitUntil(lambda: "round" in bench.graph.boxes)
    assert bench.graph.boxes["round"].marked
    assert bench.graph.picture.cut_edges == {("a", "round")}


def test_panels_follow_a_finding_that_is_revised_and_withdrawn(window, bench, writer, qtbot):
    press(window, "F8")
    press(window, "Ctrl+1")
    qtbot.waitUntil(lambda: bool(bench.graph.picture) and bench.graph.picture.marked == "round")
    writer.set_finding("cut", replace(CUT, message="Cut elsewhere.", node="a"))
    writer.commit()
    qtbot.waitUntil(lambda: bench.graph.picture.marked == "a")
    qtbot.waitUntil(lambda: bench.findings.cards[0].message == "Cut elsewhere.")
    bench.findings.list.setFocus()
    press(window, "Ctrl+C")
    assert "Cut elsewhere." in QApplication.clipboard().text()
    writer.set_finding("cut", None)
    writer.commit()
    qtbot.waitUntil(lambda: bench.graph.picture.marked is None and bench.findings.hint.isVisible())
    assert window.workspace.badges == {}


def test_a_run_that_died_before_its_first_step_shows_its_finding(window, writer, show, settle):
    writer.set_finding(
        "setup", Finding("setup_error", "error", "No variables.", "Mend.", source=((1, "boom()"),), line=1)
    )
    bench = show()
    press(window, "F8")
    settle()
    assert "boom()" in bench.source.view.toPlainText()
    assert bench.plots.norms.hint.text() == "No step was recorded."


def as_shown(tip):
    document = QTextDocument()
    (document.setHtml if QtGui.Qt.mightBeRichText(tip) else document.setPlainText)(tip)
    return document.toPlainText()


def test_names_and_source_lines_stay_text(window, writer, show, qtbot, settle):
    for name in (MARKUP, "other"):
        add_stream(writer, name, {MARKUP: np.ones(5)})
    writer.set_meta(source=MARKUP, settings={MARKUP: MARKUP}, device={"name": MARKUP, "detail": MARKUP})
    writer.set_graph(0, Graph((Node("n", MARKUP, MARKUP, variables=(MARKUP,)),)))
    place = {"op": MARKUP, "file": MARKUP, "line": 1, "source": ((1, MARKUP),)}
    writer.set_finding("one", Finding("exploding", "warning", MARKUP, MARKUP, None, (MARKUP,), **place))
    bench = show()
    qtbot.waitUntil(lambda: "n" in bench.graph.boxes)
    view = bench.graph.view
    point = view.mapFromScene(bench.graph.boxes["n"].area.center())
    QApplication.sendEvent(
        view.viewport(), QHelpEvent(QHelpEvent.Type.ToolTip, point, view.mapToGlobal(point))
    )
    tips = [QToolTip.text(), bench.variables.model.index(0, 0).data(Qt.ItemDataRole.ToolTipRole)]
    QToolTip.hideText()
    press(window, "F8")
    settle()
    tips += [one.toolTip() for one in window.findChildren(QWidget) if "blink" in one.toolTip()]
    bench.plots.norms.gutter.show_tags([Tag(9, MARKUP, row=0)])
    hover(bench.plots.norms.gutter, QPoint(20, round(bench.plots.norms.gutter.placed()[0][1])))
    tips.append(bench.plots.norms.gutter.toolTip())
    assert len(tips) > 4
    assert all(MARKUP in as_shown(tip) for tip in tips)
    labels = [one for one in window.findChildren(QLabel) if MARKUP in one.text()]
    assert {one.textFormat() for one in labels} == {Qt.TextFormat.PlainText}
    assert MARKUP in bench.source.view.toPlainText()


def test_unwatched_gradients_leave_no_clean_verdict(writer, show):
    add_stream(writer, "model", {"w": np.ones(3)})
    writer.add_event("note", "One was missed.", unwatched=True)
    writer.close()
    verdict, note = show().findings.cards
    assert verdict.severity == "warning" and "unwatched" in verdict.message and "missed" in note.message
