import json
import threading

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QHeaderView

from gradviz.core.findings import Finding
from gradviz.core.statistics import Status
from gradviz.recording.writer import Writer
from gradviz.ui.exporting import ExportDialog
from gradviz.ui.panels.comparing.view import CompareView
from tests.examined_runs import add_examined_stream
from tests.ui.driving import MARKUP, add_stream, choose_path, click, extend, hover, press, type_in

RISING = np.arange(1.0, 101)


@pytest.fixture
def parent(tmp_path):
    """Its bias turns to NaN on step 80."""
    writer = Writer(tmp_path / "parent.gradviz", source="model.keras", settings={"Clipping": "none"})
    bias = np.where(RISING > 80, np.nan, 1)
    add_stream(writer, "model", {"same": RISING, MARKUP: RISING, "bias": bias}, loss=1 / RISING)
    writer.set_finding("nan", Finding("non_finite", "error", MARKUP, "", variables=("bias",), first_step=80))
    writer.close()
    return writer.path


def branch_norms(steps):
    """What the branch has on the parent's steps: one norm is tripled from step 50."""
    return {"same": RISING[steps], MARKUP: RISING[steps] * np.where(steps < 50, 1, 3), "bias": steps * 0 + 1}


@pytest.fixture
def branch(parent, tmp_path):
    made = Writer(
        tmp_path / "branch.gradviz", parent={"path": str(parent), "step": 40}, settings={"Clipping": "1"}
    )
    add_stream(made, "model", branch_norms(np.arange(40, 45)))
    made.commit()
    yield made
    made.abandon()


def finish(branch):
    extend(branch, 0, 5, branch_norms(np.arange(45, 100)))
    branch.close()


@pytest.fixture
def compare(window, qtbot, settle):
    """Opens a recording in the Compare view, or waits for the view to say something."""

    def wait(path=None, until=""):
        if path:
            window.open_path(path)
        view = window.workbench.findChild(CompareView)
        window.workbench.show_view(view)
        qtbot.waitUntil(
            lambda: until in (view.body.headline.text() if view.body.result else view.hint.text())
        )
        settle()
        return view

    yield wait
    window.workspace.reset()
    qtbot.waitUntil(lambda: not any(one.name == "gradviz-compare" for one in threading.enumerate()))


def place(plot, step):
    return plot.canvas.mapFromScene(plot.box.mapViewToScene(QPointF(step, 30)))


def test_a_growing_branch_is_compared_with_its_parent(window, branch, compare):
    view = compare(branch.path, "agree on their 5 shared steps")
    assert view.other.currentText() == "Parent: parent.gradviz" and window.workbench.plots.isHidden()
    assert view.body.findings.rows[0][0] == "Too early to tell"
    finish(branch)
    body = compare(until="1 finding is fixed").body
    assert body.detail.text().endswith(
        f"The runs part at step 50. The gradient norm of {MARKUP} is 51 in A and 153 in B."
    )
    assert body.findings.rows[0][0] == "Fixed"
    assert [row[:3] for row in body.variables.rows] == [
        ("bias", "in state", "80"),
        (MARKUP, "×2.5", "50"),  # 3 ** (50 / 60)
        ("same", "none", "–"),
    ]
    assert body.settings.rows == [("Clipping", "none", "1")]
    assert body.above.marked(Status.NON_FINITE).min() == 80 and "A has NaN/Inf" in body.above.readout.text()
    window.workbench.show_view(window.workbench.graph)
    assert window.workbench.plots.isVisible()


def test_the_table_the_plots_and_the_window_share_the_selection_and_the_step(
    window, branch, compare, qtbot, settle
):
    finish(branch)
    body = compare(branch.path, "is fixed").body
    body.variables.setFocus()
    qtbot.keyClick(body.variables, Qt.Key.Key_Down)
    settle()
    assert window.workspace.selection == {(0, MARKUP)}
    a, b = body.above.curves
    assert (a.x.tolist(), a.y.tolist()) == (list(range(100)), RISING.tolist())
    assert (b.x[0], b.y[9], b.y[10], body.above.parting_line.value()) == (40, 50, 153, 50)
    hover(body.above.canvas.viewport(), place(body.above, 60))
    assert body.above.readout.text() == f"{MARKUP}  ·  step 60  ·  A 61  ·  B 183"
    hover(body.below.canvas.viewport(), place(body.below, 19))
    assert body.below.readout.text() == "step 19  ·  A 0.05  ·  B not recorded"
    click(body.above.canvas.viewport(), place(body.above, 70))
    assert window.workspace.step == 70
    body.above.canvas.setFocus()
    press(window, "+")
    settle()
    assert body.below.curves[0].x[[0, -1]].tolist() == [35, 85]
    type_in(window.workbench.variables.pattern, "same")
    settle()
    assert [row[0] for row in body.variables.rows] == ["same"] and body.above.subject.variable == "same"


def test_a_row_of_the_inside_tab_overlays_both_runs_samples(compare, tmp_path, settle):
    add_examined_stream(first := Writer(tmp_path / "a.gradviz"))
    add_examined_stream(
        second := Writer(tmp_path / "b.gradviz", parent={"path": str(first.path), "step": 0}), 0.875
    )
    first.close()
    second.close()
    body = compare(second.path, "agree").body
    click(body.tabs, body.tabs.tabRect(4).center())
    place = [row[0] for row in body.examined.rows].index("val_accuracy")
    body.examined.scrollTo(index := body.examined.model().index(place, 0))
    click(body.examined.viewport(), body.examined.visualRect(index).center())
    settle()
    assert body.samples.title.text() == "val_accuracy" and body.above.isHidden()
    assert [curve.y.tolist() for curve in body.samples.chart.curves] == [[0.5, 0.75], [0.5, 0.875]]
    click(body.tabs, body.tabs.tabRect(0).center())
    assert body.above.isVisible() and body.samples.isHidden()


def test_choosing_swapping_and_exporting(window, parent, branch, compare, qtbot, tmp_path):
    finish(branch)
    view = compare(parent, "Choose a recording")
    assert window.workbench.plots.isVisible()
    (tmp_path / "notes.gradviz").write_text("notes")
    press(window, "Ctrl+K")
    choose_path(view, tmp_path / "notes.gradviz")
    compare(until="is not a gradviz recording")
    click(view.browse)
    choose_path(view, branch.path)
    compare(until="1 finding is new")
    click(view.swap)
    compare(until="1 finding is fixed")
    controls = [*view.findChildren(QComboBox), *view.findChildren(QAbstractItemView), view.browse, view.swap]
    assert all(
        one.accessibleName() for one in controls if one.isVisible() and not isinstance(one, QHeaderView)
    )
    click(view.export)
    dialog = window.findChild(ExportDialog)
    dialog.format.setCurrentIndex(dialog.format.findData(".json"))
    click(dialog.save)
    choose_path(dialog, tmp_path / "out.json")
    qtbot.waitUntil(lambda: "Exported" in window.workbench.status.file.text())
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["a"]["file"], report["first_different_step"]) == ("parent.gradviz", 50)


def test_a_second_run_of_a_model_is_compared_with_the_first(parent, compare, tmp_path):
    for name in ("other", "model"):
        writer = Writer(tmp_path / f"{name}.gradviz", source=f"{name}.keras")
        add_stream(writer, "model", {"same": RISING})
        writer.close()
    compare(parent)
    compare(tmp_path / "other.gradviz", "Choose a recording")
    view = compare(tmp_path / "model.gradviz", "1 finding is fixed")
    assert (
        view.other.currentText() == "parent.gradviz" and "shared variables agree" in view.body.detail.text()
    )
