"""Learning, terms, activations and metrics in the window."""

from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF

from gradviz.core.errors import InputError
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.quantities import TERM_LOSS
from gradviz.history.digest import digest_of
from gradviz.history.store import remember
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from gradviz.ui.panels.terms.view import TermsView
from gradviz.ui.panels.training.forms import ScriptForm
from gradviz.ui.state.continued import as_shown
from gradviz.ui.state.heat import heat
from gradviz.ui.state.model_setup import setup_of, with_setup
from tests.examined_runs import LOUD, QUIET, TESTED, add_examined_stream
from tests.ui.driving import add_stream, choose, click, hover, press, type_in


def test_learning_leads_and_a_clean_run_says_what_was_checked(writer, show):
    add_examined_stream(writer)
    writer.complete()
    findings = show().findings
    assert findings.learning.isVisible() and "</b>The loss went from 2 to 2." in findings.learning.text()
    assert findings.learning.y() < findings.list.y()
    said = "\n".join(map(str, findings.cards))
    assert "Checked inside 2 steps: a softmax twice." in said and "step 99 was skipped" in said


def test_a_card_shows_its_test(writer, show):
    add_examined_stream(writer)
    writer.set_finding("scale", TESTED)
    card, *_, skipped = show().findings.cards
    assert card.tested == "Tested: with weight 0.01, the loss after 60 steps is 0.011, against 0.25."
    assert card.fix == "Fix: Weigh it." and "step 99 was skipped" in skipped.message


def test_a_finding_opens_the_view_that_shows_it(window, writer, show, settle):
    add_examined_stream(writer)
    for cause in ("drowned_term", "through_time"):
        writer.set_finding(cause, replace(TESTED, cause=cause, stream="model"))
    bench = show()
    for view in (bench.findChild(TermsView), bench.plots.time_flow):
        press(window, "F8")
        settle()
        assert view.isVisible()


def test_one_switch_sets_the_tree_and_the_plots(window, writer, show, settle):
    add_examined_stream(writer)
    bench, workspace = show(), window.workspace
    for title, last, together, steps in (
        ("Gradient RMS", [4, 3], 4, range(100)),
        ("Update over weight", [0.125, 0.5], 0.5, [0, 64]),
        ("Weight norm", [4, 2], 20**0.5, [0, 64]),
        ("Share of zeros", [0, 0.25], 0.25, [0, 64]),
        ("Activation", [1, 7], 7, [0, 60]),
        ("Activation's gradient", [0.001, 0.1], 0.1, [0, 60]),
    ):
        choose(bench.run_bar.quantity.box, title)
        settle()
        plot = bench.plots.norms
        assert workspace.frame.norms.tolist() == pytest.approx(last) == [curve.y[-1] for curve in plot.curves]
        assert workspace.frame.reading(np.arange(2)).norm == pytest.approx(together)
        assert plot.title.text() == title and plot.curves[0].x.tolist() == list(steps)
        assert plot.points.isVisible() == (len(steps) == 2)
        assert heat(workspace, 100, 2).codes[0].all()  # A sample holds until the next.
    choose(bench.run_bar.quantity.box, "Activation")
    workspace.go_to(59)
    assert workspace.frame.norms.tolist() == [0.5, 7]
    codes = heat(workspace, 100, 2).codes[0]
    assert codes[0] == codes[55] < codes[65] == codes[-1]


def test_terms_show_values_shares_and_cosines_and_one_can_be_chosen(window, writer, show, settle):
    add_examined_stream(writer)
    writer.commit()
    remember(writer.path, {"train.py": "import keras\nprice = 1\nkind = entropy(a, b)\n"})
    bench, workspace = show(), window.workspace
    view, tabs = bench.findChild(TermsView), bench.tabs
    click(tabs, tabs.tabRect([*map(tabs.tabText, range(tabs.count()))].index("Terms")).center())
    settle()
    first = view.table.topLevelItem(0)
    assert [first.text(at) for at in range(5)] == [LOUD, "train.py:2", "50", "10", "83.3%"]
    assert [curve.y.tolist() for curve in view.gradients.chart.curves] == [[5, 10], [1, 2]]
    assert view.cosines.chart.curves[0].y.tolist() == [-0.25, -0.5] and len(view.values.points.data) == 4
    assert view.shares.shares.shares.tolist() == [[0.75, 0.25], [1, 0]]
    hover(view.shares, QPoint(100, view.shares.readout.geometry().bottom() + 16))
    assert view.shares.readout.text() == f"trunk  ·  {LOUD} 75%  ·  kind 25%"

    click(view.table.viewport(), view.table.visualItemRect(view.table.topLevelItem(1)).center())
    settle()
    assert workspace.frame.norms.tolist() == [2, 0] and view.line.text() == "3  kind = entropy(a, b)"
    assert bench.run_bar.quantity.box.currentText() == f"Gradient of {QUIET}"
    plot = view.values
    click(plot.canvas.viewport(), plot.canvas.mapFromScene(plot.box.mapViewToScene(QPointF(5, 20))))
    assert (workspace.step, workspace.frame.norms.tolist()) == (0, [1, 0])
    click(view.whole)
    assert workspace.frame.norms.tolist() == [8, 6]


def test_flow_runs_through_time_and_layers_and_the_loss_has_the_metrics(writer, show, settle):
    add_examined_stream(writer)
    plots = show("Flow").plots
    now, at_first = plots.time_flow.chart.curves
    assert plots.time_flow.isVisible() and now.x.tolist() == list(range(12))
    assert now.y == pytest.approx(2 * at_first.y) and at_first.y[[0, -1]] == pytest.approx([1e-11, 1])
    choose(plots.flow_axis, "By layer")
    settle()
    assert [curve.y.tolist() for curve in plots.layer_flow.chart.curves] == [[1, 7], [0.001, 0.1]]
    assert plots.layer_flow.describe(QPointF(1, 0)) == "head  ·  RMS 7  ·  Gradient norm 0.1"
    choose(plots.flow_axis, "By variable")
    assert plots.flow.isVisible() and not plots.layer_flow.isVisible()
    assert "val_accuracy 0.75" in plots.loss.summary and len(plots.loss.points.data) == 6
    assert digest_of(writer.path).metric == "val_accuracy 0.75"


def test_a_run_without_examined_steps_lacks_those_views(writer, show):
    add_stream(writer, "model", {"w": np.ones(30)})
    bench = show("Flow")
    titles = [bench.tabs.tabText(at) for at in range(bench.tabs.count()) if bench.tabs.isTabVisible(at)]
    assert "Terms" not in titles and bench.run_bar.quantity.box.findText("Activation") < 0
    assert bench.plots.flow.isVisible() and not bench.plots.flow_axis.isVisible()


def test_a_branch_continues_its_parents_samples(writer, tmp_path):
    add_examined_stream(writer)
    writer.complete()
    branch = Writer(tmp_path / "branch.gradviz", parent={"path": str(writer.path), "step": 50})
    add_examined_stream(branch)
    branch.close()
    with as_shown(Recording(branch.path)) as shown:
        samples = shown.samples(shown.streams[0], TERM_LOSS)
    assert (samples.steps.tolist(), samples.of(LOUD).tolist()) == ([0, 50, 110], [100, 100, 50])


def test_examining_and_trials_have_controls_and_are_remembered(qtbot):
    qtbot.addWidget(form := ScriptForm())
    form.show_options(ScriptOptions())
    type_in(form.fields["examine"].edit, "50")
    choose(form.fields["trials"].box, "off")
    assert form.read(ScriptOptions()) == ScriptOptions(examine=50, trials="off")
    type_in(form.fields["examine"].edit, "0")
    with pytest.raises(InputError, match="auto, off or a number"):
        form.read(ScriptOptions())
    for options in (TrainOptions(examine=50), TrainOptions(examine="off", trials="off")):
        assert with_setup(TrainOptions(), setup_of(options)) == options
